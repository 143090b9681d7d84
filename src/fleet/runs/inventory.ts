import { isDeepStrictEqual } from "node:util";
import type { Inventory } from "../../inventory/inventory.js";
import { inventoryChanges } from "../../match/changes.js";
import { compileMatch, describeMismatch } from "../../match/matcher.js";
import { Refusal } from "../../documents/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { describeHardware, hardwareOf } from "../rules/hardware.js";
import { claims, inventories, machines, runs, type MachineRecord, type RunRecord } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { inventoryOf, matchRules } from "../rules/matches.js";
import { joinNics, yieldTo, type Rival } from "./nics.js";
import { cancelRun, currentStep, linked, mayHaveSystem, withStep } from "./run.js";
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
  const same = isDeepStrictEqual(before, JSON.parse(JSON.stringify(inventory)));
  const version = (machine.inventory?.version ?? 0) + Number(!same);
  const stored = tx.put(machines, { ...machine, inventory: { id, by, taken: registry.clock(), version } });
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

const conflictWith = ({ mac, owner }: Rival): string =>
  `its NIC ${mac} belongs to Machine "${owner.spec.name}"; if they are one machine, list both MACs in one Machine`;

/** Inventory from elsewhere, on an administrator's word. */
export function putInventory(registry: Registry, name: string, inventory: Inventory): Promise<void> {
  return registry.db.transact((tx) => {
    const machine = requireMachine(tx, name);
    store(registry, tx, machine, inventory, "api");
    const rival = joinNics(registry, tx, machine.id, inventory, true);
    if (rival) throw new Refusal("conflict", `Machine "${machine.spec.name}": ${conflictWith(rival)}`);
  });
}

/** Why the machine isn't what its claim asked for, now that the claim's Run has looked at it. */
function misfit(registry: Registry, tx: Transaction, machine: MachineRecord, run: RunRecord): string | undefined {
  const claim = run.cause === "claim" && machine.claim ? tx.get(claims, machine.claim.id)?.spec : undefined;
  if (!claim?.match) return undefined;
  const mismatches = compileMatch(claim.match).mismatches(matchRules(tx, machine, registry.catalog(tx)).facts);
  if (mismatches.length === 0) return undefined;
  return `the machine no longer fits claim "${claim.name}": ${mismatches.map(describeMismatch).join("; ")}`;
}

/** Ends the Run's inventory step with what the agent found. */
export function takeInventory(registry: Registry, tx: Transaction, open: RunRecord, inventory: Inventory): void {
  const read = (): MachineRecord => linked(tx.get(machines, open.machine));
  store(registry, tx, read(), inventory, "agent");
  const rival = joinNics(registry, tx, open.machine, inventory);
  if (rival && yieldTo(registry, tx, read(), rival)) return;
  if (rival && mayHaveSystem(tx, read()) && !mayHaveSystem(tx, rival.owner) && !rival.owner.failure) {
    // Or the other record would install the same disk at its own first netboot.
    const failure = conflictWith({ mac: rival.mac, owner: read() });
    tx.put(machines, { ...cancelRun(registry, tx, rival.owner, failure), failure });
  }
  const run = linked(tx.get(runs, open.id));
  if (currentStep(run).state !== "Running") return;
  const objection = rival ? conflictWith(rival) : misfit(registry, tx, read(), run);
  if (objection) stopRun(registry, tx, run, objection);
  else succeedStep(registry, tx, withStep(run, { exitCode: 0 }));
}
