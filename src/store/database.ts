import { setTimeout as sleep } from "node:timers/promises";
import { decodeTime, monotonicFactory } from "ulid";
import { atOnce, inSlices, type Interruptible } from "../net/slices.js";
import { ByTable } from "./by-table.js";
import { ABSENT, StoreError, type Entry, type ScanOptions, type Store } from "./contract.js";
import { KeyedQueue } from "./keyed-queue.js";
import { indexKey, Reader, recordKey, type Identified, type Table } from "./table.js";
import { Transaction } from "./transaction.js";

export const FORMAT_KEY = "!format";
/** The format of a store that is being filled. */
export const UNFINISHED = "restoring";
const MAX_ATTEMPTS = 200;
const MAX_PAUSE_MS = 250;

// Ids aren't secrets, and the default source asks the system for each digit.
const ulid = monotonicFactory(Math.random);

/** Ids rise with time, so new records land at the end of the tree. */
export function newId(): string {
  return ulid().toLowerCase();
}

export const isEmptyStore = (store: Store): boolean => store.get(FORMAT_KEY) === undefined;

type Listener = (rest: string, value: unknown, existed: boolean) => void;
type CommitResult = "done" | "conflict" | "failed";
type CommitListener = (result: CommitResult, ms: number) => void;

/** Tables, indexes and retried transactions on any store. */
export class Database extends Reader {
  readonly #store: Store;
  readonly #listeners = new ByTable<Listener[]>();
  #commitListener: CommitListener = () => undefined;
  readonly #longQueue = new KeyedQueue();
  #long: { readonly tx: Transaction; readonly ended: Promise<unknown> } | undefined;

  private constructor(store: Store) {
    super();
    this.#store = store;
    store.watch(({ key, value, existed }) => {
      const listeners = this.#listeners.get(key);
      if (!listeners) return;
      const rest = key.slice(key.indexOf("/") + 1);
      for (const listener of listeners) listener(rest, value, existed);
    });
  }

  /** Marks a new store with `format`, and refuses one that has another. */
  static async open(store: Store, format: number): Promise<Database> {
    try {
      if (isEmptyStore(store) && store.count("") > 0) throw new StoreError("it holds keys that aren't Bootsmith's");
      if (isEmptyStore(store)) await store.commit(new Map([[FORMAT_KEY, ABSENT]]), new Map([[FORMAT_KEY, format]]));
      const found = store.get(FORMAT_KEY)?.value;
      if (found === format) return new Database(store);
      if (found === UNFINISHED)
        throw new StoreError("a restore into it hasn't finished: wait for that, or run it again");
      throw new StoreError(
        `its data has format ${String(found)}, and this Bootsmith reads format ${format}: use the Bootsmith that wrote it, or a newer one`,
      );
    } catch (error) {
      await store.close();
      throw error;
    }
  }

  protected entry(key: string): Entry | undefined {
    return this.#store.get(key);
  }

  protected entries(prefix: string, options: ScanOptions): Iterable<[string, Entry]> {
    return this.#store.scan(prefix, options);
  }

  get fault(): string | undefined {
    return this.#store.fault;
  }

  get shared(): boolean {
    return this.#store.shared;
  }

  sync(): Promise<void> {
    return this.#store.sync();
  }

  watchFault(listener: () => void): void {
    this.#store.watchFault(listener);
  }

  count(table: { name: string }): number {
    return this.#store.count(recordKey(table, ""));
  }

  /** How many values an index has, or how many of them start with `group` and a slash. No record is read. */
  countIndex<T extends Identified, I extends string>(table: Table<T, I>, index: NoInfer<I>, group?: string): number {
    return this.#store.count(indexKey(table, index, group === undefined ? "" : `${group}/`));
  }

  /** Makes new ids sort after all that these tables hold, though the system's clock may have been set back since. */
  continueIds(tables: readonly { name: string }[]): void {
    for (const table of tables) {
      const prefix = recordKey(table, "");
      let last: string | undefined;
      for (const [key] of this.entries(prefix, { after: prefix + newId() })) last = key;
      if (last) ulid(decodeTime(last.slice(prefix.length).toUpperCase()) + 1);
    }
  }

  snapshot(): Iterable<[key: string, json: string]> {
    return this.#store.snapshot();
  }

  /** Runs `work` until its writes are durable with its reads still true. It may run several times; a throw undoes it. */
  async transact<R>(work: (tx: Transaction) => R | Promise<R>): Promise<R> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const tx = new Transaction(this.#store);
      const working = work(tx);
      const result = working instanceof Promise ? await working : working;
      if (await this.#commit(tx)) return result;
      // Transactions that retry at once share a batch again, in which all but one conflict again.
      if (attempt > 0) await sleep(Math.random() * Math.min(2 ** attempt, MAX_PAUSE_MS));
    }
    throw new StoreError(`the same records were changed by others ${MAX_ATTEMPTS} times in a row; try again`);
  }

  /**
   * Like `transact`, for long work that yields to packets. On a busy site it would always conflict, so a commit that
   * changes what it has read waits until it ends. Other daemons' commits can't be made to wait, so after two conflicts
   * the work runs without yielding.
   */
  transactInSlices<R>(work: (tx: Transaction) => Interruptible<R>): Promise<R> {
    const attempt = async (tx: Transaction): Promise<{ result: R } | undefined> => {
      const result = await inSlices(work(tx)).then(
        (value) => ({ result: value }),
        // Reads on both sides of a commit that was already in flight may disagree.
        async (error: unknown) =>
          (await tx.isCurrent().catch(() => true)) ? Promise.reject(error as Error) : undefined,
      );
      return result && (await this.#commit(tx)) ? result : undefined;
    };
    // The long transaction ahead of this one may be waiting for a disk that hangs.
    if (this.fault !== undefined && this.#long) return Promise.reject(new StoreError(this.fault));
    return this.#longQueue.take("", async () => {
      for (let tries = 0; tries < 2; tries++) {
        const tx = new Transaction(this.#store);
        const ending = attempt(tx).finally(() => (this.#long = undefined));
        this.#long = { tx, ended: ending.catch(() => undefined) };
        const done = await ending;
        if (done) return done.result;
      }
      return this.transact((tx) => atOnce(work(tx)));
    });
  }

  /**
   * Like `transact`, but returns the first attempt's result at once. It is for a DHCP offer, which promises nothing.
   */
  draft<R>(work: (tx: Transaction) => R): { result: R; saved: Promise<R> } {
    const tx = new Transaction(this.#store);
    const result = work(tx);
    return { result, saved: this.#commit(tx).then((done) => (done ? result : this.transact(work))) };
  }

  #commit(tx: Transaction): Promise<boolean> {
    const long = this.#long;
    if (long && long.tx !== tx && this.fault === undefined && tx.conflictsWith(long.tx))
      return long.ended.then(() => this.#commit(tx));
    const start = performance.now();
    const tell = (result: CommitResult): void => {
      if (tx.writes) this.#commitListener(result, performance.now() - start);
    };
    return tx.commit().then(
      (done) => {
        tell(done ? "done" : "conflict");
        if (done) tx.runEffects();
        return done;
      },
      (error: unknown) => {
        tell("failed");
        throw error;
      },
    );
  }

  watchCommits(listener: CommitListener): void {
    this.#commitListener = listener;
  }

  /** What `work` would return. Nothing is written. */
  preview<R>(work: (tx: Transaction) => R): R {
    return work(new Transaction(this.#store));
  }

  watch<T extends Identified>(
    table: Table<T>,
    listener: (id: string, record: T | undefined, existed: boolean) => void,
  ): void {
    this.#listen(recordKey(table, ""), listener as Listener);
  }

  /** Hears of each value that enters or leaves an index. */
  watchIndex<T extends Identified, I extends string>(
    table: Table<T, I>,
    index: NoInfer<I>,
    listener: (value: string, entered: boolean) => void,
  ): void {
    this.#listen(indexKey(table, index, ""), (value, id) => listener(value, id !== undefined));
  }

  #listen(prefix: string, listener: Listener): void {
    (this.#listeners.get(prefix) ?? this.#listeners.add(prefix, [])).push(listener);
  }

  close(): Promise<void> {
    return this.#store.close();
  }
}
