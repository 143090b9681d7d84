import { setTimeout as sleep } from "node:timers/promises";
import { inSlices, mapping } from "../net/slices.js";
import { ABSENT, StoreError } from "./contract.js";
import type { Change, Changes, Conditions, Entry, ScanOptions, Store } from "./contract.js";
import { causeOf, tryDisk } from "./disk.js";
import { Ends } from "./ends.js";
import { Batch, NOTHING, REVISION_KEY, Stored, writeOf, type Commit, type Write } from "./lmdb-batch.js";
import { LmdbCache } from "./lmdb-cache.js";
import { LmdbFile } from "./lmdb-file.js";
import { Displaced } from "./lmdb-identity.js";

const MAX_KEY_BYTES = 1978;
const ABOVE_ALL = "\u{10ffff}";
/** After a batch this large, more are surely coming, and waiting for them costs less than another sync. */
const CROWD = 8;
const GATHER_MS = 4;
/** A commit of more keys than this is encoded and checked between packets. */
const LARGE = 1000;
const STALL_S = 10;
const PROBE_MS = 500;
/** lmdb prints each of its failures, so it is tried less and less often. */
const MAX_RETRY_MS = 30_000;

interface Queued extends Commit {
  resolve(committed: boolean): void;
  reject(error: Error): void;
}

const fits = (key: string): boolean => key.length < MAX_KEY_BYTES / 4 || Buffer.byteLength(key) < MAX_KEY_BYTES - 8;

/** The store on LMDB. Commits that arrive while one batch is being synced share the next transaction and its sync. */
export class LmdbStore implements Store {
  readonly shared = false;
  readonly #file: LmdbFile;
  readonly #probePath: string;
  readonly #cache = new LmdbCache();
  readonly #ends = new Ends((from, below) => this.#file.lastKey(from, below));
  readonly #listeners: ((change: Change) => void)[] = [];
  readonly #faultListeners: (() => void)[] = [];
  readonly #closing = new AbortController();
  #queue: Queued[] = [];
  /** The large commits that are under way, by the keys that others have written meanwhile. */
  readonly #large = new Map<Set<string>, Promise<boolean>>();
  #writing: Promise<void> | undefined;
  #fault: string | undefined;
  /** What the keys of a failed batch held before it. The batch may be in the file all the same, until these are. */
  #undo: ReadonlyMap<string, Pick<Write, "stored">> | undefined;

  constructor(path: string) {
    this.#file = new LmdbFile(path);
    this.#probePath = `${path}-probe`;
  }

  get fault(): string | undefined {
    return this.#fault;
  }

  get(key: string): Entry | undefined {
    const stored = this.#load(key);
    return stored === NOTHING ? undefined : { value: stored.value, revision: stored.revision };
  }

  *scan(prefix: string, { after, limit }: ScanOptions = {}): Iterable<[string, Entry]> {
    if (this.#ends.isPast(prefix)) return;
    const resumes = after !== undefined && after >= prefix;
    const range = { start: resumes ? after : prefix, exclusiveStart: resumes, end: prefix + ABOVE_ALL };
    for (const { key, value, version } of this.#file.rows({ ...range, limit, versions: true })) {
      yield [key, { value: JSON.parse(value), revision: version ?? ABSENT }];
    }
  }

  count(prefix: string): number {
    return this.#file.count({ start: prefix, end: prefix + ABOVE_ALL });
  }

  *snapshot(): Iterable<[string, string]> {
    for (const { key, value } of this.#file.rows({})) if (key !== REVISION_KEY) yield [key, value];
  }

  sync(): Promise<void> {
    return Promise.resolve();
  }

  commit(conditions: Conditions, changes: Changes): Promise<boolean> {
    return new Promise((resolve, reject) => {
      if (this.#closing.signal.aborted) throw new StoreError("the store is closed");
      if (conditions.size + changes.size > LARGE) return resolve(this.#commitLarge(conditions, changes));
      const encoded: Write[] = [];
      changes.forEach((value, key) => encoded.push(this.#encode(key, value, conditions)));
      this.#enqueue({ conditions, changes: encoded, touched: undefined, resolve, reject });
    });
  }

  #commitLarge(conditions: Conditions, changes: Changes): Promise<boolean> {
    const touched = new Set<string>();
    const attempt = async (): Promise<boolean> => {
      await Promise.allSettled(this.#large.values());
      const encoded = await inSlices(mapping(changes, ([key, value]) => this.#encode(key, value, conditions)));
      const held = await inSlices(mapping(conditions, ([key, wanted]) => this.#load(key).revision === wanted));
      if (held.includes(false)) return false;
      return new Promise((resolve, reject) =>
        this.#enqueue({ conditions, changes: encoded, touched, resolve, reject }),
      );
    };
    const outcome = attempt().finally(() => this.#large.delete(touched));
    this.#large.set(touched, outcome);
    return outcome;
  }

  #encode(key: string, value: unknown, conditions: Conditions): Write {
    // Checked here because inside the batch it would fail everybody else's commits too.
    if (!fits(key)) throw new RangeError("a key is too long");
    return writeOf(key, value, conditions.get(key));
  }

  #enqueue(commit: Queued): void {
    if (this.#fault) throw new StoreError(this.#fault);
    this.#queue.push(commit);
    this.#writing ??= this.#drain();
  }

  watch(listener: (change: Change) => void): void {
    this.#listeners.push(listener);
  }

  watchFault(listener: () => void): void {
    this.#faultListeners.push(listener);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled(this.#large.values());
    await this.#writing;
    await this.#file.close();
  }

  #load(key: string): Stored {
    if (this.#ends.isPast(key)) return NOTHING;
    let stored = this.#cache.get(key) ?? this.#undo?.get(key)?.stored;
    if (stored) return stored;
    const entry = fits(key) ? this.#file.get(key) : undefined;
    stored = entry ? new Stored(entry.value, entry.version ?? ABSENT) : NOTHING;
    this.#cache.found(key, stored);
    return stored;
  }

  async #drain(): Promise<void> {
    // The commits of this turn of the event loop go together.
    await Promise.resolve();
    while (this.#queue.length > 0) {
      const batch = this.#queue.splice(0);
      await this.#writeBatch(batch);
      if (batch.length >= CROWD) await sleep(GATHER_MS);
    }
    this.#writing = undefined;
  }

  async #writeBatch(batch: readonly Queued[]): Promise<void> {
    let worked: Batch<Queued>;
    try {
      worked = new Batch(batch, (key) => this.#load(key));
    } catch (error) {
      for (const commit of batch)
        commit.reject(new StoreError(`can't write to the store: ${(error as Error).message}`));
      return;
    }
    const { passed, failed, writes } = worked;
    const stall = setTimeout(() => this.#fail(`its disk hasn't answered for ${STALL_S} s`), STALL_S * 1000);
    try {
      if (writes.size > 0) await this.#file.write(writes);
    } catch (error) {
      await this.#recover(error, batch, writes, stall);
      return;
    }
    clearTimeout(stall);
    writes.forEach(({ stored }, key) => {
      this.#ends.extend(key);
      this.#cache.written(key, stored);
    });
    for (const touched of this.#large.keys())
      for (const commit of passed)
        if (touched !== commit.touched) for (const { key } of commit.changes) touched.add(key);
    this.#setFault(undefined);
    for (const { changes } of passed)
      for (const { key, value, existed } of changes)
        for (const listener of this.#listeners) listener({ key, value, existed });
    for (const commit of passed) commit.resolve(true);
    for (const commit of failed) commit.resolve(false);
  }

  /** Refuses the batch, and every commit until the disk has room and has taken the batch's undoing. */
  async #recover(
    error: unknown,
    batch: readonly Queued[],
    writes: ReadonlyMap<string, Write>,
    stall: NodeJS.Timeout,
  ): Promise<void> {
    const failureOf = (work: Promise<void>): Promise<unknown> => work.catch((failure: unknown) => failure);
    const pause = (ms: number): Promise<boolean> =>
      sleep(ms, true, { signal: this.#closing.signal }).catch(() => false);
    const undo = new Map(Array.from(writes, ([key, { before }]) => [key, { stored: before }]));
    this.#undo = undo;
    // LMDB reports a write that only partly fits as an I/O error.
    const fault = this.#fail(
      error instanceof Displaced ? error.message : causeOf((await failureOf(tryDisk(this.#probePath))) ?? error),
    );
    clearTimeout(stall);
    for (const commit of batch) commit.reject(fault);

    for (let wait = PROBE_MS; await pause(wait);) {
      if (await failureOf(tryDisk(this.#probePath))) continue;
      if (!(await failureOf(this.#file.write(undo)))) {
        this.#undo = undefined;
        this.#setFault(undefined);
        return;
      }
      wait = Math.min(2 * wait, MAX_RETRY_MS);
    }
  }

  #fail(cause: string): StoreError {
    this.#setFault(`the store can't be written: ${cause}`);
    const error = new StoreError(this.#fault);
    for (const commit of this.#queue.splice(0)) commit.reject(error);
    return error;
  }

  #setFault(fault: string | undefined): void {
    if (fault === this.#fault) return;
    this.#fault = fault;
    for (const listener of this.#faultListeners) listener();
  }
}
