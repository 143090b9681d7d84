// How changes to resources are printed.
import { structuredPatch } from "diff/lib/patch/create.js";
import { formatPath } from "../../documents/problems.js";
import type { FieldChange } from "../../resources/team.js";

/** Escapes control characters, so that nothing in a value can move the cursor or pass for a line of ours. */
const escaped = (text: string): string =>
  text.replace(/(?!\t)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16) ?? ""}}`);

const isLines = (value: unknown): value is string => typeof value === "string" && value.includes("\n");

function linesOf({ path, before, after }: FieldChange): string[] {
  const name = formatPath(path);
  if ([before, after].some(isLines) && [before, after].every((value) => typeof (value ?? "") === "string")) {
    const { hunks } = structuredPatch("", "", (before ?? "") as string, (after ?? "") as string, "", "", {
      context: 2,
    });
    const shown = hunks.flatMap(({ newStart, lines }) => [`@@ line ${newStart}`, ...lines]);
    return [`~ ${name}:`, ...shown.map((line) => `    ${line}`)];
  }
  if (before === undefined) return [`+ ${name}: ${JSON.stringify(after)}`];
  if (after === undefined) return [`- ${name}: ${JSON.stringify(before)}`];
  return [`~ ${name}: ${JSON.stringify(before)} -> ${JSON.stringify(after)}`];
}

export const fieldLines = (fields: readonly FieldChange[] = []): string[] =>
  fields.flatMap(linesOf).map((line) => `  ${escaped(line)}`);
