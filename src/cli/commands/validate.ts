import { Command } from "commander";
import { locateProblems } from "../../documents/documents.js";
import { formatProblem, Refusal } from "../../documents/problems.js";
import { fileOption, readSite } from "../site/files.js";

export const validateCommand = new Command("validate")
  .description("check resource files as a whole site, without a daemon")
  .addOption(fileOption())
  .action(async ({ file }: { file: string[] }) => {
    const sources = await readSite(file);
    const { validate } = await import("../../resources/validate.js");
    const { resources, problems, warnings } = validate(
      sources.map(({ value }) => value),
      [],
    );
    if (problems.length > 0) throw Refusal.of(locateProblems(problems, sources));
    for (const warning of locateProblems(warnings, sources)) console.error(`warning: ${formatProblem(warning)}`);
    console.log(resources.length === 1 ? "1 resource is valid" : `${resources.length} resources are valid`);
  });
