import { RE2JS } from "re2js";
import { parseBoolean } from "../facts/boolean.js";
import { didYouMean } from "../facts/spelling.js";
import type { FactType } from "./facts.js";

export type Path = readonly (string | number)[];
export type Complain = (path: Path, message: string) => void;

export interface Condition {
  /** In words, to follow "expected". */
  readonly expected: string;
  /** `found` is in its canonical spelling, and empty if the fact is unknown. */
  holds(found: readonly string[]): boolean;
}

type Compiler = (operand: unknown, type: FactType, path: Path, complain: Complain) => Condition;

const NEVER: Condition = { expected: "nothing", holds: () => false };

function refuse(complain: Complain, path: Path, message: string): Condition {
  complain(path, message);
  return NEVER;
}

const isScalar = (value: unknown): value is string | number | boolean =>
  ["string", "number", "boolean"].includes(typeof value);

export const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Spells a MAC or OUI the way that the pattern does. */
function spellingOf(pattern: string): (colons: string) => string {
  const literal = pattern.replace(/\[[^\]]*\]|\{[^}]*\}|\(\?[a-z-]*:?/gi, " ");
  if (literal.includes(":")) return (colons) => colons;
  if (literal.includes("-")) return (colons) => colons.replaceAll(":", "-");
  if (literal.includes("\\.")) return (colons) => colons.replaceAll(":", "").replace(/.{4}(?!$)/g, "$&.");
  return /[0-9a-f]{3}/i.test(literal) ? (colons) => colons.replaceAll(":", "") : (colons) => colons;
}

const regex: Compiler = (operand, type, path, complain) => {
  if (operand === null || operand === "") return refuse(complain, path, "is empty: give an expression");
  if (!isScalar(operand)) return refuse(complain, path, "must be text: put it in quotes");
  const source = String(operand);
  if (source.length > 1000) return refuse(complain, path, "is longer than the limit of 1000 characters");
  try {
    const pattern = RE2JS.compile(source, RE2JS.CASE_INSENSITIVE);
    const spell = type.bytes ? spellingOf(source) : (text: string): string => text;
    return { expected: `to match /${source}/`, holds: (found) => found.some((text) => pattern.testExact(spell(text))) };
  } catch (error) {
    return refuse(complain, path, `isn't an RE2 expression: ${(error as Error).message}`);
  }
};

const bound =
  (words: string, within: (found: number, limit: number) => boolean): Compiler =>
  (limit, type, path, complain) => {
    if (!type.numeric) return refuse(complain, path, "applies only to numbers, and this fact isn't one");
    if (typeof limit !== "number") return refuse(complain, path, "must be a number");
    const holds = (text: string): boolean => text.trim() !== "" && within(Number(text), limit);
    return { expected: `${words} ${limit}`, holds: (found) => found.some(holds) };
  };

const OPERATORS = new Map<string, Compiler>([
  ["regex", regex],
  ["min", bound("at least", (found, limit) => found >= limit)],
  ["max", bound("at most", (found, limit) => found <= limit)],
  [
    "not",
    (operand, type, path, complain) => {
      const inner = compileCondition(operand, type, path, complain);
      // A fact that we don't know might be the very value that is ruled out.
      return { expected: `not ${inner.expected}`, holds: (found) => found.length > 0 && !inner.holds(found) };
    },
  ],
  [
    "exists",
    (operand, _type, path, complain) => {
      const wanted = parseBoolean(operand);
      if (wanted === undefined) return refuse(complain, path, "must be true or false");
      return { expected: wanted ? "a value" : "no value", holds: (found) => found.length > 0 === wanted };
    },
  ],
]);

/** A value, a list of conditions of which one must hold, or a map of operators which must all hold. */
export function compileCondition(source: unknown, type: FactType, path: Path, complain: Complain): Condition {
  if (isScalar(source)) {
    const value = type.canonical(String(source));
    const hint = String(source).includes("*") ? ". For a pattern, write { regex: ... } with .* for the rest" : "";
    if (value === undefined) return refuse(complain, path, `${JSON.stringify(source)} isn't ${type.is}${hint}`);
    return { expected: String(source), holds: (found) => found.includes(value) };
  }
  if (Array.isArray(source) && source.length > 0) {
    const choices = source.map((item, index) => compileCondition(item, type, [...path, index], complain));
    return {
      expected: choices.map((choice) => choice.expected).join(" or "),
      holds: (found) => choices.some((choice) => choice.holds(found)),
    };
  }
  if (!isMap(source) || Object.keys(source).length === 0) {
    return refuse(complain, path, "is empty: give a value, a list or a condition such as { regex: ... }");
  }
  const parts = Object.entries(source).map(([name, operand]) => {
    const compile = OPERATORS.get(name);
    if (compile) return compile(operand, type, [...path, name], complain);
    const hint = didYouMean(name, OPERATORS.keys()) || ` There are: ${[...OPERATORS.keys()].join(", ")}.`;
    return refuse(complain, [...path, name], `isn't a condition.${hint}`);
  });
  return {
    expected: parts.map((part) => part.expected).join(" and "),
    holds: (found) => parts.every((part) => part.holds(found)),
  };
}
