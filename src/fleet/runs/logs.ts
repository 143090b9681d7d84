import { stripVTControlCharacters } from "node:util";
import { Refusal } from "../../documents/problems.js";
import type { Logs } from "../../resources/run-status.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { logs, runs, SHORT_LOG_BYTES } from "../records/index.js";
import type { LogRecord, MachineRecord, RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import type { Catalog } from "../rules/catalog.js";
import { masked } from "../rules/masks.js";

/** Each report writes the whole log again, and etcd keeps every revision until it is compacted. */
export const bytesKept = ({ db }: Registry): number => (db.shared ? 32 : 256) * 1024;
const ATTEMPTS_KEPT = 5;
const LONG_LOGS_KEPT = 4096;
const SHORTENED_AT_ONCE = 50;
const PAGE_BYTES = 2 ** 20;

const logId = (run: string, step: number, attempt: number): string =>
  [run, ...[step, attempt].map((count) => String(count).padStart(3, "0"))].join("/");

function currentLog(reader: Reader, run: RunRecord): LogRecord {
  const id = logId(run.id, run.step, run.steps[run.step]?.attempts ?? 0);
  return reader.get(logs, id) ?? { id, bytes: "", end: 0 };
}

export interface Output {
  readonly chunk: Buffer;
  /** Of the chunk's first byte, in all that the attempt has printed. */
  readonly offset: number;
  /** To be hidden, as the catalog's Secrets are. */
  readonly token: string;
  readonly catalog: Catalog;
}

/** Adds output to the current attempt's. What is there already stays as it is. */
export function appendLog(tx: Transaction, run: RunRecord, output: Output, kept: number): void {
  const { token, catalog, offset, chunk } = output;
  const log = currentLog(tx, run);
  if (chunk.length === 0 || offset + chunk.length <= log.end) return;
  const before = offset > log.end ? "" : log.bytes;
  const joined = before + chunk.toString("latin1", Math.max(log.end - offset, 0));
  const bytes = masked(catalog, joined.replaceAll(token, "*".repeat(token.length)), "latin1").slice(-kept);
  tx.put(logs, { ...log, bytes, end: offset + chunk.length });
}

/** Keeps the logs of all machines within bounds, by cutting the oldest long ones down to their ends. */
export async function shortenLogs({ db, macQueue }: Registry): Promise<void> {
  // A pass that is still queued will see all that has been committed.
  if (macQueue.waiting(logs.name) > 1) return;
  const shorten = (tx: Transaction): void => {
    const excess = Math.min(db.countIndex(logs, "long") - LONG_LOGS_KEPT, SHORTENED_AT_ONCE);
    for (const log of excess > 0 ? tx.list(logs, { index: "long", limit: excess }) : [])
      tx.put(logs, { ...log, bytes: log.bytes.slice(-SHORT_LOG_BYTES) });
  };
  await macQueue.take(logs.name, () => db.transact(shorten));
}

export function closeLog(tx: Transaction, run: RunRecord, outcome: string): void {
  const attempts = run.steps[run.step]?.attempts ?? 0;
  tx.put(logs, { ...currentLog(tx, run), outcome });
  if (attempts > ATTEMPTS_KEPT) tx.delete(logs, logId(run.id, run.step, attempts - ATTEMPTS_KEPT));
}

export function deleteLogs(tx: Transaction, run: RunRecord): void {
  run.steps.forEach(({ attempts }, step) => {
    for (let attempt = Math.max(attempts - ATTEMPTS_KEPT, 1); attempt <= attempts; attempt++)
      tx.delete(logs, logId(run.id, step, attempt));
  });
}

/** Makes what a machine printed safe for a terminal. */
const readable = (bytes: string): string =>
  stripVTControlCharacters(Buffer.from(bytes, "latin1").toString())
    .replace(/\r+\n?/g, "\n")
    .replace(/(?![\t\n])[\p{Cc}\p{Cf}]/gu, "");

/** A cursor is a log's id, with the offset reached in it unless all of it has been read. */
function parseCursor(cursor: string | undefined): { id: string; offset: number } {
  if (cursor === undefined) return { id: "", offset: 0 };
  const [, id, offset] = /^(\w+\/\d+\/\d+)(?:@(\d+))?$/.exec(cursor) ?? [];
  if (id === undefined) throw new Refusal("invalid", "after: must be the `next` of an earlier reply");
  return { id, offset: Number(offset ?? Infinity) };
}

/** What the machine's Runs, or one of them, have printed since `after`. */
export function readLogs(reader: Reader, machine: MachineRecord, query: { run?: string; after?: string }): Logs {
  if (query.run !== undefined && !machine.runs?.includes(query.run))
    throw new Refusal("missing", `Machine "${machine.spec.name}" has no Run "${query.run}"`);
  const cursor = parseCursor(query.after);
  const page: Logs = { items: [], next: query.after };
  let size = 0;
  for (const id of query.run === undefined ? (machine.runs ?? []) : [query.run]) {
    const run = id < cursor.id.slice(0, id.length) ? undefined : reader.get(runs, id);
    if (!run) continue;
    for (const log of reader.list(logs, { prefix: `${id}/` })) {
      const read = log.id === cursor.id ? cursor.offset : 0;
      if (log.id < cursor.id || read === Infinity) continue;
      if (size >= PAGE_BYTES) return page;
      const start = Math.max(log.end - log.bytes.length, read);
      const rest = log.bytes.slice(log.bytes.length - (log.end - start));
      // A line that isn't whole may end in half a character, or half a token.
      const bytes = log.outcome === undefined ? rest.slice(0, rest.lastIndexOf("\n") + 1) : rest;
      if (bytes === "" && log.outcome === undefined) continue;
      const [step = 0, attempt = 0] = log.id.split("/").slice(1).map(Number);
      const about = { run: id, workflow: run.workflow, step: step + 1, name: run.steps[step]?.name ?? "", attempt };
      page.items.push({ ...about, text: readable(bytes), dropped: start - read, outcome: log.outcome });
      page.next = log.outcome === undefined ? `${log.id}@${start + bytes.length}` : log.id;
      size += bytes.length;
    }
  }
  return page;
}
