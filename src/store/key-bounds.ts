import { ByTable, prefixOf } from "./by-table.js";

/** The store orders keys by their bytes, and JavaScript by UTF-16 units. Against such a key, the two agree. */
const PLAIN = /^[ -~]*$/;

interface Bound {
  /** Undefined if there is no known bound. */
  last: string | undefined;
}

/**
 * An upper bound on the keys of each table and index. Ids and addresses are given out in rising order, so many absent
 * keys are above the bound, and need no search.
 */
export class KeyBounds {
  readonly #bounds = new ByTable<Bound>();

  /** `lastKey` gives the highest stored key that is at least `from` and under `below`. */
  constructor(private readonly lastKey: (from: string, below: string) => string | undefined) {}

  /** True only if no stored key is this one or starts with it. */
  isPast(key: string): boolean {
    const { last } = this.#boundFor(key);
    return last !== undefined && key > last;
  }

  /** Call it for every key that is written. */
  extend(key: string): void {
    const bound = this.#boundFor(key);
    if (bound.last !== undefined && key > bound.last) bound.last = key;
  }

  #boundFor(key: string): Bound {
    return this.#bounds.get(key) ?? this.#bounds.add(key, { last: this.#findLast(prefixOf(key)) });
  }

  #findLast(prefix: string): string | undefined {
    if (prefix === "" || !PLAIN.test(prefix)) return undefined;
    // "0" is the character after the slash.
    const last = this.lastKey(prefix, `${prefix.slice(0, -1)}0`) ?? "";
    // lmdb may read a long key back without the control characters at its end, and a space is above those.
    return PLAIN.test(last) ? `${last} ` : undefined;
  }
}
