import { nextBoot } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import { machines, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";

/** The candidates that somebody can be asked about: their inventory is in, or none is coming. */
export function readyCandidates(registry: Registry, ids: readonly string[]): MachineRecord[] {
  return ids.flatMap((id) => {
    const machine = registry.db.get(machines, id);
    if (!machine || !registry.installCandidates.of(machine)) return [];
    const context = new MachineContext(registry, registry.db, machine);
    const [run, next] = [context.openRun, nextBoot(machine, context)];
    // A Run that says why it can't go on has no discovery OS to look with. Any other Run is a rule's.
    const isBusy = run ? !run.offered || run.message === undefined : next.action === "run";
    return isBusy || context.twin ? [] : machine;
  });
}
