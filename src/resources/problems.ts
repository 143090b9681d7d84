import { z } from "zod";
import { didYouMean } from "../facts/spelling.js";

export const Problem = z.object({
  message: z.string(),
  path: z.array(z.union([z.string(), z.int()])).describe("The field"),
  resource: z.string().optional().describe('Such as: Rule "pis"'),
  document: z.int().optional().describe("Which of the documents, counted from 0"),
  textLine: z.int().optional().describe("The line within the field's own text"),
  file: z.string().optional(),
  line: z.int().optional(),
});
export type Problem = z.output<typeof Problem>;
export type Path = Problem["path"];

export function formatProblem({ file, line, resource, path, message }: Problem): string {
  const place = file === undefined ? line && `line ${line}` : [file, line].filter(Boolean).join(":");
  const field = path.map((part) => (typeof part === "number" ? `[${part}]` : `.${part}`)).join("");
  return [place, resource, field.replace(/^\./, ""), message].filter(Boolean).join(": ");
}

/** A request that can't be met, and that changed nothing. Its message is for the user. */
export class Refusal extends Error {
  constructor(
    readonly reason: "invalid" | "missing" | "conflict" | "stale",
    message: string,
    readonly problems: readonly Problem[] = [],
  ) {
    super(message);
  }

  static of(found: readonly Problem[]): Refusal {
    const problems = found.toSorted((a, b) => (a.document ?? -1) - (b.document ?? -1));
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

/** Parses `value`, adding everything that is wrong with it to `problems`. */
export function check<T>(
  schema: z.ZodType<T>,
  value: unknown,
  problems: Problem[],
  about?: Partial<Problem>,
): T | undefined {
  const result = schema.safeParse(value, { error: wordIssue });
  for (const issue of result.error?.issues ?? []) {
    const path = issue.path as Path;
    if (issue.code !== "unrecognized_keys") {
      problems.push({ ...about, path, message: issue.message });
      continue;
    }
    const known = issue.message.split(" ");
    for (const key of issue.keys) {
      const hint = didYouMean(key, known) || ` There are: ${known.join(", ")}.`;
      problems.push({ ...about, path: [...path, key], message: `unknown field.${hint}` });
    }
  }
  return result.data;
}
