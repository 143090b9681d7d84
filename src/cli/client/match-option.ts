import { Option } from "commander";
import { isMap } from "../../match/condition.js";
import { readDocuments } from "../../documents/documents.js";
import { Refusal, type Problem } from "../../documents/problems.js";
import { collect } from "../site/files.js";

export const matchOption = (): Option =>
  new Option(
    "--match <match>",
    "machines by FACT=VALUE, or by a match as in a rule: '{ vendor: { regex: \"Intel.*\" } }'; repeatable",
  ).argParser(collect);

function parseOne(text: string): [string, unknown][] {
  const [, fact, value] = /^([\w./-]+)\s*=\s*(.*)$/.exec(text.trim()) ?? [];
  if (fact !== undefined) return [[fact, value]];
  const problems: Problem[] = [];
  const sources = readDocuments(text, "--match", problems);
  const match = sources.length === 1 ? sources[0]?.value : undefined;
  if (problems.length > 0) throw Refusal.of(problems);
  // An empty match would be every machine, which a script's empty variable must not mean.
  if (!isMap(match) || Object.keys(match).length === 0) {
    throw new Refusal("invalid", `--match: "${text}" is neither FACT=VALUE nor a match such as '{ labels.pool: ci }'`);
  }
  return Object.entries(match);
}

export function matchOf(given: readonly string[] | undefined): Record<string, unknown> | undefined {
  const entries = given?.flatMap(parseOne);
  const twice = entries?.find(([fact], index) => entries.findIndex(([other]) => other === fact) < index);
  if (twice)
    throw new Refusal(
      "invalid",
      `--match: ${twice[0]} is given twice; for any of several values, use '{ ${twice[0]}: [a, b] }'`,
    );
  return entries && Object.fromEntries(entries);
}

/** The `match` parameter for a list of machines. */
export const matchQuery = (given: readonly string[] | undefined): string | undefined =>
  given && JSON.stringify(matchOf(given));
