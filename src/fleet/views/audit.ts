// Reading the audit trail.
import { encodeTime } from "ulid";
import type { Interruptible } from "../../net/slices.js";
import type { AuditEntry } from "../../resources/team.js";
import type { Reader } from "../../store/table.js";
import { audits } from "../records/index.js";

const READ_AT_ONCE = 20;
const FIRST_SPAN_MS = 16;

export interface AuditQuery {
  /** The id of the last entry of the page before. */
  readonly after?: string;
  readonly limit: number;
  readonly newest?: boolean;
  readonly search?: string;
}

/** The entries between two ids, oldest first. It keeps no cursor open in the store. */
function* between(reader: Reader, after: string | undefined, before?: string): Generator<AuditEntry> {
  for (let from = after; ;) {
    const some = [...reader.list(audits, { after: from, limit: READ_AT_ONCE })];
    if (some.length === 0) return;
    for (const { class: _class, ...entry } of some) {
      if (before !== undefined && entry.id >= before) return;
      from = entry.id;
      yield entry;
    }
  }
}

type Filter = (entry: AuditEntry) => boolean;

function filterOf(search = ""): Filter {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return ({ caller, role, address, action, detail, changes }) => {
    if (words.length === 0) return true;
    const about = changes.flatMap(({ kind, name, result }) => [kind, name, result]);
    const text = [caller, role, address, action, detail, ...about].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

function* oldest(reader: Reader, count: number, fits: Filter, after?: string): Interruptible<AuditEntry[]> {
  const found: AuditEntry[] = [];
  for (const entry of between(reader, after)) {
    if (fits(entry) && found.push(entry) === count) break;
    yield;
  }
  return found;
}

/** The store scans only forwards. Ids begin with their time, so this goes back by ever longer spans of it. */
function* latest(reader: Reader, count: number, fits: Filter, before?: string): Interruptible<AuditEntry[]> {
  const found: AuditEntry[] = [];
  const now = Date.now();
  for (let span = FIRST_SPAN_MS, end = before; found.length < count && end !== ""; span *= 2) {
    const start = span < now ? encodeTime(now - span).toLowerCase() : "";
    if (end !== undefined && start >= end) continue;
    const last: AuditEntry[] = [];
    for (const entry of between(reader, start || undefined, end)) {
      if (fits(entry) && last.push(entry) > count - found.length) last.shift();
      yield;
    }
    found.push(...last.reverse());
    end = start;
  }
  return found;
}

export function* readAudit(
  reader: Reader,
  { after, limit, newest, search }: AuditQuery,
): Interruptible<{ items: AuditEntry[]; next?: string }> {
  const found = yield* (newest ? latest : oldest)(reader, limit + 1, filterOf(search), after || undefined);
  const items = found.slice(0, limit);
  return { items, next: found.length > limit ? items.at(-1)?.id : undefined };
}
