import { Command } from "commander";
import { locateProblems } from "../../documents/documents.js";
import { formatProblem, Refusal } from "../../documents/problems.js";
import { fileOption, readSite } from "../site/files.js";

export const validateCommand = new Command("validate")
  .description("check resource files as a whole site, without a daemon")
  .addOption(fileOption())
  .action(async ({ file }: { file: string[] }) => {
    const sources = await readSite(file, "if set");
    const { validate } = await import("../../resources/validate.js");
    const { resources, problems, warnings } = validate(
      sources.map(({ value }) => value),
      [],
    );
    if (problems.length > 0) throw Refusal.of(locateProblems(problems, sources));
    const { readinessWarnings } = await import("../../fleet/apply/readiness.js");
    const found = locateProblems([...warnings, ...(await readinessWarnings(resources))], sources);
    for (const warning of found.filter(({ stops }) => !stops)) console.error(`warning: ${formatProblem(warning)}`);
    if (found.some(({ stops }) => stops)) throw Refusal.of(found.filter(({ stops }) => stops));
    console.log(resources.length === 1 ? "1 resource is valid" : `${resources.length} resources are valid`);
  });
