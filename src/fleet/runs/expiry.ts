import { inForce, leaseOf } from "../leases/leases.js";
import { isStranger, machines, runs, type MachineRecord } from "../records/index.js";
import { evict, STRANGERS } from "../records/strangers.js";
import type { Registry } from "../registry.js";
import { currentStep, endToken, restartRun } from "./run.js";
import { arrivalTime, awaited, failStep, stepOf, stopRun } from "./steps.js";

const BATCH = 500;
/** An agent whose step ended while the daemon was down has this long to say so. */
const RESTART_GRACE_MS = 10_000;
const TRANSIENT_MS = 7 * 86_400_000;
/** Longer, since a real machine that no rule wants gets no further than DHCP either. */
const UNCONFIRMED_MS = 30 * 86_400_000;

/** Fails steps that are overdue and ends tokens whose time is up. Deadlines are in the store, so they outlive a restart. */
export async function expireRuns(registry: Registry): Promise<void> {
  const { db, clock } = registry;
  const overdue: string[] = [];
  for (const { id, due = Infinity } of db.list(runs, { index: "due", limit: BATCH })) {
    if (due > clock()) break;
    overdue.push(id);
  }
  const expire = (id: string): Promise<void> =>
    db.transact((tx) => {
      const run = tx.get(runs, id);
      if (run?.due === undefined || run.due > clock()) return;
      if (run.ended !== undefined) return endToken(tx, id);
      const step = stepOf(tx, run);
      const { state, session } = currentStep(run);
      const missed = run.due < registry.started;
      if (missed && step.do !== "boot" && clock() < registry.started + RESTART_GRACE_MS) return;
      // Nothing has failed: a machine that was switched off after its look is looked at again when it is back.
      if (state === "Pending" && run.looks && run.look && !run.acted && currentStep(run).attempts === 0)
        return restartRun(registry, tx, run, "the machine didn't come back within 15 minutes of its look");
      if (state === "Pending")
        return stopRun(registry, tx, run, `timed out after ${arrivalTime(step)}, before the machine came for it`);
      const timeout = step.do === "boot" || session ? step.timeout : arrivalTime(step);
      failStep(registry, tx, run, "timeout", `timed out after ${timeout}, before ${awaited(run)}`);
    });
  await Promise.all(overdue.map(expire));
}

/** Drops strangers that have long been gone, a batch at a time. Returns where the next batch starts. */
export async function expireMachines(registry: Registry, after: string | undefined): Promise<string | undefined> {
  const { db, clock } = registry;
  const batch = STRANGERS.flatMap((index) => [...db.list(machines, { index, after, limit: BATCH })])
    .sort((a, b) => (a.id < b.id ? -1 : 1))
    .slice(0, BATCH);
  const isGone = ({ boot, lastSeen = 0 }: MachineRecord): boolean =>
    clock() - lastSeen > (boot ? UNCONFIRMED_MS : TRANSIENT_MS);
  const expire = ({ id }: MachineRecord): Promise<void> =>
    db.transact((tx) => {
      const machine = tx.get(machines, id);
      if (!machine || !isStranger(machine) || !isGone(machine)) return;
      const lease = machine.presence && leaseOf(tx, machine.presence.mac, machine.presence.subnet);
      if (!(lease && inForce(lease, clock()))) evict(tx, machine);
    });
  await Promise.all(batch.filter(isGone).map(expire));
  return batch.length === BATCH ? batch.at(-1)?.id : undefined;
}
