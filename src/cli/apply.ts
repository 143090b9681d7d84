import { Command } from "commander";
import { located, locateProblems } from "../resources/documents.js";
import { formatProblem } from "../resources/problems.js";
import type { Applied } from "../resources/status.js";
import { titleOf } from "../resources/kinds.js";
import { Client } from "./client.js";
import { fileOption, readSite } from "./files.js";

export const applyCommand = new Command("apply")
  .description("create or update resources, all or none")
  .addOption(fileOption())
  .option("--dry-run", "check everything against the daemon, and change nothing")
  .action(async ({ file, dryRun }: { file: string[]; dryRun?: boolean }, command: Command) => {
    const sources = await readSite(file);
    const documents = sources.map(({ value }) => value);
    const client = Client.for(command);
    const { results, warnings } = await located(sources, () =>
      client.call<Applied>("POST", dryRun ? "apply?dryRun=true" : "apply", documents),
    );
    for (const warning of locateProblems(warnings, sources)) console.error(`warning: ${formatProblem(warning)}`);
    console.log(results.map((entry) => `${titleOf(entry)} ${entry.result}${dryRun ? " (dry run)" : ""}`).join("\n"));
  });
