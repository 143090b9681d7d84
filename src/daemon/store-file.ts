// The registry's LMDB file. One that is out of date is never written to: a new one is built, and takes its place.
import { chmodSync, chownSync, closeSync, linkSync, openSync, rmSync, statSync } from "node:fs";
import type { Logger } from "pino";
import { currentMarks, currentRecords, describeUpgrade, indexKeysOf, outdatedFormat } from "../backup/formats.js";
import { FORMAT } from "../fleet/records/index.js";
import type { Store } from "../store/contract.js";
import { FORMAT_KEY } from "../store/database.js";
import { LmdbStore } from "../store/lmdb.js";
import { replaceFile } from "./replace-file.js";

export const ENTRIES_PER_COMMIT = 2000;

/**
 * Creates the file with mode 0600 first. It holds tokens and rendered configs, and LMDB would make it readable by all.
 */
export function openStore(file: string): Store {
  closeSync(openSync(file, "a", 0o600));
  return new LmdbStore(file);
}

export function discard(file: string): void {
  for (const path of [file, `${file}-lock`]) rmSync(path, { force: true });
}

/** Writes a new file with the store's records in today's format, and today's indexes. */
export async function writeUpgraded(from: Store, file: string): Promise<void> {
  discard(file);
  const to = openStore(file);
  try {
    let changes = currentMarks();
    for (const entry of currentRecords(from, Number(from.get(FORMAT_KEY)?.value))) {
      const [key, record] = entry;
      changes.set(key, record);
      for (const indexed of indexKeysOf(entry)) changes.set(indexed, record.id);
      if (changes.size < ENTRIES_PER_COMMIT) continue;
      await to.commit(new Map(), changes);
      changes = new Map();
    }
    await to.commit(new Map(), changes);
  } finally {
    await to.close();
  }
}

/** Until the rename, `file` is the old data, whole. So a daemon that is killed on the way simply starts over. */
async function upgrade(old: Store, file: string, kept: string | undefined): Promise<void> {
  const draft = `${file}.upgrading`;
  try {
    await writeUpgraded(old, draft).finally(() => old.close());
    // Under sudo, the file must still be the daemon's.
    const { uid, gid } = statSync(file);
    if (process.getuid?.() === 0) chownSync(draft, uid, gid);
    if (kept !== undefined) {
      rmSync(kept, { force: true });
      linkSync(file, kept);
      chmodSync(kept, 0o600);
    }
    for (const path of [file, draft]) rmSync(`${path}-lock`, { force: true });
    replaceFile(draft, file);
  } finally {
    discard(draft);
  }
}

/** Opens the file, after upgrading it if it is out of date. One of an unknown format is left as it is. */
export async function openUpgraded(file: string, log?: Logger): Promise<Store> {
  const store = openStore(file);
  const format = outdatedFormat(store);
  if (format === undefined) return store;
  const kept = format === FORMAT ? undefined : `${file}.format-${format}`;
  log?.info("%s", describeUpgrade(format));
  try {
    await upgrade(store, file, kept);
  } catch (error) {
    throw new Error(`${describeUpgrade(format)} failed, and changed nothing: ${(error as Error).message}`, {
      cause: error,
    });
  }
  if (kept !== undefined) log?.info("the data has format %d now, and the old file is kept as %s", FORMAT, kept);
  return openStore(file);
}
