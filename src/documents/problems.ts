import { z } from "zod";
import { didYouMean } from "../text/spelling.js";

export const Problem = z.object({
  message: z.string(),
  path: z.array(z.union([z.string(), z.int()])).describe("The field"),
  resource: z.string().optional().describe('Such as: Rule "pis"'),
  document: z.int().optional().describe("Which of the documents, counted from 0"),
  textLine: z.int().optional().describe("The line within the field's own text"),
  stops: z.boolean().optional().describe("On a warning: a machine that is known can't be served until it is put right"),
  file: z.string().optional(),
  line: z.int().optional(),
});
export type Problem = z.output<typeof Problem>;
export type Path = Problem["path"];

export const formatPath = (path: Path): string =>
  path
    .map((part) => (typeof part === "number" ? `[${part}]` : `.${part}`))
    .join("")
    .replace(/^\./, "");

export function formatProblem({ file, line, resource, path, message }: Problem): string {
  const place = file === undefined ? line && `line ${line}` : [file, line].filter(Boolean).join(":");
  return [place, resource, formatPath(path), message].filter(Boolean).join(": ");
}

export const MAX_PROBLEMS = 1000;

const CUT_SHORT: Problem = { path: [], message: "there are too many problems to list: here are the first" };

/** A request that can't be met, and that changed nothing. Its message is for the user. */
export class Refusal extends Error {
  constructor(
    readonly reason: "invalid" | "missing" | "conflict" | "stale" | "forbidden",
    message: string,
    readonly problems: readonly Problem[] = [],
  ) {
    super(message);
  }

  static of(found: readonly Problem[]): Refusal {
    const sorted = found.toSorted(
      (a, b) =>
        (a.document ?? -1) - (b.document ?? -1) ||
        (a.file ?? "").localeCompare(b.file ?? "") ||
        (a.line ?? 0) - (b.line ?? 0),
    );
    const problems = sorted.length > MAX_PROBLEMS ? [CUT_SHORT, ...sorted.slice(0, MAX_PROBLEMS - 1)] : sorted;
    return new Refusal("invalid", problems.map(formatProblem).join("\n"), problems);
  }
}

const NOUNS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a map of fields",
  record: "a map",
};

const UNITS: Record<string, string> = { array: " items", string: " characters" };

function nounFor(value: unknown): string {
  if (Array.isArray(value)) return "a list";
  if (typeof value === "number") return String(value);
  return typeof value === "object" ? "a map" : JSON.stringify(value).slice(0, 80);
}

/** Words zod's findings to follow a field's name. A message that a schema gives itself comes first. */
function wordIssue(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      if (issue.input === undefined) return "is required";
      if (issue.input === null) return `is empty: give ${NOUNS[issue.expected] ?? issue.expected}, or remove the field`;
      return `must be ${NOUNS[issue.expected] ?? issue.expected}, not ${nounFor(issue.input)}`;
    case "invalid_value": {
      const choices = issue.values.map(String);
      if (issue.input === undefined) return `is required: one of ${choices.join(", ")}`;
      const hint = typeof issue.input === "string" ? didYouMean(issue.input, choices) : "";
      return `must be ${choices.length > 1 ? "one of " : ""}${choices.join(", ")}.${hint}`;
    }
    case "too_small":
      return issue.origin === "number" ? `must be at least ${issue.minimum}` : "is empty";
    case "too_big":
      return `is over the limit of ${issue.maximum}${UNITS[issue.origin] ?? ""}`;
    case "invalid_key":
      return issue.issues[0]?.message;
    case "unrecognized_keys":
      // One issue covers several keys, so its message carries the known ones on to `check`.
      return issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape).join(" ") : "";
    default:
      return undefined;
  }
}

/**
 * The evident meaning of a wrongly typed value: an empty list or map, or a quoted number. An empty boolean or enum
 * stays an error.
 */
function meaningOf(issue: z.core.$ZodIssue): { value: unknown } | undefined {
  if (issue.code !== "invalid_type") return undefined;
  const { expected, input, path } = issue;
  if (input === null && typeof path.at(-1) === "string" && ["array", "object", "record"].includes(expected))
    return { value: undefined };
  const quotedNumber = expected === "number" && typeof input === "string" && /^[+-]?(0|[1-9]\d*)(\.0+)?$/.test(input);
  return quotedNumber ? { value: Number(input) } : undefined;
}

/** A copy with `value` at `path`, or without that key if `value` is undefined. */
function replaced(within: unknown, [key, ...rest]: readonly PropertyKey[], value: unknown): unknown {
  if (key === undefined) return value;
  if (Array.isArray(within))
    return within.map((item: unknown, at) => (at === key ? replaced(item, rest, value) : item));
  if (typeof within !== "object" || within === null) return within;
  const entries = Object.entries(within).map(([name, item]): [string, unknown] => [
    name,
    name === key ? replaced(item, rest, value) : item,
  ]);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

const issuesOf = ({ error }: z.ZodSafeParseResult<unknown>): z.core.$ZodIssue[] =>
  error?.issues.slice(0, MAX_PROBLEMS + 1) ?? [];

/** Parses `value`, adding everything that is wrong with it to `problems`. A list or map left empty counts as left out. */
export function check<T>(
  schema: z.ZodType<T>,
  value: unknown,
  problems: Problem[],
  about?: Partial<Problem>,
): T | undefined {
  const parse = (input: unknown): z.ZodSafeParseResult<T> =>
    schema.safeParse(input, { error: wordIssue, reportInput: true });
  const first = parse(value);
  const meant = issuesOf(first).reduce((input: unknown, issue) => {
    const meaning = meaningOf(issue);
    return meaning ? replaced(input, issue.path, meaning.value) : input;
  }, value);
  const result = meant === value ? first : parse(meant);
  for (const issue of issuesOf(result)) {
    const path = issue.path as Path;
    if (issue.code !== "unrecognized_keys") {
      problems.push({ ...about, path, message: issue.message });
      continue;
    }
    const known = issue.message.split(" ");
    for (const key of issue.keys.slice(0, MAX_PROBLEMS + 1)) {
      const hint = didYouMean(key, known) || ` There are: ${known.join(", ") || "none here"}.`;
      problems.push({ ...about, path: [...path, key], message: `unknown field.${hint}` });
    }
  }
  return result.data;
}
