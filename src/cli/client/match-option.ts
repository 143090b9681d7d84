import { Option } from "commander";
import { isMap } from "../../match/condition.js";
import { readDocuments } from "../../documents/documents.js";
import { Refusal, type Problem } from "../../documents/problems.js";
import { collect } from "../site/files.js";

export const matchOption = (): Option =>
  new Option(
    "--match <match>",
    "only machines that fit FACT=VALUE, or a match such as `'{ memory: { min: 16GiB } }'`; repeatable",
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

/** The parameters for a list of machines. A state is no fact for a rule, so it has one of its own. */
export function matchQuery(given: readonly string[] | undefined): { match?: string; state?: string } {
  if (!given) return {};
  const { state, ...match } = matchOf(given) ?? {};
  const states: unknown[] | undefined = state === undefined ? undefined : [state].flat();
  if (states?.some((one) => typeof one !== "string"))
    throw new Refusal("invalid", "--match: state takes a state, such as Failed, or a list of them");
  return { match: JSON.stringify(match), state: states?.join() };
}
