// Orders go into the store in the commit of whatever asks for them, and power/scheduler.ts carries them out.
import { POWER_DEEDS, type PowerAction } from "../../resources/power-status.js";
import { newId } from "../../store/database.js";
import type { Transaction } from "../../store/transaction.js";
import { MachineContext } from "../machine/context.js";
import { powers, type ClaimRecord, type MachineRecord, type PowerOrder } from "../records/index.js";
import type { Registry } from "../registry.js";
import { givenPower } from "./settings.js";

export function newOrder({ clock }: Registry, action: PowerAction, more: Partial<PowerOrder> = {}): PowerOrder {
  const now = clock();
  return { id: newId(), action, asked: now, due: now, ...more };
}

/** An order is parked after its last try, until its machine's state can be read again. */
export const unparked = (order: PowerOrder, now: number): PowerOrder =>
  order.due === undefined ? { ...order, due: now, failures: undefined } : order;

/** What is left of an order that is given up: a cycle that may have cut the power must still bring it back. */
export const restoringOrder = (registry: Registry, { cut }: PowerOrder): PowerOrder | undefined =>
  cut ? newOrder(registry, "on", { cut, restores: true }) : undefined;

/** A parked order may be days old, and a claim's or a restoring one can lapse, so none of those stands for a person's. */
const isRepeatOf = (earlier: PowerOrder, action: PowerAction): boolean =>
  earlier.action === action && earlier.due !== undefined && earlier.claim === undefined && !earlier.restores;

/** A person's order replaces the one before it. Asking twice for one cycle gives one cycle, and `status` replaces nothing. */
export function orderPower(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  action: PowerAction,
  by: string | undefined,
): void {
  const now = registry.clock();
  const record = tx.get(powers, machine.id) ?? { id: machine.id };
  const { pending: earlier } = record;
  const stays = earlier && (action === "status" || isRepeatOf(earlier, action));
  const cut = action === "off" ? undefined : earlier?.cut;
  const order = stays ? unparked(earlier, now) : newOrder(registry, action, { by, cut });
  tx.put(powers, { ...record, pending: { ...order, insisted: now }, failure: undefined });
  const message = `it is to be ${POWER_DEEDS[action]}${by === undefined ? "" : `, as ${by} asked`}`;
  if (action !== "status") registry.announce(tx, machine, { type: "power-asked", message });
}

/** A claim only ever switches on, and leaves alone a person's order that ends with the machine on. */
export function switchOnFor(registry: Registry, tx: Transaction, machine: MachineRecord, claim: ClaimRecord): void {
  if (!givenPower(machine, new MachineContext(registry, tx, machine))) return;
  const record = tx.get(powers, machine.id) ?? { id: machine.id };
  if (record.pending?.action === "cycle" || record.pending?.action === "reboot") return;
  const about = { claim: claim.id, by: `claim "${claim.spec.name}"`, cut: record.pending?.cut };
  tx.put(powers, { ...record, pending: newOrder(registry, "on", about), failure: undefined });
}

/** Returns the words for what it did, if there was an order to withdraw. */
export function withdrawPower(registry: Registry, tx: Transaction, { id }: MachineRecord): string | undefined {
  const record = tx.get(powers, id);
  const { pending } = record ?? {};
  if (!record || !pending) return undefined;
  const left = pending.restores ? undefined : restoringOrder(registry, pending);
  tx.put(powers, { ...record, pending: left, failure: undefined });
  return `it is no longer to be ${POWER_DEEDS[pending.action]}${left ? ", and is switched on again if it is off by now" : ""}`;
}
