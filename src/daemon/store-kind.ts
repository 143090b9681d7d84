// In an empty or an outdated registry, installed machines count as blank. So a data folder remembers which kind of store
// its registry is in, and only a restore changes that.
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { STORE_KIND_FILE, STORE_FILE } from "./data-files.js";

const STORE_KINDS = ["lmdb", "etcd"] as const;
type StoreKind = (typeof STORE_KINDS)[number];

export const hasLmdb = (folder: string): boolean =>
  Boolean(statSync(join(folder, STORE_FILE), { throwIfNoEntry: false })?.size);

function markOf(folder: string): StoreKind | undefined {
  const file = join(folder, STORE_KIND_FILE);
  const text = existsSync(file) ? readFileSync(file, "utf8").trim() : "";
  return STORE_KINDS.find((kind) => kind === text);
}

export function markStoreKind(folder: string, kind: StoreKind): void {
  if (markOf(folder) !== kind) writeFileSync(join(folder, STORE_KIND_FILE), `${kind}\n`, { flush: true });
}

/** Throws unless the folder is new, or its registry is still where it was. `empty` describes the store that is being opened. */
export function checkStoreKind(folder: string, kind: StoreKind, empty: boolean): void {
  const last = markOf(folder) ?? (hasLmdb(folder) ? "lmdb" : undefined);
  if (last === undefined || (last === kind && !empty)) return;
  const cause =
    last === kind
      ? `${kind === "etcd" ? "its prefix in etcd is empty" : `${STORE_FILE} is missing or empty`}, and this daemon has had a registry`
      : last === "etcd"
        ? "its registry is in etcd, and the config has no store.etcd"
        : `its registry is in ${STORE_FILE}, and the config has store.etcd`;
  throw new Error(
    `${cause}. Installed machines would count as blank. Bring in a backup with \`bootsmith restore\`, or give the daemon a new data folder`,
  );
}
