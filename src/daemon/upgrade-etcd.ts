// An upgrade takes many of etcd's transactions, so the store itself says how far it has come, and any daemon can finish it:
//   1. The format's key is given a mark, which keeps every other daemon out.
//   2. Each record that changes is converted, and staged under another key. The old records stay whole.
//   3. The mark is changed to say that staging is over. From here on the upgrade only goes forward.
//   4. Each staged record is moved to its place, the indexes are corrected, and the format is written.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { canRead, currentMarks, currentRecords, describeUpgrade } from "../backup/formats.js";
import { indexKeysOf, outdatedFormat } from "../backup/formats.js";
import { GONE_MS } from "../cluster/leader-election.js";
import { FORMAT } from "../fleet/records/index.js";
import { StoreError, type Store } from "../store/contract.js";
import { FORMAT_KEY, newId } from "../store/database.js";
import { FENCE } from "../store/etcd/mirror.js";
import { isRecordKey } from "../store/table.js";
import { isServed, Overtaken, Rewriter, saveBackup, type Writes } from "./etcd-rewrite.js";

/** The prefix of a staged record's key. The value is the converted record, or null if the record is to be deleted. */
const STAGED = "!staged/";
/** The heartbeat of the daemon that is upgrading. */
const BEAT_KEY = "!upgrading";
const BEAT_MS = 1000;
const WATCH_MS = 100;

/** The mark for the format's key. Each is unique, so that a daemon can tell its own. */
const markFor = (format: number): string => `${format}, being upgraded to ${FORMAT} by ${newId()}`;

/** The format of the records, if the store is marked as being upgraded to today's. */
function markedFormat(store: Store): number | undefined {
  const [, from, to] = /^(\d+), being upgraded to (\d+) /.exec(String(store.get(FORMAT_KEY)?.value)) ?? [];
  return Number(to) === FORMAT && canRead(Number(from)) ? Number(from) : undefined;
}

/** What the store held before it was marked. */
function* unmarked(store: Store, format: number): Generator<[key: string, json: string]> {
  yield [FORMAT_KEY, JSON.stringify(format)];
  for (const entry of store.snapshot()) if (!entry[0].startsWith("!")) yield entry;
}

function* unstaging(store: Store): Generator<Writes> {
  for (const [key] of store.scan(STAGED)) yield [[key, undefined]];
}

function* staging(store: Store, format: number): Generator<Writes> {
  const left = new Map(store.snapshot());
  for (const [key, record] of currentRecords(store, format)) {
    const json = JSON.stringify(record);
    if (left.get(key) !== json) yield [[STAGED + key, json]];
    left.delete(key);
  }
  for (const key of left.keys()) if (isRecordKey(key)) yield [[STAGED + key, "null"]];
}

function* moving(store: Store): Generator<Writes> {
  for (const [key, { value }] of store.scan(STAGED)) {
    yield [
      [key.slice(STAGED.length), value === null ? undefined : JSON.stringify(value)],
      [key, undefined],
    ];
  }
}

function* indexing(store: Store): Generator<Writes> {
  const left = new Map(store.snapshot());
  for (const entry of currentRecords(store, FORMAT)) {
    const json = JSON.stringify(entry[1].id);
    for (const key of indexKeysOf(entry)) {
      if (left.get(key) !== json) yield [[key, json]];
      left.delete(key);
    }
  }
  for (const key of left.keys()) if (!isRecordKey(key) && !key.startsWith("!")) yield [[key, undefined]];
}

async function stage(store: Store, rewriter: Rewriter, format: number, kept: string): Promise<void> {
  try {
    await saveBackup(kept, format, unmarked(store, format));
    await rewriter.writeAll(unstaging(store));
    await rewriter.writeAll(staging(store, format));
  } catch (error) {
    if (error instanceof Overtaken) throw error;
    // The format is put back, so that the old version can start again. If etcd takes no writes, the mark stays and the
    // next start goes on.
    await rewriter
      .commit(new Map<string, unknown>().set(FORMAT_KEY, format).set(BEAT_KEY, undefined))
      .catch(() => null);
    throw new StoreError(`${describeUpgrade(format)} failed, and changed no record: ${(error as Error).message}`);
  }
  await rewriter.commit(new Map([[FORMAT_KEY, markFor(FORMAT)]]));
}

async function upgrade(store: Store, format: number, folder: string, log?: Logger): Promise<void> {
  const rewriter = new Rewriter(store);
  // The fence stops what a daemon that was only paused may still send.
  await rewriter.commit(new Map([FORMAT_KEY, FENCE].map((key) => [key, markFor(format)])));
  log?.info("%s", describeUpgrade(format));
  const beat = setInterval(() => void rewriter.commit(new Map([[BEAT_KEY, true]])).catch(() => null), BEAT_MS);
  try {
    if (format !== FORMAT) {
      const kept = join(folder, `etcd.format-${format}.gz`);
      await stage(store, rewriter, format, kept);
      log?.info("a backup of the old data is kept as %s", kept);
    }
    await rewriter.writeAll(moving(store));
    await rewriter.writeAll(indexing(store));
  } finally {
    clearInterval(beat);
  }
  await rewriter.commit(currentMarks().set(BEAT_KEY, undefined));
}

/** True if the daemon that marked the store has fallen silent, and false as soon as it shows that it hasn't. */
async function isAbandoned(store: Store): Promise<boolean> {
  const signs = (): string => [FORMAT_KEY, BEAT_KEY].map((key) => store.get(key)?.revision).join();
  const before = signs();
  for (const start = performance.now(); performance.now() - start < GONE_MS;) {
    await sleep(WATCH_MS);
    await store.sync();
    if (signs() !== before) return false;
  }
  return true;
}

/** Brings the store up to date, or waits while another daemon does. One of an unknown format is left as it is. */
export async function upgradeEtcd(store: Store, folder: string, log?: Logger): Promise<void> {
  for (let waited = false; ;) {
    const revision = store.get(FORMAT_KEY)?.revision;
    const marked = markedFormat(store);
    const format = marked ?? outdatedFormat(store);
    if (format === undefined) return;
    if (marked !== undefined && !waited) log?.info("another daemon began to upgrade the data: waiting for it");
    waited ||= marked !== undefined;
    const isFree = marked === undefined ? !(await isServed(store)) : await isAbandoned(store);
    // Another new daemon may have begun meanwhile, or even be serving by now.
    if (store.get(FORMAT_KEY)?.revision !== revision) continue;
    if (!isFree && marked === undefined)
      throw new StoreError(
        `another version of Bootsmith is using it. Stop every daemon before ${describeUpgrade(format)}`,
      );
    try {
      if (isFree) await upgrade(store, format, folder, log);
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error;
    }
  }
}
