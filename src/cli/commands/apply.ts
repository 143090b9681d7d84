import { Command } from "commander";
import { located, locateProblems } from "../../documents/documents.js";
import { formatProblem, Refusal } from "../../documents/problems.js";
import { titleOf } from "../../resources/kinds.js";
import { describeLeftover, type Applied, type Provision } from "../../resources/applied.js";
import { fieldLines } from "../client/changes.js";
import { Client } from "../client/client.js";
import { EXIT } from "../client/exit-codes.js";
import { outputOption, print, section, type Output } from "../client/output.js";
import { withProgress } from "../client/progress.js";
import { aligned } from "../client/tables.js";
import { fileOption, readSite } from "../site/files.js";
import { siteOf, siteOption } from "../site/identity.js";

function provisionLines(provisions: readonly Provision[]): string[] {
  if (provisions.length === 0) return ["", "No machine that is known would be provisioned."];
  const listed = (already: boolean): string[] => {
    const rows = provisions
      .filter((one) => one.already === already)
      .map(({ machine, reason, ifBlank }) => [machine, ifBlank ? `${reason}, if its disks are blank` : reason]);
    return rows.length > 0 ? aligned(rows).split("\n") : [];
  };
  return [
    ...section(
      "This would provision these machines at their next netboot, and may overwrite their disks",
      listed(false),
    ),
    ...section("These will be provisioned with or without it", listed(true)),
  ];
}

interface Flags {
  file: string[];
  site?: string;
  dryRun?: boolean;
  prune?: boolean;
  output: Output;
}

/** Sends the files, and prints the warnings. */
async function submit(command: Command, { file, dryRun, prune, ...flags }: Flags): Promise<Applied> {
  const sources = await readSite(file, dryRun ? "if set" : "needed");
  const site = flags.site ?? siteOf(file);
  if (prune && site === undefined)
    throw new Refusal("invalid", "--prune needs the whole site: give -f one folder, or name the site with --site");
  const query = new URLSearchParams({
    ...(dryRun && { dryRun: "true" }),
    ...(site !== undefined && { site }),
    ...(prune && { prune: "true" }),
  });
  const documents = sources.map(({ value }) => value);
  const applied = await withProgress(`${dryRun ? "Checking" : "Applying"} ${documents.length} resources`, () =>
    located(sources, () => Client.for(command).call<Applied>("POST", `apply?${query.toString()}`, documents)),
  );
  const warnings = locateProblems(applied.warnings, sources);
  for (const warning of warnings) console.error(`warning: ${formatProblem(warning)}`);
  return { ...applied, warnings };
}

export const applyCommand = new Command("apply")
  .description("create or replace resources, all or none")
  .addOption(fileOption())
  .option("--dry-run", "change nothing: list the changes, and the machines that would be provisioned")
  .option("--prune", "delete what the site's files no longer have, but no Machine, Claim or Secret")
  .addOption(siteOption())
  .addOption(outputOption())
  .action(async (flags: Flags, command: Command) => {
    const { dryRun, output } = flags;
    const applied = await submit(command, flags);
    const { results, provisions, warnings, leftovers = [] } = applied;
    if (dryRun && warnings.some(({ stops }) => stops)) process.exitCode = EXIT.failed;
    for (const leftover of leftovers) console.error(`warning: ${describeLeftover(leftover)}`);
    const changes = results.flatMap((entry) => [
      `${titleOf(entry)} ${entry.result}${dryRun ? " (dry run)" : ""}`,
      ...(entry.result === "updated" || entry.result === "adopted" ? fieldLines(entry.fields) : []),
    ]);
    print(output, applied, () => [...changes, ...(provisions ? provisionLines(provisions) : [])].join("\n"));
  });

const WOULD = {
  created: "would be created",
  updated: "differs",
  adopted: "would be adopted",
  unchanged: "",
  pruned: "",
};

export const diffCommand = new Command("diff")
  .description("show, field by field, how the daemon differs from resource files; exit with 6 if it does")
  .addOption(fileOption())
  .addOption(siteOption())
  .addOption(outputOption())
  .action(async (flags: Flags, command: Command) => {
    const { results, leftovers = [] } = await submit(command, { ...flags, dryRun: true });
    const differing = results.filter(({ result }) => result !== "unchanged");
    const lines = [
      ...differing.flatMap((entry) => [`${titleOf(entry)} ${WOULD[entry.result]}`, ...fieldLines(entry.fields)]),
      ...leftovers.map(describeLeftover),
    ];
    if (lines.length > 0) process.exitCode = EXIT.differs;
    if (lines.length > 0 || flags.output !== "table")
      print(flags.output, { results: differing, leftovers }, () => lines.join("\n"));
  });
