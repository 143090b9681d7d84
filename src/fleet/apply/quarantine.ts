import { Refusal } from "../../documents/problems.js";
import { abridge } from "../../match/devices.js";
import type { Transaction } from "../../store/transaction.js";
import { after } from "../machine/transition.js";
import {
  configuration,
  isProvisioned,
  machines,
  powers,
  runSecrets,
  tokens,
  type MachineRecord,
} from "../records/index.js";
import { inQuarantine } from "../records/quarantine.js";
import type { Registry } from "../registry.js";
import { cancelRun, endToken, openRunOf } from "../runs/run.js";
import { audit, type Caller } from "./audit.js";
import { runUnderWay } from "./disk-state.js";

const BATCH = 1000;
const NAMED = 20;

function stop(registry: Registry, tx: Transaction, machine: MachineRecord, quarantine: boolean): void {
  const run = openRunOf(tx, machine);
  const underWay = quarantine && !isProvisioned(machine.lifecycle) ? runUnderWay(tx, machine)?.workflow : undefined;
  // A Run that has yet to write is decided afresh, without the force or the look that it had.
  const ends = quarantine || (!run?.wrote && (run?.forced || run?.look || machine.lifecycle.consent));
  const stopped = ends ? cancelRun(registry, tx, machine, "the daemon's data was restored from a backup") : machine;
  tx.put(machines, after(stopped, quarantine ? { type: "restored", underWay } : { type: "consentWithdrawn" }));
}

/**
 * Ends every consent, look and power order that a restored backup holds, since the disks have had time to change, and may put the
 * site in quarantine. For records that no daemon is serving, since it takes several commits.
 */
export async function settleRestore(registry: Registry, quarantine: boolean): Promise<void> {
  const { db } = registry;
  await db.transact((tx) => {
    audit(registry, tx, { name: "bootsmith restore" }, { action: "restore" });
    if (!quarantine) return;
    tx.put(configuration, { id: "quarantine" });
    // Any of them may have been revoked since the backup.
    for (const { id } of [...tx.list(tokens)]) tx.delete(tokens, id);
  });
  for (let batch = [...db.list(machines, { limit: BATCH })]; batch.length > 0;) {
    const busy = batch.filter(
      ({ openRun, lifecycle: { consent, unquarantined, disk } }) =>
        openRun ?? consent ?? unquarantined ?? disk === "leftByClaim",
    );
    await db.transact((tx) => busy.forEach((machine) => stop(registry, tx, machine, quarantine)));
    batch = [...db.list(machines, { after: batch.at(-1)?.id, limit: BATCH })];
  }
  // An order may have been carried out since, or long have lost its point.
  for (let batch = [...db.list(powers, { limit: BATCH })]; batch.length > 0;) {
    await db.transact((tx) => batch.forEach(({ id, secret }) => tx.put(powers, { id, secret })));
    batch = [...db.list(powers, { after: batch.at(-1)?.id, limit: BATCH })];
  }
  // Any token may have been ended since the backup, by a release or by deleting its machine.
  while (quarantine && db.count(runSecrets) > 0) {
    const batch = [...db.list(runSecrets, { limit: BATCH })];
    await db.transact((tx) => batch.forEach(({ id }) => endToken(tx, id)));
  }
}

/** Provisioned machines whose other NICs would be taken for new machines, since no UUID ties those to them. */
function warningsOfNics({ db }: Registry): string[] {
  const names: string[] = [];
  for (const { spec, lifecycle } of db.list(machines, { index: "name" }))
    if (isProvisioned(lifecycle) && !lifecycle.uuids) names.push(spec.name);
  if (names.length === 0) return [];
  const risk = "so a NIC that isn't among their `macs` would be installed as a new machine";
  return [`these provisioned machines have no known UUID, ${risk}: ${abridge(names, NAMED)}`];
}

export async function liftQuarantine(registry: Registry, by?: Caller): Promise<{ warnings: string[] }> {
  const { db, events } = registry;
  const warnings = warningsOfNics(registry);
  const message = ["the quarantine is lifted", ...warnings].join("; ");
  await db.transact((tx) => {
    if (!inQuarantine(tx)) throw new Refusal("missing", "the site isn't in quarantine");
    tx.delete(configuration, "quarantine");
    audit(registry, tx, by, { action: "unquarantine" });
    tx.afterCommit(() => events.emit({ type: "unquarantine", level: warnings.length > 0 ? "warn" : "info", message }));
  });
  return { warnings };
}
