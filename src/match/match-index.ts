// Finds the few matches that a machine could meet, so that its cost doesn't grow with their number.
import type { Need } from "./condition.js";
import { factType, keyOf, type Facts, type Scalar } from "./facts.js";
import type { Matcher } from "./matcher.js";

/** The matches that are filed under one fact, by their places in the list. */
interface FactIndex {
  readonly fact: string;
  readonly key: (value: Scalar) => string;
  readonly byKey: Map<string, number[]>;
  readonly byStart: Map<string, number[]>;
  readonly startLengths: Set<number>;
  readonly all: number[];
}

const nameOf = (fact: string, { text, whole }: Need): string => `${fact}${whole ? "=" : "^"}${text}`;

/** Each match is filed under that one of its conditions which the fewest others share. */
export class MatchIndex<T extends { readonly matcher: Matcher }> {
  readonly #byFact: FactIndex[];
  readonly #unfiled: number[] = [];

  constructor(readonly items: readonly T[]) {
    const uses = new Map<string, number>();
    for (const { fact, needs } of items.flatMap(({ matcher }) => matcher.requirements))
      for (const need of needs) uses.set(nameOf(fact, need), (uses.get(nameOf(fact, need)) ?? 0) + 1);
    // That a fact is merely known rules out least.
    const costOf = ({ fact, needs }: Matcher["requirements"][number]): number =>
      Math.max(...needs.map((need) => (uses.get(nameOf(fact, need)) ?? 0) + (need.text ? 0 : 0.5)));

    const byFact = new Map<string, FactIndex>();
    items.forEach(({ matcher }, place) => {
      const [best] = matcher.requirements.toSorted((a, b) => costOf(a) - costOf(b));
      if (!best) return void this.#unfiled.push(place);
      const { fact, needs } = best;
      const index = byFact.get(fact) ?? newFactIndex(fact);
      byFact.set(fact, index);
      index.all.push(place);
      for (const { text, whole } of needs) {
        const buckets = whole ? index.byKey : index.byStart;
        const bucket = buckets.get(text) ?? [];
        buckets.set(text, bucket);
        bucket.push(place);
        if (!whole) index.startLengths.add(text.length);
      }
    });
    this.#byFact = [...byFact.values()];
  }

  /** The items that may match, in their order. A fact that `isOpen` may yet have any value. */
  candidates(facts: Facts, isOpen?: (fact: string) => boolean): T[] {
    const places = [...this.#unfiled];
    for (const index of this.#byFact) {
      const found = isOpen?.(index.fact) ? undefined : (facts(index.fact) ?? []);
      if (found === undefined) addAll(places, index.all);
      else if (typeof found !== "object") gather(index, found, places);
      else for (const value of found) gather(index, value as Scalar, places);
    }
    if (places.length > 1) places.sort((a, b) => a - b);
    const candidates: T[] = [];
    for (let at = 0; at < places.length; at++)
      if (places[at] !== places[at + 1]) candidates.push(this.items[places[at] ?? 0] as T);
    return candidates;
  }
}

function newFactIndex(fact: string): FactIndex {
  const type = factType(fact);
  const key = (value: Scalar): string => keyOf(type, value);
  return { fact, key, byKey: new Map(), byStart: new Map(), startLengths: new Set(), all: [] };
}

function addAll(places: number[], more: readonly number[] = []): void {
  for (const place of more) places.push(place);
}

function gather({ key, byKey, byStart, startLengths, all }: FactIndex, value: Scalar, places: number[]): void {
  if (byKey.size > 0) addAll(places, byKey.get(key(value)));
  if (byStart.size === 0) return;
  const text = String(value);
  // RE2 folds some other letters into ASCII's.
  if (/[^\0-\x7f]/.test(text)) return addAll(places, all);
  for (const length of startLengths) addAll(places, byStart.get(text.slice(0, length).toLowerCase()));
}
