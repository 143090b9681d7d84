import { RE2JS } from "re2js";
import { parseBoolean } from "../text/boolean.js";
import { didYouMean } from "../text/spelling.js";
import { canAssign } from "./assignment.js";
import { COUNT, isKnown, keyOf, type Device, type FactType, type Found, type Item, type Scalar } from "./facts.js";

export type Path = readonly (string | number)[];
export type Complain = (path: Path, message: string) => void;

/** The place in a match that is being compiled. */
export interface Location {
  readonly path: Path;
  readonly complain: Complain;
  /** Gathers the numbers that are named, so that a size that was found isn't rounded to one of them. */
  readonly sizes: number[];
}

/** A value whose key is `text`, or unless `whole`, that starts with it in lower case. */
export interface Need {
  readonly text: string;
  readonly whole: boolean;
}

const ANY_VALUE = [{ text: "", whole: false }];

interface Test<T> {
  /** In words, to follow "expected". */
  readonly expected: string;
  readonly holds: (found: T) => boolean;
  /** It can hold only if the fact has a value that meets one of these. */
  readonly needs?: readonly Need[];
}

export interface Condition extends Test<Found> {
  /** The `where` of a list. */
  readonly selects?: (item: Item) => boolean;
}

type Compiler = (operand: unknown, type: FactType, location: Location) => Condition;

/** Of lists and maps in anything that a user gives, so that no walk over it can overflow the stack. */
export const MAX_DEPTH = 64;
export const TOO_DEEP = `is nested deeper than the limit of ${MAX_DEPTH} levels`;

const MAX_CONTAINS = 256;
const NEVER = { expected: "nothing", holds: () => false };

const inside = (location: Location, key: string | number): Location => ({ ...location, path: [...location.path, key] });

function refuse({ complain, path }: Location, message: string): Test<unknown> {
  complain(path, message);
  return NEVER;
}

const isScalar = (value: unknown): value is Scalar => ["string", "number", "boolean"].includes(typeof value);

export const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** A fact with several values passes if any of them does. */
const anyValue = (expected: string, test: (value: Item) => boolean, needs = ANY_VALUE): Condition => ({
  expected,
  needs,
  holds(found) {
    if (typeof found !== "object") return found !== undefined && test(found);
    for (const value of found) if (test(value)) return true;
    return false;
  },
});

function allOf<T>(parts: readonly Test<T>[]): Test<T> {
  return {
    expected: parts.map((part) => part.expected).join(" and "),
    needs: parts.find((part) => part.needs)?.needs,
    holds(found) {
      for (const part of parts) if (!part.holds(found)) return false;
      return true;
    },
  };
}

function anyOf<T>(choices: readonly Test<T>[]): Test<T> {
  return {
    expected: choices.map((choice) => choice.expected).join(" or "),
    needs: choices.every((choice) => choice.needs) ? choices.flatMap((choice) => choice.needs ?? []) : undefined,
    holds(found) {
      for (const choice of choices) if (choice.holds(found)) return true;
      return false;
    },
  };
}

/** Reads a value, and gives it to `compile` with the words for it. */
function withValue(
  source: Scalar,
  type: FactType,
  location: Location,
  compile: (value: Scalar, words: string) => Condition,
): Condition {
  const text = String(source);
  const value = type.canonical(text);
  const hint = type.text && text.includes("*") ? ". For a pattern, write { regex: ... } with .* for the rest" : "";
  if (value === undefined) return refuse(location, type.problem(text) + hint);
  if (!type.show) return compile(value, text);
  location.sizes.push(Number(value));
  const short = type.show(value, []);
  return compile(value, type.canonical(short) === value ? short : text.replace(/^\d+$/, "$& B"));
}

/** Spells a MAC or OUI the way that the pattern does. */
function spellingOf(pattern: string): (colons: string) => string {
  const literal = pattern.replace(/\[[^\]]*\]|\{[^}]*\}|\(\?[a-z-]*:?/gi, " ");
  if (literal.includes(":")) return (colons) => colons;
  if (literal.includes("-")) return (colons) => colons.replaceAll(":", "-");
  if (literal.includes("\\.")) return (colons) => colons.replaceAll(":", "").replace(/.{4}(?!$)/g, "$&.");
  return /[0-9a-f]{3}/i.test(literal) ? (colons) => colons.replaceAll(":", "") : (colons) => colons;
}

/** The plain characters with which every match must begin, in lower case. */
function literalStart(pattern: string): string {
  return pattern.includes("|") ? "" : (/^\^?((?:[\w :-](?![*?{]))*)/.exec(pattern)?.[1] ?? "").toLowerCase();
}

/** A quick way to rule most texts out. It leaves a character outside ASCII to RE2, which folds some of those into it. */
function canStart(text: string, start: string): boolean {
  for (let at = 0; at < start.length; at++) {
    const code = text.charCodeAt(at);
    if (code > 127) return true;
    if ((code | 32) !== (start.charCodeAt(at) | 32)) return false;
  }
  return true;
}

const regex: Compiler = (operand, type, location) => {
  if (!type.text) return refuse(location, "applies only to text, and this fact isn't text");
  if (operand === null || operand === "") return refuse(location, "is empty: give an expression");
  if (!isScalar(operand)) return refuse(location, "must be text: put it in quotes");
  const source = String(operand);
  if (source.length > 1000) return refuse(location, "is longer than the limit of 1000 characters");
  try {
    const pattern = RE2JS.compile(source, RE2JS.CASE_INSENSITIVE);
    const spell = type.bytes ? spellingOf(source) : (text: string): string => text;
    const start = literalStart(source);
    const fits = (text: string): boolean => canStart(text, start) && pattern.testExact(text);
    const needs = spell("00:00:00") === "00:00:00" ? [{ text: start, whole: false }] : ANY_VALUE;
    return anyValue(`to match /${source}/`, (text) => typeof text === "string" && fits(spell(text)), needs);
  } catch (error) {
    return refuse(location, `isn't an RE2 expression: ${(error as Error).message}`);
  }
};

const numberIn = (value: Item): number => (typeof value === "string" && value.trim() === "" ? NaN : Number(value));

const bound =
  (words: string, within: (found: number, limit: number, type: FactType) => boolean): Compiler =>
  (operand, type, location) => {
    const hint = type.list ? ". For the length of a list, put it under count" : "";
    if (!type.limit) return refuse(location, `applies only to numbers, and this fact isn't one${hint}`);
    if (!isScalar(operand)) return refuse(location, "must be a number");
    return withValue(operand, type.limit, location, (limit, shown) =>
      anyValue(`${words} ${shown}`, (value) => within(numberIn(value), Number(limit), type)),
    );
  };

const OPERATORS = new Map<string, Compiler>([
  ["regex", regex],
  ["min", bound("at least", (found, limit, { shortfall }) => found >= limit * (1 - (shortfall?.(found) ?? 0)))],
  ["max", bound("at most", (found, limit) => found <= limit)],
  [
    "not",
    (operand, type, location) => {
      const inner = compileCondition(operand, type, location);
      // A fact that we don't know might be the very value that is ruled out.
      return {
        ...inner,
        expected: `not ${inner.expected}`,
        needs: ANY_VALUE,
        holds: (found) => isKnown(found, type) && !inner.holds(found),
      };
    },
  ],
  [
    "exists",
    (operand, type, location) => {
      const wanted = parseBoolean(operand);
      if (wanted === undefined) return refuse(location, "must be true or false");
      return { expected: wanted ? "a value" : "no value", holds: (found) => isKnown(found, type) === wanted };
    },
  ],
]);

const LIST_OPERATORS = ["count", "where", "contains"];

const choose = (name: string, known: readonly string[]): string =>
  didYouMean(name, known) || ` There are: ${known.join(", ")}.`;

/** A test of one item of a list: conditions on a device's fields, or a condition on a word. */
export function compileItem(source: unknown, type: FactType, location: Location): Test<Item> {
  if (location.path.length > MAX_DEPTH) return refuse({ ...location, path: location.path.slice(0, 1) }, TOO_DEEP);
  const { fields } = type;
  if (!fields) return compileCondition(source, { ...type, list: false }, location) as Test<Item>;
  if (Array.isArray(source) && source.length > 0)
    return anyOf(source.map((choice, index) => compileItem(choice, type, inside(location, index))));
  const names = [...fields.keys()];
  if (!isMap(source) || Object.keys(source).length === 0)
    return refuse(location, `must give a condition for at least one of: ${names.join(", ")}`);
  return allOf(
    Object.entries(source).map(([name, inner]): Test<Item> => {
      const field = fields.get(name);
      if (!field) return refuse(inside(location, name), `isn't a field.${choose(name, names)}`);
      const [fieldType, read] = field;
      const { expected, holds } = compileCondition(inner, fieldType, inside(location, name));
      return { expected: `${name} ${expected}`, holds: (device) => holds(read(device as Device)) };
    }),
  );
}

function compileContains(source: unknown, type: FactType, location: Location): Test<readonly Item[]> {
  const several = Array.isArray(source) && source.length > 0;
  if (several && source.length > MAX_CONTAINS)
    return refuse(location, `has more than the limit of ${MAX_CONTAINS} entries`);
  const entries = several
    ? source.map((entry, index) => compileItem(entry, type, inside(location, index)))
    : [compileItem(source, type, location)];
  const times = new Map<string, number>();
  for (const { expected } of entries) times.set(expected, (times.get(expected) ?? 0) + 1);
  const words = [...times].map(([expected, count]) =>
    type.fields ? `${count} with ${expected}` : count > 1 ? `${count} of ${expected}` : expected,
  );
  const tests = entries.map(({ holds }) => holds);
  return {
    expected: words.join(", "),
    holds(items) {
      for (const test of tests) if (!items.some(test)) return false;
      return tests.length === 1 || canAssign(tests, items);
    },
  };
}

/** `where` narrows the list, and `count` and `contains` look at what is left. */
function compileList(source: Record<string, unknown>, type: FactType, location: Location): Condition {
  const where = "where" in source ? compileItem(source.where, type, inside(location, "where")) : undefined;
  const contains =
    "contains" in source ? compileContains(source.contains, type, inside(location, "contains")) : undefined;
  const count = compileCondition("count" in source ? source.count : { min: 1 }, COUNT, inside(location, "count"));
  const counted = where ? `${count.expected} where ${where.expected}` : "count" in source ? count.expected : undefined;
  const selects = where?.holds;
  return {
    expected: [counted, contains && `${counted ? "including" : "to contain"} ${contains.expected}`]
      .filter(Boolean)
      .join(", "),
    selects,
    holds(found) {
      if (typeof found !== "object") return false;
      const items = selects ? found.filter(selects) : found;
      return count.holds(items.length) && (contains?.holds(items) ?? true);
    },
  };
}

function refuseOperator(name: string, type: FactType, location: Location): Condition {
  if (LIST_OPERATORS.includes(name))
    return refuse(location, "applies only to the lists: disks, nics, pci and cpu.flags");
  if (type.fields?.has(name)) return refuse(location, `isn't a condition. Write { where: { ${name}: ... } }`);
  return refuse(
    location,
    `isn't a condition.${choose(name, [...OPERATORS.keys(), ...(type.list ? LIST_OPERATORS : [])])}`,
  );
}

/** A value, a list of conditions of which one must hold, or a map of operators which must all hold. */
export function compileCondition(source: unknown, type: FactType, location: Location): Condition {
  if (location.path.length > MAX_DEPTH) return refuse({ ...location, path: location.path.slice(0, 1) }, TOO_DEEP);
  if (isScalar(source)) {
    const { equals = Object.is } = type;
    return withValue(source, type, location, (wanted, words) =>
      anyValue(words, (value) => equals(value, wanted), [{ text: keyOf(type, wanted), whole: true }]),
    );
  }
  if (Array.isArray(source) && source.length > 0)
    return anyOf(source.map((choice, index) => compileCondition(choice, type, inside(location, index))));
  if (!isMap(source) || Object.keys(source).length === 0)
    return refuse(location, "is empty: give a value, a list or a condition such as { regex: ... }");
  const names = Object.keys(source);
  const others = type.list ? names.filter((name) => !LIST_OPERATORS.includes(name)) : names;
  const parts = others.map(
    (name) =>
      OPERATORS.get(name)?.(source[name], type, inside(location, name)) ??
      refuseOperator(name, type, inside(location, name)),
  );
  if (others.length < names.length) parts.unshift(compileList(source, type, location));
  return { ...allOf(parts), selects: parts[0]?.selects };
}
