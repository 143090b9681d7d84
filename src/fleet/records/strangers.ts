import type { Transaction } from "../../store/transaction.js";
import { isStranger, machines, runs, type MachineRecord } from "./index.js";

/** The indexes that hold strangers, in the order in which they make room. */
export const STRANGERS = ["transient", "unconfirmed"] as const;

/** How far a walk has come in each. */
export type Place = Partial<Record<(typeof STRANGERS)[number], string>>;

/** The records that may make room for others, the first to go first. It moves `place` on as it goes. */
export function* strangers(tx: Transaction, place: Place = {}): Generator<MachineRecord> {
  for (const index of STRANGERS) {
    for (const machine of tx.list(machines, { index, after: place[index] })) {
      place[index] = machine.id;
      // The index doesn't know what this transaction has made of the record.
      if (isStranger(machine)) yield machine;
    }
  }
}

/** None of a stranger's Runs ever started, so they have no tokens and no logs. */
export function evict(tx: Transaction, stranger: MachineRecord): void {
  for (const id of stranger.runs ?? []) tx.delete(runs, id);
  tx.delete(machines, stranger.id);
}
