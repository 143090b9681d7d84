// What people ask of one machine.
import { Refusal } from "../../documents/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { freshBinding } from "../claims/bind.js";
import { MachineContext } from "../machine/context.js";
import { after } from "../machine/transition.js";
import { bindings, isProvisioned, machines, uuidOf, type MachineRecord } from "../records/index.js";
import { inQuarantine } from "../records/quarantine.js";
import { requireMachine, type Registry } from "../registry.js";
import { ask, refusal } from "../runs/ask.js";
import { trusting } from "../runs/nics.js";
import { cancelRun, currentStep, endToken, machineOf, openRunOf } from "../runs/run.js";
import { stopRun } from "../runs/steps.js";
import { withdrawPower } from "../switching/outbox.js";
import { audit, type Caller } from "./audit.js";
import { askPower } from "./power.js";

/** An action stores its changes, and returns a description of them. */
type Action = (machine: MachineRecord, registry: Registry, tx: Transaction) => string;

const CANCELLED = "somebody cancelled it";

const approve: Action = (machine, registry, tx) => {
  const approved = after(trusting(machine), { type: "approved", approval: "approved" });
  // Approving each NIC of one new machine mustn't install it twice, so this takes a twin that has a disk to lose.
  const { twin } = new MachineContext(registry, tx, approved);
  tx.put(machines, twin ? after(approved, { type: "approved", approval: "separate" }) : approved);
  return "approved";
};

/** Gives up on an installer that never called back, although its machine has since started over. */
function failIfStuck(machine: MachineRecord, registry: Registry, tx: Transaction): MachineRecord {
  const run = openRunOf(tx, machine);
  if (run?.state !== "Running" || machine.lifecycle.failure) return machine;
  const { name } = machine.spec;
  if (!currentStep(run).rebooted)
    throw refusal(
      machine,
      `is running workflow "${run.workflow}": if that is stuck, \`bootsmith cancel ${name}\` and then retry`,
    );
  stopRun(registry, tx, run, "the machine started over before the step ended, and somebody retried it");
  endToken(tx, run.id);
  return machineOf(tx, run);
}

const retry: Action = (named, registry, tx) => {
  const machine = failIfStuck(named, registry, tx);
  const { failure } = machine.lifecycle;
  if (!failure) {
    const hint = `; to install it again, use \`bootsmith reprovision ${machine.spec.name}\``;
    throw refusal(machine, `hasn't failed${isProvisioned(machine.lifecycle) ? hint : ""}`);
  }
  const cleared = tx.put(machines, after(machine, { type: "retried" }));
  const { rerun } = failure;
  if (rerun) ask(registry, tx, cleared, { ...rerun, retried: true });
  // The binding keeps its values. Its config is rendered again, since the retry may be for a corrected Template.
  const binding = rerun ? undefined : tx.get(bindings, machine.id);
  if (binding) tx.put(bindings, { ...binding, frozen: undefined, config: { state: "Pending" } });
  return failure.kind === "run" ? "cleared to try again" : "cleared to be looked at again";
};

const reprovision: Action = (machine, registry, tx) => {
  const binding = tx.get(bindings, machine.id);
  if (binding) tx.put(bindings, freshBinding(binding));
  const stopped = cancelRun(registry, tx, machine, "the machine is to be reprovisioned");
  // Or its last system could go on fetching a config whose values have been dropped.
  if (binding && stopped.tokenRun !== undefined) endToken(tx, stopped.tokenRun);
  tx.put(machines, after(stopped, { type: "reprovisioned", uuid: uuidOf(machine) }));
  return `handed back to ${binding ? "its claim" : "the rules"}, which may overwrite its disk at its next netboot`;
};

const cancelWork: Action = (machine, registry, tx) => {
  const { consent, release } = machine.lifecycle;
  const run = openRunOf(tx, machine);
  const asked = run?.cause === "asked";
  if (consent && !asked && !run?.wrote && !run?.erasedRoot) {
    tx.put(machines, after(cancelRun(registry, tx, machine, CANCELLED), { type: "consentWithdrawn" }));
    return `its \`${consent.by}\` was taken back`;
  }
  if (release?.onRelease && !asked) {
    tx.put(machines, after(cancelRun(registry, tx, machine, CANCELLED), { type: "onReleaseWaived" }));
    return `workflow "${release.onRelease.workflow}", which its release asked for, was cancelled`;
  }
  if (!run) throw refusal(machine, "has no open Run");
  if (asked && !run.acted) {
    cancelRun(registry, tx, machine, CANCELLED);
  } else if (run.state === "Running") {
    // It fails, which stops the machine: were it only cancelled, the rules would start it again at once.
    stopRun(registry, tx, run, CANCELLED);
    // Its configs would still be served to a machine that has its kernel.
    if (currentStep(run).do === "boot") endToken(tx, run.id);
  } else {
    throw refusal(machine, "would be given that Run again: change its rule or claim, or hold the machine");
  }
  return `its Run of workflow "${run.workflow}" was cancelled`;
};

const cancel: Action = (machine, registry, tx) => {
  const withdrawn = withdrawPower(registry, tx, machine);
  try {
    return [cancelWork(machine, registry, tx), withdrawn ?? []].flat().join(", and ");
  } catch (error) {
    // `cancelWork` refuses before it changes anything, so the withdrawal can stand alone.
    if (withdrawn !== undefined && error instanceof Refusal) return withdrawn;
    throw error;
  }
};

const ACTIONS = { approve, retry, reprovision, cancel };
export type ActionName = keyof typeof ACTIONS;
export const ACTION_NAMES = Object.keys(ACTIONS) as ActionName[];

const confirmed = (tx: Transaction, name: string): MachineRecord =>
  tx.put(machines, { ...requireMachine(tx, name), confirmed: true });

export function act(
  registry: Registry,
  action: ActionName,
  name: string,
  by?: Caller,
  reboot = false,
): Promise<MachineRecord> {
  return registry.db.transact((tx) => {
    const unquarantine = (): void => {
      if (action !== "cancel" && inQuarantine(tx))
        tx.put(machines, after(requireMachine(tx, name), { type: "unquarantined" }));
    };
    // The quarantine would refuse the Run that `retry` asks for again, and `cancel` puts back what came before consent.
    if (confirmed(tx, name).lifecycle.failure?.rerun && action === "retry") unquarantine();
    const message = ACTIONS[action](requireMachine(tx, name), registry, tx);
    unquarantine();
    const machine = requireMachine(tx, name);
    registry.announce(tx, machine, { type: action, message });
    if (reboot) askPower(registry, tx, machine, "reboot", by);
    audit(registry, tx, by, {
      action,
      detail: reboot ? "reboot" : undefined,
      changes: [{ kind: "Machine", name: machine.spec.name }],
    });
    return machine;
  });
}

export function runWorkflow(
  registry: Registry,
  name: string,
  workflow: string,
  force: boolean,
  by?: Caller,
  reboot = false,
): Promise<MachineRecord> {
  return registry.db.transact((tx) => {
    const machine = ask(registry, tx, confirmed(tx, name), { workflow, forced: force });
    const changes = [{ kind: "Machine", name: machine.spec.name }];
    if (reboot) askPower(registry, tx, machine, "reboot", by);
    const detail = `${workflow}${force ? ", forced" : ""}${reboot ? ", reboot" : ""}`;
    audit(registry, tx, by, { action: "run", detail, changes });
    return machine;
  });
}
