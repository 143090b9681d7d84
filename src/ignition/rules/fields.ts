// Checks of one field or one list, which the rules of every section are made of.
import { posix } from "node:path";
import type { Findings, Place } from "../findings.js";
import type { Choices } from "../schema.js";
import { hasFeature } from "../specs.js";
import { oneOf } from "../../text/spelling.js";

type Text<Key extends string> = { [K in Key]?: string };

/** Ignition treats an empty string or list as an absent one. */
export function requireField<Key extends string>(
  holder: { [K in Key]?: { length: number } },
  key: Key,
  findings: Findings,
): void {
  if (holder[key]?.length || findings.isUnread(holder, key)) return;
  findings.error(findings.at(holder, key), "is required");
}

export function cleanPath(path: string): string {
  return posix.normalize(path).replace(/(?<=.)\/$/s, "");
}

export function checkPath(path: string | undefined, place: Place, findings: Findings): void {
  if (path === undefined) return;
  if (!path.startsWith("/")) findings.error(place, "must be an absolute path");
  else if (cleanPath(path) !== path) findings.error(place, 'must not hold "//", "." or "..", or end with "/"');
}

export function requirePath<Key extends string>(holder: Text<Key>, key: Key, findings: Findings): void {
  requireField(holder, key, findings);
  if (holder[key]) checkPath(holder[key], findings.at(holder, key), findings);
}

export function checkLabelLength(holder: Text<"label">, limit: number, kind: string, findings: Findings): void {
  if (Buffer.byteLength(holder.label ?? "") <= limit) return;
  findings.error(findings.at(holder, "label"), `is too long: ${kind} labels hold ${limit} bytes`);
}

/** `what` names the part of the field that `value` is. Returns whether the config's spec has the value. */
export function checkChoice(value: string, choices: Choices, what: string, place: Place, findings: Findings): boolean {
  const { dialect } = findings;
  const introduced = Object.hasOwn(choices, value) ? choices[value] : undefined;
  if (introduced && hasFeature(dialect.spec, introduced)) return true;
  if (introduced) {
    findings.error(place, `this ${what} needs ${dialect.versionFor(introduced)}`);
  } else {
    const usable = Object.entries(choices).flatMap(([name, spec]) => (hasFeature(dialect.spec, spec) ? [name] : []));
    findings.error(place, `the ${what} must be ${oneOf(usable)}`);
  }
  return false;
}

/** Ignition merges configs by these keys, so a repeat is an error. Lists given together share one set of keys. */
export function checkUnique<Item>(
  lists: (Item[] | undefined)[],
  what: string,
  keyOf: (item: Item) => string | number | undefined,
  findings: Findings,
): void {
  const first = new Map<string | number, Place>();
  for (const items of lists) {
    items?.forEach((item, index) => {
      const key = keyOf(item);
      if (key === undefined) return;
      const place = findings.at(items, index);
      const earlier = first.get(key);
      if (earlier) findings.error(place, `has the same ${what} as ${earlier.path}`);
      else first.set(key, place);
    });
  }
}

export function checkUniqueValues(lists: (string[] | undefined)[], findings: Findings): void {
  checkUnique(lists, "value", (value) => value, findings);
}

/** Each item needs a name of its own. */
export function checkNames(items: Text<"name">[] | undefined, findings: Findings): void {
  for (const item of items ?? []) requireField(item, "name", findings);
  checkUnique([items], "name", (item) => item.name, findings);
}
