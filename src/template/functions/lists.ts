import { spellsFalse } from "../conditions.js";
import { Fault } from "../error.js";
import { checkItems, mapBounded } from "../limits.js";
import { toJson } from "../serialize.js";
import { compareText, isNil, isTrue } from "../values.js";
import { anything, fixed, integer, list, variadic, type FunctionTable } from "./signature.js";
import { textsOf } from "./strings.js";

/** Strings that are equal exactly when the items are, however deep. */
const identities = (items: readonly unknown[]): string[] => mapBounded(items, (item) => toJson(item));

function unique(items: readonly unknown[]): unknown[] {
  return [...new Map(identities(items).map((identity, index) => [identity, items[index]])).values()];
}

function without(unwanted: unknown[], items: readonly unknown[]): unknown[] {
  const excluded = new Set(identities(unwanted));
  const keep = identities(items).map((identity) => !excluded.has(identity));
  return items.filter((_item, index) => keep[index]);
}

function untilStep(start: number, stop: number, step: number): number[] {
  const length = step === 0 ? 0 : Math.max(0, Math.ceil((stop - start) / step));
  checkItems(length);
  return Array.from({ length }, (_item, index) => start + index * step);
}

/** `seq END`, `seq START END` or `seq START STEP END`, as in the shell. */
function sequence(more: number[], first: number): string {
  if (more.length > 2) throw new Fault("there are more than three arguments");
  const start = more.length === 0 ? 1 : first;
  const end = more.at(-1) ?? first;
  const direction = end < start ? -1 : 1;
  return untilStep(start, end + direction, more.length === 2 ? (more[0] ?? 0) : direction).join(" ");
}

function concat(lists: (readonly unknown[])[]): unknown[] {
  checkItems(lists.reduce((length, items) => length + items.length, 0));
  return lists.flat();
}

function chunk(size: number, items: readonly unknown[]): unknown[] {
  if (size < 1) throw new Fault("the size must be at least 1");
  return untilStep(0, items.length, size).map((start) => items.slice(start, start + size));
}

export const lists: FunctionTable = {
  list: variadic([], anything, (items) => items),
  first: fixed([list], (items) => items[0]),
  last: fixed([list], (items) => items.at(-1)),
  rest: fixed([list], (items) => items.slice(1)),
  initial: fixed([list], (items) => items.slice(0, -1)),
  append: fixed([list, anything], (items, item) => [...items, item]),
  prepend: fixed([list, anything], (items, item) => [item, ...items]),
  concat: variadic([], list, concat),
  reverse: fixed([list], (items) => items.toReversed()),
  uniq: fixed([list], unique),
  without: variadic([list], anything, without),
  has: fixed([anything, anything], (item, items) => !isNil(items) && identities(list(items)).includes(toJson(item))),
  compact: fixed([list], (items) => items.filter((item) => isTrue(item) && !spellsFalse(item))),
  chunk: fixed([integer, list], chunk),
  sortAlpha: fixed([anything], (items) => textsOf(items).sort(compareText)),
  until: fixed([integer], (stop) => untilStep(0, stop, Math.sign(stop))),
  untilStep: fixed([integer, integer, integer], untilStep),
  seq: variadic([integer], integer, sequence),
};
