import { chownSync, linkSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import type { BackupReader } from "../backup/backup-file.js";
import { canRead } from "../backup/formats.js";
import { Refusal } from "../documents/problems.js";
import { settleRestore } from "../fleet/apply/quarantine.js";
import { FORMAT, machines } from "../fleet/records/index.js";
import { inQuarantine } from "../fleet/records/quarantine.js";
import { Registry } from "../fleet/registry.js";
import type { EtcdConfig } from "../resources/config.js";
import { Limits } from "../resources/limits.js";
import type { Store } from "../store/contract.js";
import { Database, FORMAT_KEY } from "../store/database.js";
import { isRecordKey } from "../store/table.js";
import { Events } from "../telemetry/events.js";
import { LOCK_FILE, STORE_FILE, STORE_KIND_FILE } from "./data-files.js";
import { lockFolder } from "./data-folder.js";
import { connect, describeEtcd } from "./etcd.js";
import { hasLmdb, markStoreKind } from "./store-kind.js";
import { replaceFile } from "./replace-file.js";
import { copyToEtcd } from "./restore-etcd.js";
import { discard, ENTRIES_PER_COMMIT, openStore, writeUpgraded } from "./store-file.js";

export interface RestoreOptions {
  readonly force?: boolean;
  readonly quarantine: boolean;
  readonly etcd?: EtcdConfig;
}

export interface Restored {
  readonly machines: number;
  readonly quarantined: boolean;
  /** Where the replaced data is now. */
  readonly kept?: string;
}

async function load(backup: BackupReader, store: Store): Promise<void> {
  let changes = new Map<string, unknown>();
  for await (const batch of backup) {
    const { format, version } = backup.header;
    if (!canRead(format)) {
      const message = `the backup has format ${format}, and this Bootsmith reads format ${FORMAT}: use Bootsmith ${version}, which wrote it, or a newer one`;
      throw new Refusal("invalid", message);
    }
    for (const [key, value] of batch) if (isRecordKey(key)) changes.set(key, value);
    if (changes.size < ENTRIES_PER_COMMIT) continue;
    await store.commit(new Map(), changes);
    changes = new Map();
  }
  await store.commit(new Map(), changes.set(FORMAT_KEY, backup.header.format));
}

/** Loads the backup into a store of its own format first, since converting one record may need others. */
async function unpack(backup: BackupReader, draft: string): Promise<void> {
  const file = `${draft}.unpacked`;
  discard(file);
  const store = openStore(file);
  try {
    await load(backup, store);
    await writeUpgraded(store, draft);
  } finally {
    await store.close();
    discard(file);
  }
}

async function build(backup: BackupReader, draft: string, quarantine: boolean): Promise<Restored> {
  await unpack(backup, draft);
  const store = openStore(draft);
  try {
    const db = await Database.open(store, FORMAT);
    const settings = { enrollment: "open", limits: Limits.parse({}), networks: [], addresses: [] } as const;
    const registry = new Registry(db, Date.now, new Events(pino({ enabled: false }), Date.now), settings);
    await settleRestore(registry, quarantine);
    return { machines: db.count(machines), quarantined: inQuarantine(db) };
  } finally {
    await store.close();
  }
}

async function sendToEtcd(
  draft: string,
  etcd: EtcdConfig,
  folder: string,
  force: boolean,
): Promise<string | undefined> {
  const to = await connect(etcd);
  const from = openStore(draft);
  try {
    return await copyToEtcd(from, to, folder, force);
  } finally {
    await Promise.all([from.close(), to.close()]);
  }
}

/** Under sudo, the files must still be the daemon's. */
function giveToOwner(folder: string, paths: readonly string[]): void {
  const { uid, gid } = statSync(folder);
  if (process.getuid?.() === 0) for (const path of paths) chownSync(path, uid, gid);
}

/** The new store is built beside the old, and takes its place in one step. The old, which may be damaged, is never opened. */
async function replace(backup: BackupReader, folder: string, options: RestoreOptions): Promise<Restored> {
  const file = join(folder, STORE_FILE);
  const old = !options.etcd && hasLmdb(folder) ? file : undefined;
  if (old && !options.force) throw new Error("it holds data already. --force replaces that, and keeps the old file");
  const draft = `${file}.restoring`;
  try {
    const restored = await build(backup, draft, options.quarantine);
    giveToOwner(folder, [draft, join(folder, LOCK_FILE)]);
    if (options.etcd)
      return { ...restored, kept: await sendToEtcd(draft, options.etcd, folder, options.force ?? false) };
    const kept = old && `${old}.before-${new Date().toISOString().replace(/[-:.]/g, "")}`;
    if (kept) linkSync(file, kept);
    rmSync(`${file}-lock`, { force: true });
    replaceFile(draft, file);
    return { ...restored, kept };
  } finally {
    discard(draft);
  }
}

export async function restore(backup: BackupReader, folder: string, options: RestoreOptions): Promise<Restored> {
  let unlock: (() => void) | undefined;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    unlock = lockFolder(folder);
    const restored = await replace(backup, folder, options);
    markStoreKind(folder, options.etcd ? "etcd" : "lmdb");
    giveToOwner(folder, [join(folder, STORE_KIND_FILE)]);
    return restored;
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    const cause = code === "EAGAIN" ? "a Bootsmith is using it. Stop that first" : message;
    throw new Refusal("conflict", `can't restore into ${options.etcd ? describeEtcd(options.etcd) : folder}: ${cause}`);
  } finally {
    unlock?.();
  }
}
