import sortedBtree from "sorted-btree";
import { inSlices, type Interruptible } from "../net/slices.js";
import type { Entry, ScanOptions } from "./contract.js";

/** Putting this many keys in order takes a moment that nobody notices. */
const UNSORTED = 1024;
const PAGE = 256;

/** One index's keys. They are put in order when that is needed, or in a spare moment, so that a commit needn't wait. */
export class MemoryIndex {
  readonly #entries = new Map<string, Entry>();
  readonly #order = new sortedBtree.default<string, undefined>(undefined, (a, b) => (a < b ? -1 : a > b ? 1 : 0));
  /** Keys that have come or gone since `#order` was brought up to date. */
  readonly #unsorted: string[] = [];
  #isSorting = false;

  constructor(readonly prefix: string) {}

  get(key: string): Entry | undefined {
    return this.#entries.get(key);
  }

  set(key: string, entry: Entry | undefined): void {
    if (entry) this.#entries.set(key, entry);
    else this.#entries.delete(key);
    if (this.#unsorted.push(key) < UNSORTED || this.#isSorting) return;
    this.#isSorting = true;
    setImmediate(() => void inSlices(this.#sorting()));
  }

  *scan(prefix: string, { after = "", limit = Infinity }: ScanOptions): Generator<[string, Entry]> {
    for (let left = limit, last = after; left > 0;) {
      const keys = this.#keys(prefix, last, Math.min(left, PAGE));
      for (const key of keys) {
        const entry = this.#entries.get((last = key));
        if (entry) yield [key, entry];
      }
      left = keys.length < PAGE ? 0 : left - PAGE;
    }
  }

  count(prefix: string): number {
    return prefix === this.prefix ? this.#entries.size : this.#keys(prefix, "", Infinity).length;
  }

  #keys(prefix: string, after: string, most: number): string[] {
    while (this.#sortOne());
    const keys: string[] = [];
    this.#order.forRange(after > prefix ? after : prefix, `${prefix}\uffff`, true, (key) =>
      key !== after && keys.push(key) === most ? { break: true } : undefined,
    );
    return keys;
  }

  *#sorting(): Interruptible<void> {
    while (this.#sortOne()) yield;
    this.#isSorting = false;
  }

  #sortOne(): boolean {
    const key = this.#unsorted.pop();
    if (key === undefined) return false;
    if (this.#entries.has(key)) this.#order.set(key, undefined);
    else this.#order.delete(key);
    return true;
  }
}
