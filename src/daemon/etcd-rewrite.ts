// What a restore and an upgrade share: rewriting a store that is too large for one of etcd's transactions.
import { createWriteStream, rmSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip } from "node:zlib";
import { backupText } from "../backup/backup-file.js";
import { GONE_MS } from "../cluster/leader-election.js";
import { daemons } from "../fleet/records/index.js";
import { ABSENT, StoreError, type Changes, type Store } from "../store/contract.js";
import { FORMAT_KEY } from "../store/database.js";
import { recordKey } from "../store/table.js";
import { replaceFile } from "./replace-file.js";
import { version } from "./version.js";

// Within what etcd allows by default.
const WRITES_PER_COMMIT = 120;
const BYTES_PER_COMMIT = 2 ** 19;
const COMMITS_AT_ONCE = 8;

/** Keys and their JSON, to be written in the same commit. `undefined` deletes the key. */
export type Writes = readonly (readonly [key: string, json: string | undefined])[];

function* inCommits(groups: Iterable<Writes>): Generator<Changes> {
  let changes = new Map<string, unknown>();
  let bytes = 0;
  for (const writes of groups) {
    const size = writes.reduce((sum, [key, json = ""]) => sum + Buffer.byteLength(key + json), 0);
    if (changes.size > 0 && (changes.size + writes.length > WRITES_PER_COMMIT || bytes + size > BYTES_PER_COMMIT)) {
      yield changes;
      [changes, bytes] = [new Map<string, unknown>(), 0];
    }
    for (const [key, json] of writes) changes.set(key, json === undefined ? undefined : JSON.parse(json));
    bytes += size;
  }
  if (changes.size > 0) yield changes;
}

/** Somebody else has written the format's key, and so has taken the store over. */
export class Overtaken extends StoreError {}

/** Writes to a store for as long as nobody else changes its format's key. Daemons stop serving when that changes. */
export class Rewriter {
  readonly #store: Store;
  #revision: number;

  constructor(store: Store) {
    this.#store = store;
    this.#revision = store.get(FORMAT_KEY)?.revision ?? ABSENT;
  }

  async commit(changes: Changes): Promise<void> {
    const done = await this.#store.commit(new Map([[FORMAT_KEY, this.#revision]]), changes);
    const marked = changes.has(FORMAT_KEY) ? this.#store.get(FORMAT_KEY) : undefined;
    if (!done || marked?.value !== changes.get(FORMAT_KEY)) throw new Overtaken("somebody else is writing to it");
    if (marked) this.#revision = marked.revision;
  }

  async writeAll(groups: Iterable<Writes>): Promise<void> {
    const commits = inCommits(groups);
    const lane = async (): Promise<void> => {
      for (const changes of commits) await this.commit(changes);
    };
    await Promise.all(Array.from({ length: COMMITS_AT_ONCE }, lane));
  }
}

/** True if a daemon is running on the store. Telling that from the record of one that was killed takes a few seconds. */
export async function isServed(store: Store): Promise<boolean> {
  const beats = (): string => JSON.stringify([...store.scan(recordKey(daemons, ""))]);
  const before = beats();
  if (before === "[]") return false;
  await sleep(GONE_MS);
  await store.sync();
  return beats() !== before;
}

export async function saveBackup(
  file: string,
  format: number,
  snapshot: Iterable<[key: string, json: string]>,
): Promise<void> {
  const draft = `${file}.part`;
  try {
    const text = backupText({ format, version, time: new Date().toISOString() }, snapshot);
    await pipeline(text, createGzip(), createWriteStream(draft, { mode: 0o600, flush: true }));
    replaceFile(draft, file);
  } finally {
    rmSync(draft, { force: true });
  }
}
