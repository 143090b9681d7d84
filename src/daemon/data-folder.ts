import { closeSync, mkdirSync, openSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "pino";
import { currentMarks } from "../backup/formats.js";
import { audits, claims, FORMAT, machines, runs } from "../fleet/records/index.js";
import type { EtcdConfig } from "../resources/config.js";
import { Refusal } from "../documents/problems.js";
import { ABSENT, StoreError, type Store } from "../store/contract.js";
import { Database, FORMAT_KEY, isEmptyStore } from "../store/database.js";
import { tryDisk } from "../store/disk.js";
import { describeFolder, whyPublic } from "./assets-guard.js";
import { ADMIN_URL_FILE, LOCK_FILE, STORE_FILE } from "./data-files.js";
import { connect, describeEtcd } from "./etcd.js";
import { lock } from "../net/libc.js";
import { isLocked } from "./lock-probe.js";
import { checkStoreKind, hasLmdb, markStoreKind } from "./store-kind.js";
import { openUpgraded } from "./store-file.js";
import { upgradeEtcd } from "./upgrade-etcd.js";

export interface DataFolder {
  readonly db: Database;
  /** Tells the other commands where the admin API is. */
  announce(url: string): void;
  close(): Promise<void>;
}

const LOCK_TRIES = 100;

/** Retries, since a command that probes the lock holds it for a moment. */
function lockWithRetries(fd: number, path: string): void {
  for (let tries = 1; ; tries++) {
    try {
      return lock(fd);
    } catch (error) {
      if (tries === LOCK_TRIES || isLocked(path)) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
  }
}

/**
 * Locks the data folder, and returns the function that unlocks it. Throws EAGAIN if another process has it. The lock is
 * on the folder itself, since a file can be deleted. LOCK_FILE is locked too, which keeps Bootsmith 0.1 out.
 */
export function lockFolder(folder: string): () => void {
  const held: number[] = [];
  const unlock = (): void => held.splice(0).forEach((fd) => closeSync(fd));
  const hold = (path: string, flags: string): void => {
    const fd = openSync(path, flags, 0o600);
    held.push(fd);
    lockWithRetries(fd, path);
  };
  try {
    hold(folder, "r");
    hold(join(folder, LOCK_FILE), "a");
    // A killed daemon leaves its URL behind, and while the folder is locked that would pass for a live daemon's.
    rmSync(join(folder, ADMIN_URL_FILE), { force: true });
    return unlock;
  } catch (error) {
    unlock();
    throw error;
  }
}

async function openRegistry(folder: string, etcd: EtcdConfig | undefined, log?: Logger): Promise<Database> {
  const kind = etcd ? "etcd" : "lmdb";
  const shared = etcd && (await connect(etcd));
  let store: Store | undefined = shared;
  try {
    checkStoreKind(folder, kind, shared ? isEmptyStore(shared) : !hasLmdb(folder));
    if (shared) await upgradeEtcd(shared, folder, log);
    store ??= await openUpgraded(join(folder, STORE_FILE), log);
    if (isEmptyStore(store) && store.count("") === 0)
      await store.commit(new Map([[FORMAT_KEY, ABSENT]]), currentMarks());
    const db = await Database.open(store, FORMAT);
    db.continueIds([machines, runs, claims, audits]);
    shared?.guard(FORMAT_KEY);
    markStoreKind(folder, kind);
    return db;
  } catch (error) {
    await store?.close();
    throw error;
  }
}

/** Opens the folder for one daemon at a time, making it if it is new. */
export async function openDataFolder(
  folder: string,
  assets: string,
  etcd?: EtcdConfig,
  log?: Logger,
): Promise<DataFolder> {
  let unlock: (() => void) | undefined;
  try {
    const exposure = whyPublic(folder, describeFolder(assets));
    if (exposure) throw new Error(`it ${exposure}. Move one of them`);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    unlock = lockFolder(folder);
    // The few small writes of a start can succeed on a full disk, so the disk is tried with a larger one.
    await tryDisk(join(folder, `${STORE_FILE}-probe`));
    const urlFile = join(folder, ADMIN_URL_FILE);
    const db = await openRegistry(folder, etcd, log);
    let announced: string | undefined;
    return {
      db,
      announce: (url) => writeFileSync(urlFile, (announced = `${url}\n`)),
      async close() {
        // If the folder has been replaced, the file may be another daemon's.
        if ((await readFile(urlFile, "utf8").catch(() => "")) === announced) rmSync(urlFile, { force: true });
        await db.close();
        unlock?.();
      },
    };
  } catch (error) {
    unlock?.();
    if (error instanceof Refusal) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    if (etcd && error instanceof StoreError)
      throw new Refusal("conflict", `can't use ${describeEtcd(etcd)}: ${message}`);
    const cause =
      code === "EAGAIN"
        ? "another Bootsmith is using it. Stop that one, or give this one its own with --data"
        : message;
    throw new Refusal("conflict", `can't use the data folder ${folder}: ${cause}`);
  }
}
