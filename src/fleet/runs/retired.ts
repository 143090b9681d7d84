// MACs that left the registry while their machines had something to lose.
import type { Transaction } from "../../store/transaction.js";
import { after } from "../machine/transition.js";
import { configuration, isInUse, occupiedBy, retiredMacs } from "../records/index.js";
import type { MachineRecord, RetiredMac } from "../records/index.js";

/** Remembers MACs that are leaving a machine. Returns what they are if they come back, if that isn't a new machine. */
export function retire(tx: Transaction, machine: MachineRecord, macs: readonly string[]): string | undefined {
  const { lifecycle, spec } = machine;
  const provisioned = isInUse(lifecycle) || undefined;
  const occupied = occupiedBy(lifecycle.failure)?.message;
  const held = spec.hold || undefined;
  const status = provisioned ? "provisioned" : occupied ? "Occupied" : held && "held";
  if (status === undefined || machine.simulated) return undefined;
  if (macs.length > 0 && !tx.get(configuration, "retired")) tx.put(configuration, { id: "retired" });
  for (const id of macs) tx.put(retiredMacs, { id, uuids: lifecycle.uuids, provisioned, occupied, held });
  return status;
}

/** The machine once it has a retired MAC. Only one that nobody has declared takes its hold. */
export function withRetired(machine: MachineRecord, { uuids, provisioned, occupied, held }: RetiredMac): MachineRecord {
  const returned = after(machine, { type: "returned", uuids, occupied });
  const guarded = provisioned ? after(returned, { type: "declaredProvisioned" }) : returned;
  return held && !machine.declared ? { ...guarded, spec: { ...guarded.spec, hold: true } } : guarded;
}
