import { appendFileSync, closeSync, fsyncSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { open, type RangeOptions, type RootDatabase } from "lmdb";
import { StoreError } from "./contract.js";
import { findDamage } from "./lmdb-damage.js";
import { FileReplaced, FileIdentity } from "./lmdb-identity.js";

/** Only address space. lmdb doubles a map that is full, but keeps the old ones and doesn't check that it got the new. */
const MAP_BYTES = 2 ** 30;
const LOCK_BYTES = 4096;
const CAUSE_WAIT_MS = 100;

export interface Row {
  readonly key: string;
  readonly value: string;
  readonly version?: number;
}

/** The new contents of keys. A `json` of undefined deletes the key. */
type Writes = ReadonlyMap<
  string,
  { readonly stored: { readonly json: string | undefined; readonly revision: number } }
>;

const isEmpty = (path: string): boolean => !statSync(path, { throwIfNoEntry: false })?.size;

const openEnvironment = (path: string): RootDatabase<string, string> =>
  open<string, string>({
    path,
    noSubdir: true,
    encoding: "string",
    useVersions: true,
    mapSize: MAP_BYTES,
    // With overlappingSync a commit resolves, and is seen, before it is on disk.
    overlappingSync: false,
    // With eventTurnBatching a full disk rejects a promise that nobody holds, which ends the process.
    eventTurnBatching: false,
  });

/** One LMDB file, through the `lmdb` package. All that depends on that package's ways is here. */
export class LmdbFile {
  readonly #path: string;
  /** A function that closes each open cursor. A cursor that outlived its environment would point into freed memory. */
  readonly #cursorClosers = new Set<() => void>();
  #open: RootDatabase<string, string> | undefined;
  #identity: FileIdentity | undefined;
  #hasFailed = false;

  constructor(path: string) {
    this.#path = path;
    const isNew = isEmpty(path);
    const damage = isNew ? undefined : findDamage(path);
    if (damage)
      throw new StoreError(
        `${path} is damaged: ${damage}. Bring in a backup with \`bootsmith restore --force\`, which keeps this file`,
      );
    // LMDB would map a sparse file, and on a full disk die of SIGBUS when it first wrote there.
    if (isEmpty(`${path}-lock`)) appendFileSync(`${path}-lock`, Buffer.alloc(LOCK_BYTES), { mode: 0o600 });
    this.#open = openEnvironment(path);
    this.#identity = new FileIdentity(path, (this.#open.getStats() as { pageSize: number }).pageSize);
    if (!isNew) return;
    // LMDB syncs the file, but not the folder's entry for it.
    const folder = openSync(dirname(path), "r");
    fsyncSync(folder);
    closeSync(folder);
  }

  get #db(): RootDatabase<string, string> {
    if (!this.#open) throw new StoreError("the store can't be read just now");
    return this.#open;
  }

  get(key: string): Omit<Row, "key"> | undefined {
    return this.#db.getEntry(key);
  }

  lastKey(from: string, below: string): string | undefined {
    const [last] = this.rows({ start: below, exclusiveStart: true, end: from, inclusiveEnd: true, reverse: true });
    return last?.key;
  }

  count(range: RangeOptions): number {
    return this.#db.getKeysCount(range);
  }

  /** The rows as they were when the iteration began: an open cursor keeps its read transaction from being renewed. */
  *rows(range: RangeOptions): Generator<Row> {
    const rows = this.#db.getRange(range)[Symbol.iterator]();
    const end = (): void => void rows.return?.();
    this.#cursorClosers.add(end);
    try {
      let row = rows.next();
      // lmdb takes a cursor's failure to start for an empty range, but throws if it fails to get a key.
      if (row.done) this.#db.get("!");
      for (; !row.done; row = rows.next()) {
        yield row.value;
        if (!this.#cursorClosers.has(end)) throw new StoreError("the store was closed while it was being read");
      }
      this.#cursorClosers.delete(end);
    } finally {
      if (this.#cursorClosers.delete(end)) end();
    }
  }

  /** Writes in one transaction, on lmdb's own thread. Rejects unless the next start would find the writes. */
  async write(writes: Writes): Promise<void> {
    const identity = this.#identity;
    if (!identity?.isIntact) throw new FileReplaced();
    await this.#write(writes).finally(() => identity.noteWrite());
    if (!identity.isInPlace) throw new FileReplaced();
  }

  async #write(writes: Writes): Promise<void> {
    // lmdb keeps a list of free pages from one transaction to the next, which isn't trusted after a failure.
    if (this.#hasFailed) await this.#reopen();
    const db = this.#db;
    try {
      await db.batch(() => {
        writes.forEach(({ stored: { json, revision } }, key) => {
          void (json === undefined ? db.remove(key) : db.put(key, json, revision));
        });
      });
      this.#hasFailed = false;
    } catch (error) {
      this.#hasFailed = true;
      // The cause is in a second promise, which ends the process unless it is handled. For EPERM it never settles.
      const { commitError } = error as { commitError?: Promise<never> };
      const cause = await Promise.race([commitError?.catch((inner: unknown) => inner), sleep(CAUSE_WAIT_MS)]);
      // Reopen only if reads fail, since a disk that has turned read-only can't be opened again.
      if (!this.#canRead()) await this.#reopen().catch(() => undefined);
      throw cause ?? error;
    }
  }

  /** Once LMDB has failed to write a meta page, every read fails and lmdb never settles another write. */
  #canRead(): boolean {
    try {
      this.#db.resetReadTxn();
      this.#db.get("!");
      return true;
    } catch {
      return false;
    }
  }

  async #reopen(): Promise<void> {
    if (!this.#identity?.isInPlace) throw new FileReplaced();
    await this.#closeEnvironment();
    this.#open = openEnvironment(this.#path);
  }

  async close(): Promise<void> {
    await this.#closeEnvironment();
    this.#identity?.close();
    this.#identity = undefined;
  }

  async #closeEnvironment(): Promise<void> {
    for (const end of this.#cursorClosers) end();
    this.#cursorClosers.clear();
    const db = this.#open;
    this.#open = undefined;
    await db?.close();
  }
}
