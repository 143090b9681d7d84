import { Refusal } from "../../documents/problems.js";
import type { Inventory } from "../../inventory/inventory.js";
import { lookAt } from "../../inventory/look.js";
import { inventoryChanges } from "../../match/changes.js";
import { compileMatch, describeMismatch } from "../../match/matcher.js";
import { equalsStored } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { MachineContext } from "../machine/context.js";
import { after } from "../machine/transition.js";
import { inventories, isInUse, machines, runs, uuidOf, type MachineRecord, type RunRecord } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { firstWriteOf } from "../render/writes.js";
import { describeHardware, hardwareOf } from "../rules/hardware.js";
import { inventoryOf, matchRules } from "../rules/matches.js";
import { advanceRun } from "./advance.js";
import { guardRun } from "./guard.js";
import { joinNics, yieldTo, type NicConflict } from "./nics.js";
import { cancelRun, currentStep, mustExist, machineOf, openRunOf, withStep, workflowOf } from "./run.js";
import { stopRun, succeedStep } from "./steps.js";

const CHANGES_SHOWN = 20;

function store(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  inventory: Inventory,
  by: "agent" | "api",
): void {
  const before = inventoryOf(tx, machine);
  const { id } = tx.put(inventories, { id: machine.inventory?.id ?? machine.id, inventory });
  const same = equalsStored(before, inventory);
  const version = (machine.inventory?.version ?? 0) + Number(!same);
  // What is PUT proves nothing about a disk.
  const seen = after(machine, {
    type: "inventoried",
    uuid: inventory.uuid,
    look: by === "agent" ? lookAt(inventory) : undefined,
  });
  const stored = tx.put(machines, { ...seen, inventory: { id, by, taken: registry.clock(), version } });
  const changes = before ? inventoryChanges(before, inventory) : [];
  if (changes.length > 0) {
    const more = changes.length > CHANGES_SHOWN ? `; and ${changes.length - CHANGES_SHOWN} more` : "";
    const message = `its hardware changed: ${changes.slice(0, CHANGES_SHOWN).join("; ")}${more}`;
    registry.announce(tx, stored, { type: "inventory-changed", level: "warn", message });
  } else {
    registry.announce(tx, stored, { type: "inventory", message: `inventory taken${before ? ", with no change" : ""}` });
  }
  const catalog = registry.catalog(tx);
  const hardware = hardwareOf(stored, matchRules(tx, stored, catalog), catalog);
  if (!hardware) return;
  const level = hardware.mismatches.length > 0 ? "warn" : "info";
  registry.announce(tx, stored, { type: "hardware", level, message: describeHardware(hardware) });
}

const conflictWith = ({ mac, owner }: NicConflict): string =>
  `its NIC ${mac} belongs to Machine "${owner.spec.name}"; if they are one machine, list both MACs in one Machine`;

/** Inventory from elsewhere, on an administrator's word. */
export function putInventory(
  registry: Registry,
  name: string,
  inventory: Inventory,
  record?: (tx: Transaction) => void,
): Promise<void> {
  return registry.db.transact((tx) => {
    record?.(tx);
    const machine = requireMachine(tx, name);
    store(registry, tx, machine, inventory, "api");
    const conflict = joinNics(registry, tx, machine.id, inventory, true);
    if (conflict) throw new Refusal("conflict", `Machine "${machine.spec.name}": ${conflictWith(conflict)}`);
  });
}

/** Why the machine isn't what its claim asked for, now that the claim's Run has looked at it. */
function misfit(registry: Registry, tx: Transaction, machine: MachineRecord, run: RunRecord): string | undefined {
  const { claim, matched } = new MachineContext(registry, tx, machine);
  if (run.cause !== "claim" || !claim?.match) return undefined;
  const mismatches = compileMatch(claim.match).mismatches(matched.facts);
  if (mismatches.length === 0) return undefined;
  return `the machine no longer fits claim "${claim.name}": ${mismatches.map(describeMismatch).join("; ")}`;
}

/** Ends the Run's inventory step with what the agent found. */
export function takeInventory(registry: Registry, tx: Transaction, open: RunRecord, inventory: Inventory): void {
  const read = (): MachineRecord => mustExist(tx.get(machines, open.machine));
  store(registry, tx, read(), inventory, "agent");
  const conflict = joinNics(registry, tx, open.machine, inventory);
  if (conflict && yieldTo(registry, tx, read(), conflict)) return;
  if (
    conflict &&
    isInUse(read().lifecycle) &&
    !isInUse(conflict.owner.lifecycle) &&
    !conflict.owner.lifecycle.failure
  ) {
    // Or the other record would install the same disk at its own first netboot.
    const message = conflictWith({ mac: conflict.mac, owner: read() });
    tx.put(machines, after(cancelRun(registry, tx, conflict.owner, message), { type: "conflictFound", message }));
  }
  const run = mustExist(tx.get(runs, open.id));
  if (currentStep(run).state !== "Running") return;
  const objection = conflict ? conflictWith(conflict) : misfit(registry, tx, read(), run);
  const looked = withLook(registry, tx, run, inventory);
  if (objection) return stopRun(registry, tx, looked, objection);
  succeedStep(registry, tx, withStep(looked, { exitCode: 0 }));
  if (looked.look?.result !== "blank") judgeLook(registry, tx, open.machine);
}

export const withLook = (registry: Registry, tx: Transaction, run: RunRecord, inventory: Inventory): RunRecord => ({
  ...run,
  look: { ...lookAt(inventory), time: registry.clock(), uuid: uuidOf(machineOf(tx, run)) },
});

/** Tells of a refusal at once, rather than when the machine next asks, unless its inventory has changed the rules' choice. */
function judgeLook(registry: Registry, tx: Transaction, id: string): void {
  if (!openRunOf(tx, mustExist(tx.get(machines, id)))?.looks) return;
  const decision = advanceRun(registry, tx, id, false);
  if (decision.action !== "run" || !decision.run.look) return;
  const workflow = workflowOf(tx, decision.run);
  guardRun(registry, tx, decision.run, workflow, firstWriteOf(workflow));
}
