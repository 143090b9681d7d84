import { Fault } from "./error.js";
import { spend } from "./limits.js";

export type Dict = Record<string, unknown>;

/** Stands for data that isn't known yet, in a trial render. Its every key is unknown, as is all that is made from it. */
export const UNKNOWN: object = Object.freeze({});

export const isNil = (value: unknown): value is null | undefined => value === null || value === undefined;
export const isList = (value: unknown): value is readonly unknown[] => Array.isArray(value);
export const isDict = (value: unknown): value is Dict => typeof value === "object" && value !== null && !isList(value);
export const isInteger = (value: unknown): value is number => Number.isSafeInteger(value);
export const isScalar = (value: unknown): value is string | number | boolean =>
  typeof value === "string" || typeof value === "number" || typeof value === "boolean";

/** What an error may say about a value. */
export function kindOf(value: unknown): string {
  if (isNil(value)) return "nil";
  if (isList(value)) return "a list";
  if (isDict(value)) return "a map";
  if (typeof value === "number") return isInteger(value) ? "an integer" : "a float";
  return `a ${typeof value}`;
}

/** Sees own enumerable properties only, and runs no getter. */
export const hasKey = (dict: Dict, key: string): boolean => Object.prototype.propertyIsEnumerable.call(dict, key);
export const entry = (dict: Dict, key: string): unknown => (hasKey(dict, key) ? dict[key] : undefined);
export const keysOf = (dict: Dict): string[] => unsortedKeys(dict).sort(compareText);

export function unsortedKeys(dict: Dict): string[] {
  const keys = Object.keys(dict);
  spend(keys.length / 4);
  return keys;
}

/** Go's order, by UTF-8 bytes. JavaScript's differs in that it puts surrogate pairs before U+E000 to U+FFFF. */
export function compareText(a: string, b: string): number {
  let index = 0;
  while (index < a.length && a.charCodeAt(index) === b.charCodeAt(index)) index++;
  if (index > 64) spend(index / 256);
  return (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1);
}

export function isTrue(value: unknown): boolean {
  if (isList(value)) return value.length > 0;
  if (isDict(value)) return unsortedKeys(value).length > 0;
  return Boolean(value);
}

const keysShown = 30;

export function field(value: unknown, key: string): unknown {
  if (value === UNKNOWN) return UNKNOWN;
  if (!isDict(value)) throw new Fault(`can't read the key "${key}" of ${kindOf(value)}`);
  if (hasKey(value, key)) return value[key];
  const advice = "Read an optional key with index, get or dig";
  // The keys of a map that the template made may be values from the data.
  if (isChangeable(value)) throw new Fault(`there is no key "${key}". ${advice}`);
  const keys = keysOf(value);
  const shown = keys.slice(0, keysShown).map((name) => JSON.stringify(name));
  if (keys.length > keysShown) shown.push(`and ${keys.length - keysShown} more`);
  const existing = keys.length > 0 ? `the keys are ${shown.join(", ")}` : "the map is empty";
  throw new Fault(`there is no key "${key}"; ${existing}. ${advice}`);
}

const madeByTemplate = new WeakSet<Dict>();

/** A map that a template may change. It has no prototype, so `__proto__` is a key like any other. */
export function newDict(entries: Iterable<readonly [string, unknown]> = []): Dict {
  const dict = Object.create(null) as Dict;
  spend();
  for (const [key, value] of entries) {
    spend(0.25);
    dict[key] = value;
  }
  madeByTemplate.add(dict);
  return dict;
}

export const isChangeable = (dict: Dict): boolean => madeByTemplate.has(dict);
