import { open, type RootDatabase } from "lmdb";
import { ABSENT, StoreError } from "./contract.js";
import type { Change, Changes, Conditions, Entry, ScanOptions, Store } from "./contract.js";

const REVISION_KEY = "!revision";
const MAX_KEY_BYTES = 1978;
const ABOVE_ALL = "\u{10ffff}";

interface Queued {
  readonly conditions: Conditions;
  readonly changes: Changes;
  resolve(committed: boolean): void;
  reject(error: Error): void;
}

const fits = (key: string): boolean => Buffer.byteLength(key) < MAX_KEY_BYTES - 8;

/** The store on LMDB. Commits that arrive while one batch is being synced share the next transaction and its sync. */
export class LmdbStore implements Store {
  readonly #db: RootDatabase<unknown, string>;
  readonly #listeners: ((change: Change) => void)[] = [];
  #queue: Queued[] = [];
  #writing: Promise<void> | undefined;
  #closed = false;

  constructor(path: string) {
    this.#db = open<unknown, string>({
      path,
      noSubdir: true,
      encoding: "json",
      useVersions: true,
      // With overlappingSync a commit resolves, and is seen, before it is on disk.
      overlappingSync: false,
      // With eventTurnBatching a full disk rejects a promise that nobody holds, which ends the process.
      eventTurnBatching: false,
    });
  }

  get(key: string): Entry | undefined {
    const entry = fits(key) ? this.#db.getEntry(key) : undefined;
    return entry && { value: entry.value, revision: entry.version ?? ABSENT };
  }

  *scan(prefix: string, { after, limit }: ScanOptions = {}): Iterable<[string, Entry]> {
    const resumes = after !== undefined && after >= prefix;
    const range = { start: resumes ? after : prefix, exclusiveStart: resumes, end: prefix + ABOVE_ALL };
    for (const { key, value, version } of this.#db.getRange({ ...range, limit, versions: true })) {
      yield [key, { value, revision: version ?? ABSENT }];
    }
  }

  count(prefix: string): number {
    return this.#db.getKeysCount({ start: prefix, end: prefix + ABOVE_ALL });
  }

  commit(conditions: Conditions, changes: Changes): Promise<boolean> {
    if (this.#closed) return Promise.reject(new StoreError("the store is closed"));
    // Checked here because inside the batch it would fail everybody else's commits too.
    for (const key of changes.keys()) if (!fits(key)) return Promise.reject(new RangeError("a key is too long"));
    return new Promise((resolve, reject) => {
      this.#queue.push({ conditions, changes, resolve, reject });
      this.#writing ??= this.#drain();
    });
  }

  watch(listener: (change: Change) => void): void {
    this.#listeners.push(listener);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#writing;
    await this.#db.close();
  }

  async #drain(): Promise<void> {
    while (this.#queue.length > 0) await this.#writeBatch();
    this.#writing = undefined;
  }

  async #writeBatch(): Promise<void> {
    let batch: Queued[] | undefined;
    let outcomes: (Change[] | undefined)[];
    try {
      // Only a child transaction is rolled back when its callback throws.
      outcomes = await this.#db.childTransaction(() => {
        batch = this.#queue.splice(0);
        let revision = this.get(REVISION_KEY)?.revision ?? ABSENT;
        const results = batch.map(({ conditions, changes }) =>
          this.#holds(conditions) ? this.#write(changes, ++revision) : undefined,
        );
        if (results.some(Boolean)) this.#db.putSync(REVISION_KEY, true, revision);
        return results;
      });
    } catch (error) {
      const failure = new StoreError(`can't write to the store: ${await causeOf(error)}`);
      for (const commit of batch ?? this.#queue.splice(0)) commit.reject(failure);
      return;
    }
    batch?.forEach((commit, index) => {
      for (const change of outcomes[index] ?? []) for (const listener of this.#listeners) listener(change);
      commit.resolve(outcomes[index] !== undefined);
    });
  }

  #holds(conditions: Conditions): boolean {
    for (const [key, revision] of conditions) if ((this.get(key)?.revision ?? ABSENT) !== revision) return false;
    return true;
  }

  #write(changes: Changes, revision: number): Change[] {
    return Array.from(changes, ([key, value]) => {
      const existed = this.#db.doesExist(key);
      if (value === undefined) this.#db.removeSync(key);
      else this.#db.putSync(key, value, revision);
      return { key, value, existed };
    });
  }
}

/** lmdb puts the real cause of a failed commit in a second promise, which ends the process unless it is handled. */
async function causeOf(error: unknown): Promise<string> {
  const { commitError } = error as { commitError?: Promise<never> };
  const cause = commitError ? await commitError.catch((inner: unknown) => inner) : error;
  return cause instanceof Error ? cause.message : String(cause);
}
