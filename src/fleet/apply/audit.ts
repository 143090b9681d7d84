// Who changed what, when and from where.
import type { AuditChange, Role } from "../../resources/team.js";
import { isoTime } from "../../store/clock.js";
import { newId } from "../../store/database.js";
import type { Transaction } from "../../store/transaction.js";
import { audits, type AuditClass } from "../records/index.js";
import type { Registry } from "../registry.js";

const KEPT: Record<AuditClass, number> = { change: 20_000, read: 5000, refusal: 1000 };
const TRIMMED_AT_ONCE = 500;
/** An apply of more resources has several entries. */
const CHANGES_PER_ENTRY = 500;
/** Once an action's fields take this many bytes, its other resources are only named. */
const FIELD_BYTES = 2 ** 16;
const VALUE_LENGTH = 200;

export interface Caller {
  readonly name: string;
  readonly role?: Role;
  readonly address?: string;
}

export interface AuditedAction {
  readonly action: string;
  readonly detail?: string;
  readonly changes?: readonly AuditChange[];
  /** Default: change. */
  readonly class?: AuditClass;
}

function abridged(value: unknown): unknown {
  const text = typeof value === "string" || value === undefined ? value : JSON.stringify(value);
  return text !== undefined && text.length > VALUE_LENGTH ? `${text.slice(0, VALUE_LENGTH)}...` : value;
}

/** Records an action in the commit that makes it. An action with no caller is the daemon's own, and isn't recorded. */
export function audit(registry: Registry, tx: Transaction, by: Caller | undefined, audited: AuditedAction): void {
  if (!by) return;
  let room = FIELD_BYTES;
  const changes = (audited.changes ?? []).map(({ kind, name, result, ...rest }): AuditChange => {
    const fields = rest.fields
      ?.filter(() => room > 0)
      .flatMap(({ path, before, after }) => {
        const field = { path, before: abridged(before), after: abridged(after) };
        return (room -= JSON.stringify(field).length) > 0 ? field : [];
      });
    return { kind, name, result, fields: fields?.length ? fields : undefined };
  });
  const { action, detail } = audited;
  const time = isoTime(registry.clock(), registry.clock);
  const about = { time, caller: by.name, role: by.role, address: by.address, action, detail };
  do {
    const some = changes.splice(0, CHANGES_PER_ENTRY);
    tx.put(audits, { id: newId(), ...about, changes: some, class: audited.class ?? "change" });
  } while (changes.length > 0);
}

/**
 * Records an action that changes nothing. It never rejects: a backup is wanted most when the store can't be written.
 */
export async function auditAlone(registry: Registry, by: Caller, audited: AuditedAction): Promise<void> {
  await registry.db
    .transact((tx) => audit(registry, tx, by, audited))
    .catch(() => {
      const message = `${audited.action} by ${by.name} from ${by.address ?? "this host"} can't be put in the audit trail`;
      registry.events.emitThrottled({ type: "error", level: "warn", message });
    });
}

export async function trimAudit({ db }: Registry): Promise<void> {
  for (const [name, kept] of Object.entries(KEPT)) {
    const limit = Math.min(db.countIndex(audits, "class", name) - kept, TRIMMED_AT_ONCE);
    if (limit > 0)
      await db.transact((tx) => {
        for (const { id } of [...tx.list(audits, { index: "class", prefix: `${name}/`, limit })]) tx.delete(audits, id);
      });
  }
}
