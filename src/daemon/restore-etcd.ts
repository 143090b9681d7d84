import { join } from "node:path";
import { FORMAT } from "../fleet/records/index.js";
import type { Store } from "../store/contract.js";
import { FORMAT_KEY, UNFINISHED } from "../store/database.js";
import { isServed, Rewriter, saveBackup, type Writes } from "./etcd-rewrite.js";

function* copiesOf(store: Store): Generator<Writes> {
  for (const entry of store.snapshot()) if (entry[0] !== FORMAT_KEY) yield [entry];
}

function* deletionsOf(store: Store): Generator<Writes> {
  for (const [key] of store.snapshot()) if (key !== FORMAT_KEY) yield [[key, undefined]];
}

/**
 * Replaces the data in etcd. That takes many transactions, and until the last no daemon opens the store. Returns the
 * file, in `folder`, that holds a backup of what was replaced.
 */
export async function copyToEtcd(from: Store, to: Store, folder: string, force: boolean): Promise<string | undefined> {
  const rewriter = new Rewriter(to);
  const format = to.get(FORMAT_KEY)?.value;
  if (format !== undefined && format !== UNFINISHED && !force)
    throw new Error("it holds data already. --force replaces that, and keeps a backup of it");
  if (format === undefined && to.count("") > 0)
    throw new Error("it holds keys that aren't Bootsmith's. Choose another prefix");
  if (await isServed(to)) throw new Error("a Bootsmith is using it. Stop every daemon first");
  let kept: string | undefined;
  // Data that is half upgraded has no format. The upgrade made its own backup.
  if (typeof format === "number") {
    kept = join(folder, `etcd.before-${new Date().toISOString().replace(/[-:.]/g, "")}.gz`);
    await saveBackup(kept, format, to.snapshot());
  }

  await rewriter.commit(new Map([[FORMAT_KEY, UNFINISHED]]));
  await rewriter.writeAll(deletionsOf(to));
  await rewriter.writeAll(copiesOf(from));
  await rewriter.commit(new Map([[FORMAT_KEY, FORMAT]]));
  return kept;
}
