import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip } from "node:zlib";
import { backupText } from "../backup/backup-file.js";
import { GONE_MS } from "../cluster/leader-election.js";
import { daemons, FORMAT } from "../fleet/records/index.js";
import { ABSENT, type Changes, type Store } from "../store/contract.js";
import { FORMAT_KEY, UNFINISHED } from "../store/database.js";
import { recordKey } from "../store/table.js";
import { version } from "./version.js";

// Within what etcd allows by default.
const ENTRIES_PER_COMMIT = 120;
const BYTES_PER_COMMIT = 2 ** 19;
const COMMITS_AT_ONCE = 8;

function* inCommits(entries: Iterable<[key: string, json: string | undefined]>): Generator<Changes> {
  let changes = new Map<string, unknown>();
  let bytes = 0;
  for (const [key, json] of entries) {
    const size = Buffer.byteLength(json ?? "");
    if (changes.size === ENTRIES_PER_COMMIT || (changes.size > 0 && bytes + size > BYTES_PER_COMMIT)) {
      yield changes;
      [changes, bytes] = [new Map<string, unknown>(), 0];
    }
    if (key !== FORMAT_KEY) changes.set(key, json === undefined ? undefined : JSON.parse(json));
    bytes += size;
  }
  yield changes;
}

async function refuseIfServed(store: Store): Promise<void> {
  const beats = (): string => JSON.stringify([...store.scan(recordKey(daemons, ""))]);
  const before = beats();
  if (before === "[]") return;
  await sleep(GONE_MS);
  await store.sync();
  if (beats() !== before) throw new Error("a Bootsmith is using it. Stop every daemon first");
}

/**
 * It takes many transactions, and until the last no daemon opens the store. Returns the file, in `folder`, that holds a
 * backup of what was replaced.
 */
export async function copyToEtcd(from: Store, to: Store, folder: string, force: boolean): Promise<string | undefined> {
  const found = to.get(FORMAT_KEY);
  const holdsData = found !== undefined && found.value !== UNFINISHED;
  if (holdsData && !force) throw new Error("it holds data already. --force replaces that, and keeps a backup of it");
  if (!found && to.count("") > 0) throw new Error("it holds keys that aren't Bootsmith's. Choose another prefix");
  await refuseIfServed(to);
  const time = new Date().toISOString();
  const kept = holdsData ? join(folder, `etcd.before-${time.replace(/[-:.]/g, "")}.gz`) : undefined;
  if (kept !== undefined) {
    const text = backupText({ format: Number(found?.value), version, time }, to.snapshot());
    await pipeline(text, createGzip(), createWriteStream(kept, { flags: "wx", mode: 0o600, flush: true }));
  }

  let revision = found?.revision ?? ABSENT;
  const commit = async (changes: Changes): Promise<void> => {
    if (!(await to.commit(new Map([[FORMAT_KEY, revision]]), changes)))
      throw new Error("somebody else is writing to it");
  };
  const commitAll = async (commits: Generator<Changes>): Promise<void> => {
    const lane = async (): Promise<void> => {
      for (const changes of commits) await commit(changes);
    };
    await Promise.all(Array.from({ length: COMMITS_AT_ONCE }, lane));
  };
  await commit(new Map([[FORMAT_KEY, UNFINISHED]]));
  revision = to.get(FORMAT_KEY)?.revision ?? ABSENT;
  await commitAll(inCommits(Array.from(to.snapshot(), ([key]) => [key, undefined])));
  await commitAll(inCommits(from.snapshot()));
  await commit(new Map([[FORMAT_KEY, FORMAT]]));
  return kept;
}
