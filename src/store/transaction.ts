import { ABSENT, type Entry, type ScanOptions, type Store } from "./contract.js";
import { indexKey, Reader, recordKey, type Identified, type Table } from "./table.js";

const NOTHING: Entry = { value: undefined, revision: ABSENT };
const DONE = Promise.resolve(true);

/** A key's value as it was read, or as the transaction has written it since, and the revision that was read. */
interface Seen {
  value: unknown;
  readonly revision: number;
}

/**
 * Notes what it reads and gathers what it writes, for one conditional commit. `get` and `find` see its own writes.
 * `list` does not, and doesn't guard against records that others add: read a record that those writers also change.
 */
export class Transaction extends Reader {
  readonly #store: Store;
  readonly #read = new Map<string, number>();
  readonly #seen = new Map<string, Seen>();
  readonly #changes = new Map<string, unknown>();
  readonly #effects: (() => void)[] = [];
  #duplicate: string | undefined;

  constructor(store: Store) {
    super();
    this.#store = store;
  }

  protected entry(key: string): Entry | undefined {
    const entry = this.#see(key);
    return entry.value === undefined ? undefined : entry;
  }

  #see(key: string): Seen {
    let entry = this.#seen.get(key);
    if (!entry) {
      const { value, revision } = this.#store.get(key) ?? NOTHING;
      this.#read.set(key, revision);
      this.#seen.set(key, (entry = { value, revision }));
    }
    return entry;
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

  get writes(): boolean {
    return this.#changes.size > 0;
  }

  /** Whether this transaction writes a key that the other has read. */
  conflictsWith(other: Transaction): boolean {
    for (const key of this.#changes.keys()) if (other.#read.has(key)) return true;
    return false;
  }

  /** False if something that it read has changed since. */
  isCurrent(): Promise<boolean> {
    return this.#store.commit(this.#read, new Map());
  }

  /** Runs once, after the commit, and not at all for an attempt that lost a race. */
  afterCommit(effect: () => void): void {
    this.#effects.push(effect);
  }

  /** False if something that it read has changed since. If it is true, call `runEffects`. */
  commit(): Promise<boolean> {
    if (this.#duplicate === undefined) return this.writes ? this.#store.commit(this.#read, this.#changes) : DONE;
    // Reads on both sides of an await may disagree, and then it is only a race.
    const duplicate = new Error(`${this.#duplicate} belongs to another record`);
    return this.isCurrent().then((isCurrent) => isCurrent && Promise.reject(duplicate));
  }

  runEffects(): void {
    for (const effect of this.#effects) effect();
  }

  #replace<T extends Identified, I extends string>(table: Table<T, I>, id: string, record: T | undefined): void {
    const key = recordKey(table, id);
    const previous = this.entry(key)?.value as T | undefined;
    if (previous === record) return;
    for (const index in table.indexes) {
      const before = previous ? table.indexes[index](previous) : [];
      const after = record ? table.indexes[index](record) : [];
      for (const value of before) if (!after.includes(value)) this.#set(indexKey(table, index, value), undefined);
      for (const value of after) if (!before.includes(value)) this.#claim(indexKey(table, index, value), id);
    }
    this.#set(key, record);
  }

  #claim(key: string, id: string): void {
    if ((this.entry(key)?.value ?? id) !== id) this.#duplicate = key;
    this.#set(key, id);
  }

  #set(key: string, value: unknown): void {
    const entry = this.#see(key);
    entry.value = value;
    // A key that this transaction added and then deleted needs no write.
    if (value === undefined && entry.revision === ABSENT) this.#changes.delete(key);
    else this.#changes.set(key, value);
  }
}
