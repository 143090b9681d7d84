import { Refusal } from "../../resources/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { machines, type MachineRecord } from "../registry/records.js";
import { requireMachine, type Registry } from "../registry/registry.js";
import { cancelRun } from "./run.js";

type Action = (
  machine: MachineRecord,
  registry: Registry,
  tx: Transaction,
) => { changed: MachineRecord; message: string };

const approve: Action = (machine) => ({ changed: { ...machine, approved: true }, message: "approved" });

const retry: Action = (machine) => {
  const { name } = machine.spec;
  if (!machine.failure) {
    const hint = machine.provisioned ? `; to install it again, use \`bootsmith reprovision ${name}\`` : "";
    throw new Refusal("conflict", `Machine "${name}" hasn't failed${hint}`);
  }
  return { changed: { ...machine, failure: undefined, installed: undefined }, message: "cleared to try again" };
};

const reprovision: Action = (machine, registry, tx) => ({
  changed: {
    ...cancelRun(registry, tx, machine, "the machine is to be reprovisioned"),
    provisioned: undefined,
    diskless: undefined,
    failure: undefined,
    installed: undefined,
    rulesRun: undefined,
  },
  message: "handed back to the rules, which may overwrite its disk at its next netboot",
});

const ACTIONS = { approve, retry, reprovision };
export type ActionName = keyof typeof ACTIONS;
export const ACTION_NAMES = Object.keys(ACTIONS) as ActionName[];

export function act(registry: Registry, action: ActionName, name: string): Promise<MachineRecord> {
  return registry.db.transact((tx) => {
    const { changed, message } = ACTIONS[action](requireMachine(tx, name), registry, tx);
    registry.announce(tx, changed, { type: action, message });
    return tx.put(machines, changed);
  });
}
