export const code = (text) => `\`${text}\``;

export const paragraphs = (...parts) => parts.filter(Boolean).join("\n\n");

/** `place` says, in the error, what lacks a description. */
export function sentence(description, place) {
  if (!description) throw new Error(`${place} has no description`);
  return description.replace(/\.?$/, ".");
}

/** Undefined if there are no rows. */
export function table(headings, rows) {
  if (rows.length === 0) return undefined;
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [line(headings), `|${"---|".repeat(headings.length)}`, ...rows.map(line)].join("\n");
}
