import { Command, InvalidArgumentError, Option } from "commander";
import { milliseconds } from "../../text/duration.js";
import { readDocuments } from "../../documents/documents.js";
import { formatProblem, Refusal, type Problem } from "../../documents/problems.js";
import type { Applied } from "../../resources/status.js";
import { awaitClaim, GOALS, progressOf, type Goal } from "../client/claim-progress.js";
import { Client, pathOf } from "../client/client.js";
import { collect } from "../site/files.js";
import { matchOf, matchOption } from "../client/match-option.js";
import { outputOption, print, type Output } from "../client/output.js";
import type { ShownClaim } from "../client/tables.js";

interface Flags {
  count?: string;
  candidates?: string[];
  match?: string[];
  any?: boolean;
  workflow?: string;
  ignition?: string;
  provider?: string[];
  var?: string[];
  onRelease?: string;
  wait?: boolean;
  until: Goal;
  timeout?: number;
  output: Output;
}

function split(text: string): [string, string | undefined] {
  const at = text.indexOf("=");
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

function providerOf(text: string): object {
  const [named, spec] = split(text);
  const [name, type] = named.split(":");
  const problems: Problem[] = [];
  const value = spec === undefined ? undefined : readDocuments(spec, `--provider ${named}`, problems)[0]?.value;
  if (problems.length > 0) throw Refusal.of(problems);
  return { name, type, spec: value };
}

function varOf(text: string): [string, string] {
  const [key, value] = split(text);
  if (value === undefined) throw new Refusal("invalid", `--var: "${key}" isn't KEY=VALUE`);
  return [key, value];
}

function duration(text: string): number {
  if (milliseconds(text) > 0 && milliseconds(text) <= milliseconds("24d")) return milliseconds(text);
  throw new InvalidArgumentError("It isn't a duration such as 90s or 30m, up to 24d.");
}

/** The daemon's problems have lines, of a body that the user never saw. */
const withoutLine = ({ path, message }: Problem): string => formatProblem({ path, message });

async function declare(client: Client, claim: { kind: "Claim"; name: string }): Promise<void> {
  const earlier = await client.call<ShownClaim>("GET", pathOf("Claim", claim.name)).catch(() => undefined);
  if (earlier?.status.phase === "Released")
    throw new Refusal(
      "conflict",
      `Claim "${claim.name}" is Released: \`bootsmith delete claim ${claim.name}\` frees the name`,
    );
  try {
    const { warnings } = await client.call<Applied>("POST", "apply", claim);
    for (const warning of warnings) console.error(`warning: ${withoutLine(warning)}`);
  } catch (error) {
    if (!(error instanceof Refusal) || error.problems.length === 0) throw error;
    throw new Refusal(error.reason, error.problems.map(withoutLine).join("\n"));
  }
}

export const claimCommand = new Command("claim")
  .description("claim machines, all or none, and with --wait see them through")
  .argument("<name>")
  .option("-n, --count <number>", "how many machines (default: 1)")
  .option("--candidates <machines>", "only these, by name or MAC, with commas between; repeatable", collect)
  .addOption(matchOption())
  .option("--any", "any machine that is available")
  .option("--workflow <name>", "what they run; without it they are only reserved")
  .option("--ignition <template>", "in place of the boot profile's config")
  .option(
    "--provider <name[:type][=spec]>",
    "as in networking, or 'storage={ where: { size: 1TB } }'; repeatable",
    collect,
  )
  .option("--var <key=value>", "text for templates; repeatable", collect)
  .option("--on-release <workflow>", "what each runs once it is released")
  .option("--wait", "show progress until the claim has got as far as --until")
  .addOption(
    new Option("--until <goal>", "bound, its configs ready, or its workflow done")
      .choices(GOALS)
      .default("done")
      .implies({ wait: true }),
  )
  .addOption(
    new Option("--timeout <duration>", "stop waiting, and exit with 5; the claim stays")
      .argParser(duration)
      .implies({ wait: true }),
  )
  .addOption(outputOption())
  .action(async (name: string, flags: Flags, command: Command) => {
    const { count, workflow, ignition, onRelease, output } = flags;
    const spec = {
      ...{ count, workflow, ignition, onRelease },
      candidates: flags.candidates?.flatMap((list) => list.split(",").map((candidate) => candidate.trim())),
      match: matchOf(flags.match) ?? (flags.any ? {} : undefined),
      providers: flags.provider?.map(providerOf),
      vars: flags.var && Object.fromEntries(flags.var.map(varOf)),
    };
    if (!spec.candidates && !spec.match)
      throw new Refusal("invalid", "give --candidates or --match, or --any for any machine");
    const client = Client.for(command);
    await declare(client, { kind: "Claim", name, ...spec });
    if (flags.timeout !== undefined) client.signal = AbortSignal.timeout(flags.timeout);
    const { claim, exitCode } = flags.wait
      ? await awaitClaim(client, name, flags.until)
      : { claim: await client.call<ShownClaim>("GET", pathOf("Claim", name)), exitCode: 0 };
    if (exitCode !== 0) process.exitCode = exitCode;
    if (!claim) return;
    const addresses = claim.status.machines.map(({ name: machine, ip = "-" }) => `${machine} ${ip}`);
    const lines = flags.wait ? addresses : progressOf(claim);
    if (lines.length > 0 || output !== "table") print(output, claim, () => lines.join("\n"));
  });

export const releaseCommand = new Command("release")
  .description("give a claim's machines up, so that another claim may overwrite them")
  .argument("<claim>")
  .option("--machine <name>", "only this one")
  .action(async (name: string, { machine }: { machine?: string }, command: Command) => {
    const claim = await Client.for(command).call<ShownClaim>("POST", `${pathOf("Claim", name)}/release`, { machine });
    console.log(progressOf(claim).join("\n"));
  });
