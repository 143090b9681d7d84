import { Command, InvalidArgumentError, Option } from "commander";
import { milliseconds } from "../../text/duration.js";
import { readDocuments } from "../../documents/documents.js";
import { Refusal, type Problem } from "../../documents/problems.js";
import { awaitClaim, GOALS, progressOf, type Goal } from "../client/claim-progress.js";
import { Client, pathOf } from "../client/client.js";
import { declareClaim } from "../client/declare-claim.js";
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
  replace?: boolean;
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

export const claimCommand = new Command("claim")
  .description("claim machines, all or none, and with --wait follow their installs")
  .argument("<name>", "the claim's name")
  .option("-n, --count <number>", "how many machines (default: 1)")
  .option("--candidates <machines>", "take only these names or MACs, separated by commas; repeatable", collect)
  .addOption(matchOption())
  .option("--any", "take any machine that is available")
  .option("--workflow <name>", "the Workflow that they run; without one they are only reserved")
  .option("--ignition <template>", "a Template that replaces the BootProfile's Ignition config")
  .option(
    "--provider <name[:type][=spec]>",
    "a provider, such as `networking` or `'storage={ where: { size: 1TB } }'`; repeatable",
    collect,
  )
  .option("--var <key=value>", "a value for templates; repeatable", collect)
  .option("--on-release <workflow>", "the Workflow that each runs after its release")
  .option("--replace", "change the claim of this name if it differs, which may install its machines again")
  .option("--wait", "show progress until the --until goal is reached, then print each machine's name and address")
  .addOption(
    new Option(
      "--until <goal>",
      "wait until the claim is bound, its configs are ready, or its workflow is done on every machine",
    )
      .choices(GOALS)
      .default("done")
      .implies({ wait: true }),
  )
  .addOption(
    new Option("--timeout <duration>", "stop waiting after this long, and exit with 5; the claim stays")
      .argParser(duration)
      .implies({ wait: true }),
  )
  .addOption(outputOption())
  .action(async (name: string, flags: Flags, command: Command) => {
    const { count, workflow, ignition, onRelease, output } = flags;
    const spec = {
      count,
      workflow,
      ignition,
      onRelease,
      candidates: flags.candidates?.flatMap((list) => list.split(",").map((candidate) => candidate.trim())),
      match: matchOf(flags.match) ?? (flags.any ? {} : undefined),
      providers: flags.provider?.map(providerOf),
      vars: flags.var && Object.fromEntries(flags.var.map(varOf)),
    };
    if (!spec.candidates && !spec.match)
      throw new Refusal("invalid", "give --candidates or --match, or --any for any machine");
    const client = Client.for(command);
    await declareClaim(client, { kind: "Claim", name, ...spec }, flags);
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
  .description("release a claim's machines, so that another claim may overwrite them")
  .argument("<claim>", "the claim's name")
  .option("--machine <name>", "release only this machine")
  .option("--replace", "with --machine: take another machine in its place")
  .action(async (name: string, { machine, replace }: { machine?: string; replace?: true }, command: Command) => {
    if (replace && machine === undefined) throw new Refusal("invalid", "--replace needs --machine, to say which one");
    const body = { machine, replace };
    const claim = await Client.for(command).call<ShownClaim>("POST", `${pathOf("Claim", name)}/release`, body);
    console.log(progressOf(claim).join("\n"));
  });
