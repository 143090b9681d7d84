import { Command } from "commander";
import { located, locateProblems } from "../../documents/documents.js";
import { formatProblem } from "../../documents/problems.js";
import { titleOf } from "../../resources/kinds.js";
import type { Applied, Provision } from "../../resources/status.js";
import { Client } from "../client/client.js";
import { outputOption, print, section, type Output } from "../client/output.js";
import { withProgress } from "../client/progress.js";
import { aligned } from "../client/tables.js";
import { fileOption, readSite } from "../site/files.js";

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

export const applyCommand = new Command("apply")
  .description("create or update resources, all or none")
  .addOption(fileOption())
  .option("--dry-run", "change nothing: list the changes, and the machines that would be provisioned")
  .addOption(outputOption())
  .action(async ({ file, dryRun, output }: { file: string[]; dryRun?: boolean; output: Output }, command: Command) => {
    const sources = await readSite(file);
    const documents = sources.map(({ value }) => value);
    const client = Client.for(command);
    const applied = await withProgress(`${dryRun ? "Checking" : "Applying"} ${documents.length} resources`, () =>
      located(sources, () => client.call<Applied>("POST", dryRun ? "apply?dryRun=true" : "apply", documents)),
    );
    const { results, provisions } = applied;
    const warnings = locateProblems(applied.warnings, sources);
    for (const warning of warnings) console.error(`warning: ${formatProblem(warning)}`);
    if (dryRun && warnings.some(({ stops }) => stops)) process.exitCode = 1;
    const changes = results.map((entry) => `${titleOf(entry)} ${entry.result}${dryRun ? " (dry run)" : ""}`);
    print(output, { ...applied, warnings }, () =>
      [...changes, ...(provisions ? provisionLines(provisions) : [])].join("\n"),
    );
  });
