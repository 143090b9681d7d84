import { setTimeout as sleep } from "node:timers/promises";
import { ABSENT, StoreError } from "./contract.js";
import type { Change, Changes, Conditions, Entry, ScanOptions, Store } from "./contract.js";
import { causeOf, tryDisk } from "./disk.js";
import { KeyBounds } from "./key-bounds.js";
import { Batch, NOTHING, REVISION_KEY, Stored, encode, withoutBatch } from "./lmdb-batch.js";
import type { Commit, Encoded, Write } from "./lmdb-batch.js";
import { LmdbCache } from "./lmdb-cache.js";
import { LmdbFile, type Row } from "./lmdb-file.js";
import { FileReplaced } from "./lmdb-identity.js";
import { LARGE, LargeCommits } from "./lmdb-large.js";
import { Staged, UNDO_PREFIX, visible } from "./lmdb-staged.js";

const MAX_KEY_BYTES = 1978;
const ABOVE_ALL = "\u{10ffff}";
/** After a batch this large, more are surely coming, and waiting for them costs less than another sync. */
const BUSY_BATCH = 8;
const GATHER_MS = 4;
const STALL_S = 10;
const PROBE_MS = 500;
/** lmdb prints each failure, so the pause between tries grows to this. */
const MAX_RETRY_MS = 30_000;

interface Queued extends Commit {
  resolve(committed: boolean): void;
  reject(error: Error): void;
}

const fits = (key: string): boolean => key.length < MAX_KEY_BYTES / 4 || Buffer.byteLength(key) < MAX_KEY_BYTES - 8;

const rangeOf = (prefix: string): { start: string; end: string } => ({ start: prefix, end: prefix + ABOVE_ALL });

function encodeFitting(key: string, value: unknown, conditions: Conditions): Encoded {
  // Checked here because inside the batch it would fail everybody else's commits too.
  if (!fits(key)) throw new RangeError("a key is too long");
  return encode(key, value, conditions.get(key));
}

/** The store on LMDB. Commits that arrive while one batch is being synced share the next transaction and its sync. */
export class LmdbStore implements Store {
  readonly shared = false;
  readonly #file: LmdbFile;
  readonly #probePath: string;
  #cache = new LmdbCache();
  readonly #bounds = new KeyBounds((from, below) => this.#file.lastKey(from, below));
  readonly #listeners: ((change: Change) => void)[] = [];
  readonly #faultListeners: (() => void)[] = [];
  readonly #closing = new AbortController();
  #queue: Queued[] = [];
  readonly #large: LargeCommits;
  #revision: number;
  #writing: Promise<void> | undefined;
  #fault: string | undefined;
  /** The batch that is being written, or that failed and has yet to be undone. The file may hold it, but no read shows it. */
  #unconfirmed: ReadonlyMap<string, Write> | undefined;

  constructor(path: string) {
    this.#file = new LmdbFile(path);
    this.#probePath = `${path}-probe`;
    const staged = Staged.from(this.#file.rows({ ...rangeOf(UNDO_PREFIX), versions: true }));
    // Undoing a batch puts REVISION_KEY back too. A commit that was given the staged revision again would be hidden.
    this.#revision = Math.max(this.#file.get(REVISION_KEY)?.version ?? ABSENT, staged?.revision ?? ABSENT);
    const writer = {
      load: (key: string) => this.#load(key),
      encode: encodeFitting,
      enqueue: (commit: Commit) =>
        new Promise<boolean>((resolve, reject) => this.#enqueue({ ...commit, resolve, reject })),
      nextRevision: () => ++this.#revision,
    };
    this.#large = new LargeCommits(writer, staged);
  }

  get fault(): string | undefined {
    return this.#fault;
  }

  get(key: string): Entry | undefined {
    const stored = this.#load(key);
    return stored === NOTHING ? undefined : { value: stored.value, revision: stored.revision };
  }

  *scan(prefix: string, { after, limit = Infinity }: ScanOptions = {}): Iterable<[string, Entry]> {
    if (limit === 0 || this.#bounds.isPast(prefix)) return;
    for (const { key, value, version } of this.#rows(prefix, after)) {
      yield [key, { value: JSON.parse(value), revision: version ?? ABSENT }];
      if (--limit === 0) return;
    }
  }

  count(prefix: string): number {
    if (!this.#large.staged && !this.#unconfirmedInFile()) return this.#file.count(rangeOf(prefix));
    return Array.from(this.#rows(prefix), () => 0).length;
  }

  *snapshot(): Iterable<[string, string]> {
    for (const { key, value } of this.#rows("")) if (key !== REVISION_KEY) yield [key, value];
  }

  sync(): Promise<void> {
    return Promise.resolve();
  }

  commit(conditions: Conditions, changes: Changes): Promise<boolean> {
    return new Promise((resolve, reject) => {
      if (this.#closing.signal.aborted) throw new StoreError("the store is closed");
      if (conditions.size + changes.size > LARGE) return resolve(this.#large.commit(conditions, changes));
      const encoded: Encoded[] = [];
      changes.forEach((value, key) => encoded.push(encodeFitting(key, value, conditions)));
      this.#enqueue({ conditions, changes: encoded, large: undefined, resolve, reject });
    });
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
    await this.#large.drain();
    await this.#writing;
    await this.#file.close();
  }

  /** The rows as readers see them. Take the first step at once, so that all of this is read at one moment. */
  #rows(prefix: string, after?: string): Iterable<Row> {
    const resumes = after !== undefined && after >= prefix;
    const range = { start: resumes ? after : prefix, exclusiveStart: resumes, end: prefix + ABOVE_ALL, versions: true };
    const unconfirmed = this.#unconfirmedInFile();
    const { staged } = this.#large;
    let rows = this.#file.rows(range);
    if (unconfirmed)
      rows = withoutBatch(rows, unconfirmed, (key) => key.startsWith(prefix) && (!resumes || key > after));
    return staged ? visible(rows, staged) : rows;
  }

  /** lmdb's thread commits a moment before this one hears of it, and a write that failed may have reached the file. */
  #unconfirmedInFile(): ReadonlyMap<string, Write> | undefined {
    const revision = this.#unconfirmed?.get(REVISION_KEY)?.stored.revision;
    return revision !== undefined && this.#file.get(REVISION_KEY)?.version === revision ? this.#unconfirmed : undefined;
  }

  #load(key: string): Stored {
    if (this.#bounds.isPast(key)) return NOTHING;
    let stored = this.#cache.get(key) ?? this.#unconfirmed?.get(key)?.before;
    if (stored) return stored;
    const entry = fits(key) ? this.#file.get(key) : undefined;
    stored = entry
      ? (this.#large.staged?.override(key, entry.version) ?? new Stored(entry.value, entry.version ?? ABSENT))
      : NOTHING;
    this.#cache.found(key, stored);
    return stored;
  }

  async #drain(): Promise<void> {
    // The commits of this turn of the event loop go together.
    await Promise.resolve();
    while (this.#queue.length > 0) {
      const batch = this.#queue.splice(0);
      await this.#writeBatch(batch);
      if (batch.length >= BUSY_BATCH) await sleep(GATHER_MS);
    }
    this.#writing = undefined;
  }

  async #writeBatch(batch: readonly Queued[]): Promise<void> {
    let checked: Batch<Queued>;
    try {
      checked = new Batch(
        batch,
        (key) => this.#load(key),
        () => ++this.#revision,
      );
    } catch (error) {
      for (const commit of batch)
        commit.reject(new StoreError(`can't write to the store: ${(error as Error).message}`));
      return;
    }
    const { passed, failed, writes } = checked;
    const stall = setTimeout(() => this.#fail(`its disk hasn't answered for ${STALL_S} s`), STALL_S * 1000);
    this.#unconfirmed = writes;
    try {
      if (writes.size > 0) await this.#file.write(writes);
    } catch (error) {
      await this.#recover(error, batch, writes, stall);
      return;
    }
    clearTimeout(stall);
    this.#unconfirmed = undefined;
    writes.forEach((_write, key) => this.#bounds.extend(key));
    for (const commit of passed) this.#reveal(commit);
    const head = writes.get(REVISION_KEY);
    if (head) this.#cache.written(REVISION_KEY, head.stored);
    this.#setFault(undefined);
    for (const { changes, large } of passed) {
      if (large?.revealed) this.#announce(large.revealed);
      this.#announce(changes);
    }
    for (const commit of passed) commit.resolve(true);
    for (const commit of failed) commit.resolve(false);
  }

  /** Lets readers see a commit that is durable. */
  #reveal({ changes, large }: Commit): void {
    for (const { key, stored } of changes) this.#cache.written(key, stored);
    if (!large) this.#large.note(changes);
    if (!large?.revealed?.length) return;
    this.#large.staged = undefined;
    this.#cache = new LmdbCache();
  }

  #announce(changes: readonly Change[]): void {
    for (const { key, value, existed } of changes)
      for (const listener of this.#listeners) listener({ key, value, existed });
  }

  /** Rejects the batch, and every later commit until the disk has room and the batch has been undone. */
  async #recover(
    error: unknown,
    batch: readonly Queued[],
    writes: ReadonlyMap<string, Write>,
    stall: NodeJS.Timeout,
  ): Promise<void> {
    const failureOf = (work: Promise<void>): Promise<unknown> => work.catch((failure: unknown) => failure);
    const pause = (ms: number): Promise<boolean> =>
      sleep(ms, true, { signal: this.#closing.signal }).catch(() => false);
    const undo = new Map(Array.from(writes, ([key, { before = NOTHING }]) => [key, { stored: before }]));
    // LMDB reports a write that only partly fits as an I/O error.
    const fault = this.#fail(
      error instanceof FileReplaced ? error.message : causeOf((await failureOf(tryDisk(this.#probePath))) ?? error),
    );
    clearTimeout(stall);
    for (const commit of batch) commit.reject(fault);

    for (let wait = PROBE_MS; await pause(wait);) {
      if (await failureOf(tryDisk(this.#probePath))) continue;
      if (!(await failureOf(this.#file.write(undo)))) {
        this.#unconfirmed = undefined;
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
