import { nextBoot } from "../machine/next-boot.js";
import { Site } from "../machine/site.js";
import { machines, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";

/** Of the machines on offer, those that can be asked about: their inventory is in, or none is coming. */
export function offeredMachines(registry: Registry, ids: readonly string[]): MachineRecord[] {
  return ids.flatMap((id) => {
    const machine = registry.db.get(machines, id);
    if (!machine || !registry.offers.of(machine)) return [];
    const site = new Site(registry, registry.db, machine);
    const [run, next] = [site.openRun, nextBoot(machine, site)];
    // A Run that says why it can't go on has no discovery OS to look with. Any other Run is a rule's.
    const isBusy = run ? !run.offered || run.message === undefined : next.action === "run";
    return isBusy || site.twin ? [] : machine;
  });
}
