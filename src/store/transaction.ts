import { ABSENT, type Entry, type ScanOptions, type Store } from "./contract.js";
import { indexKey, Reader, recordKey, type Identified, type Table } from "./table.js";

/**
 * Notes what it reads and gathers what it writes, for one conditional commit. `get` and `find` see its own writes.
 * `list` does not, and doesn't guard against records that others add: read a record that those writers also change.
 */
export class Transaction extends Reader {
  readonly #store: Store;
  readonly #read = new Map<string, Entry | undefined>();
  readonly #changes = new Map<string, unknown>();
  readonly #effects: (() => void)[] = [];
  #duplicate: string | undefined;

  constructor(store: Store) {
    super();
    this.#store = store;
  }

  protected entry(key: string): Entry | undefined {
    if (!this.#read.has(key)) this.#read.set(key, this.#store.get(key));
    const stored = this.#read.get(key);
    if (!this.#changes.has(key)) return stored;
    const value = this.#changes.get(key);
    return value === undefined ? undefined : { value, revision: stored?.revision ?? ABSENT };
  }

  protected entries(prefix: string, options: ScanOptions): Iterable<[string, Entry]> {
    return this.#store.scan(prefix, options);
  }

  put<T extends Identified, I extends string>(table: Table<T, I>, record: T): T {
    this.#replace(table, record.id, record);
    return record;
  }

  delete<T extends Identified, I extends string>(table: Table<T, I>, id: string): void {
    this.#replace(table, id, undefined);
  }

  /** Runs once, after the commit, and not at all for an attempt that lost a race. */
  afterCommit(effect: () => void): void {
    this.#effects.push(effect);
  }

  /** False if something that it read has changed since. */
  async commit(): Promise<boolean> {
    const conditions = new Map<string, number>();
    for (const [key, entry] of this.#read) conditions.set(key, entry?.revision ?? ABSENT);
    if (this.#duplicate !== undefined) {
      // Reads on both sides of an await may disagree, and then it is only a race.
      if (!(await this.#store.commit(conditions, new Map()))) return false;
      throw new Error(`${this.#duplicate} belongs to another record`);
    }
    if (this.#changes.size > 0 && !(await this.#store.commit(conditions, this.#changes))) return false;
    for (const effect of this.#effects) effect();
    return true;
  }

  #replace<T extends Identified, I extends string>(table: Table<T, I>, id: string, record: T | undefined): void {
    const previous = this.get(table, id);
    if (previous === record) return;
    for (const index in table.indexes) {
      const before = previous ? table.indexes[index](previous) : [];
      const after = record ? table.indexes[index](record) : [];
      for (const value of before)
        if (!after.includes(value)) this.#changes.set(indexKey(table, index, value), undefined);
      for (const value of after) if (!before.includes(value)) this.#claim(indexKey(table, index, value), id);
    }
    this.#changes.set(recordKey(table, id), record);
  }

  #claim(key: string, id: string): void {
    if ((this.entry(key)?.value ?? id) !== id) this.#duplicate = key;
    this.#changes.set(key, id);
  }
}
