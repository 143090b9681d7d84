import { uuidKey } from "../../net/client.js";
import { Refusal } from "../../documents/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { cancelRun, endToken } from "../runs/run.js";
import { inQuarantine } from "../records/quarantine.js";
import { configuration, runSecrets, machines, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { runUnderWay } from "./disk-state.js";

const BATCH = 1000;
const NAMED = 20;

/** Only a new `provisioned: true` counts, so one that was overruled would make declaring it again do nothing. */
const isOverruled = ({ spec, provisioned }: MachineRecord): boolean => Boolean(spec.provisioned && !provisioned);

function stop(registry: Registry, tx: Transaction, machine: MachineRecord): void {
  const run = machine.provisioned ? undefined : runUnderWay(tx, machine);
  const stopped = cancelRun(registry, tx, machine, "the daemon's data was restored from a backup");
  // It went on after the backup, so it must stay stopped even once the quarantine is lifted.
  const unknown = run && { failure: `workflow "${run.workflow}" was under way when the backup was made` };
  const spec = { ...stopped.spec };
  if (isOverruled(stopped)) delete spec.provisioned;
  tx.put(machines, { ...stopped, spec, cleared: undefined, ...(unknown && { ...unknown, installed: "probably" }) });
}

/** For records that no daemon is serving, since it takes several commits. */
export async function imposeQuarantine(registry: Registry): Promise<void> {
  const { db } = registry;
  await db.transact((tx) => tx.put(configuration, { id: "quarantine" }));
  for (let batch = [...db.list(machines, { limit: BATCH })]; batch.length > 0;) {
    const busy = batch.filter((machine) => machine.openRun || machine.cleared || isOverruled(machine));
    await db.transact((tx) => busy.forEach((machine) => stop(registry, tx, machine)));
    batch = [...db.list(machines, { after: batch.at(-1)?.id, limit: BATCH })];
  }
  // Any token may have been ended since the backup, by a release or by deleting its machine.
  while (db.count(runSecrets) > 0) {
    const batch = [...db.list(runSecrets, { limit: BATCH })];
    await db.transact((tx) => batch.forEach(({ id }) => endToken(tx, id)));
  }
}

/** Provisioned machines whose other NICs would be taken for new machines, since no UUID ties those to them. */
function warningsOfNics({ db }: Registry): string[] {
  const names: string[] = [];
  for (const { spec, provisioned, boot } of db.list(machines, { index: "name" }))
    if (provisioned && uuidKey(boot?.uuid) === undefined) names.push(spec.name);
  if (names.length === 0) return [];
  const more = names.length > NAMED ? ` and ${names.length - NAMED} more` : "";
  const risk = "so a NIC that isn't among their `macs` would be installed as a new machine";
  return [`these provisioned machines have no known UUID, ${risk}: ${names.slice(0, NAMED).join(", ")}${more}`];
}

export async function liftQuarantine(registry: Registry): Promise<{ warnings: string[] }> {
  const { db, events } = registry;
  const warnings = warningsOfNics(registry);
  const message = ["the quarantine is lifted", ...warnings].join("; ");
  await db.transact((tx) => {
    if (!inQuarantine(tx)) throw new Refusal("missing", "the site isn't in quarantine");
    tx.delete(configuration, "quarantine");
    tx.afterCommit(() => events.emit({ type: "unquarantine", level: warnings.length > 0 ? "warn" : "info", message }));
  });
  return { warnings };
}
