// A section for each command, as its --help has it.
import { code, paragraphs, sentence, table } from "./markdown.js";

/** Commander appends choices and defaults as JSON. */
const prose = (text, place) =>
  sentence(
    text.replace(/\((choices|default): .*\)$/, (extras) => extras.replace(/"([^"]*)"/g, "`$1`")),
    place,
  );

function termTable({ path, arguments: operands, options }) {
  const flags = options.filter(({ names }) => !names.includes("--help"));
  const rows = [...operands, ...flags].map(({ term, summary, description, isMandatory }) => [
    code(term),
    prose(summary && description, `${term} of ${path.join(" ")}`) + (isMandatory ? " Required." : ""),
  ]);
  return table(["Takes", "Meaning"], rows);
}

function section(command) {
  const { path, usage, description, examples, subcommands } = command;
  const lines = subcommands.length > 0 ? [] : examples.map((example) => `bootsmith ${example}`);
  return paragraphs(
    `### ${path.slice(1).join(" ")}`,
    `${code(`${path.join(" ")} ${usage}`)}: ${prose(description, path.join(" "))}`,
    termTable(command),
    lines.length > 0 && ["```sh", ...lines, "```"].join("\n"),
  );
}

export function commandSections([root, ...commands]) {
  const sections = commands.map((command, at) => {
    const startsGroup = command.group && !commands.slice(0, at).some(({ group }) => group === command.group);
    return paragraphs(startsGroup && `## ${command.group.replace(/:$/, "")}`, section(command));
  });
  return paragraphs("## Flags of every command", termTable(root), ...sections);
}
