// What people ask of one machine.
import { Refusal } from "../../documents/problems.js";
import type { Workflow } from "../../resources/kinds.js";
import type { Transaction } from "../../store/transaction.js";
import { didYouMean } from "../../text/spelling.js";
import { freshBinding } from "../claims/bind.js";
import { checked } from "../machine/due-work.js";
import { hardwareMeant } from "../machine/may-write.js";
import { whyForce } from "../machine/next-boot.js";
import { Site } from "../machine/site.js";
import { after } from "../machine/transition.js";
import { overwrites, workflowFor, type Work } from "../machine/work.js";
import { bindings, isProvisioned, machines, occupiedBy, uuidOf, type MachineRecord } from "../records/index.js";
import { inQuarantine } from "../records/quarantine.js";
import { requireMachine, type Registry } from "../registry.js";
import { firstWriteOf } from "../render/writes.js";
import { trusting } from "../runs/nics.js";
import { cancelRun, currentStep, endToken, machineOf, openRun, openRunOf } from "../runs/run.js";
import { stopRun } from "../runs/steps.js";

/** Stores what it changes, and returns the words for that. */
type Action = (machine: MachineRecord, registry: Registry, tx: Transaction) => string;

const CANCELLED = "somebody cancelled it";

const refusal = ({ spec }: MachineRecord, why: string): Refusal =>
  new Refusal("conflict", `Machine "${spec.name}" ${why}`);

/** A boot step's config may partition, which isn't known until it is rendered. */
const mayNeedForce = (workflow: Workflow): boolean =>
  overwrites(workflow) || workflow.steps.some((step) => step.do === "boot");

/** Opens a Run that no rule chose, and returns the machine as it then is. */
function ask(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  asked: Pick<Work, "workflow" | "forced">,
): MachineRecord {
  const site = new Site(registry, tx, machine);
  const work = { ...asked, cause: "asked" } as const;
  const workflow = workflowFor(site.catalog, work);
  if (!workflow) {
    const hint = didYouMean(asked.workflow, site.catalog.workflows.keys());
    throw new Refusal("missing", `Workflow "${asked.workflow}" doesn't exist.${hint}`);
  }
  const { name, hold } = machine.spec;
  const open = site.openRun;
  if (hold) throw refusal(machine, "is held");
  if (!site.approved || site.twin) throw refusal(machine, `needs \`bootsmith approve ${name}\` first`);
  if (open?.state === "Running")
    throw refusal(machine, `is running workflow "${open.workflow}": wait for that, or \`bootsmith cancel ${name}\``);
  const occupied = occupiedBy(machine.lifecycle.failure) && firstWriteOf(workflow) !== undefined;
  const stake = occupied ? "is Occupied" : overwrites(workflow) ? whyForce(machine, site) : undefined;
  if (stake && !asked.forced)
    throw refusal(
      machine,
      `${stake}, and workflow "${workflow.name}" may overwrite it: to run it all the same, use --force`,
    );
  const free = cancelRun(registry, tx, machine, `workflow "${workflow.name}" was asked for`);
  const forced = (asked.forced && mayNeedForce(workflow)) || undefined;
  const forcedFor = forced && hardwareMeant(free.lifecycle, uuidOf(free));
  return machineOf(tx, openRun(registry, tx, free, checked(free, site, { ...work, forced, forcedFor })));
}

const approve: Action = (machine, registry, tx) => {
  const approved = after(trusting(machine), { type: "approved", approval: "approved" });
  // Approving each NIC of one new machine mustn't install it twice, so this takes a twin that has a disk to lose.
  const { twin } = new Site(registry, tx, approved);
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
  if (rerun) ask(registry, tx, cleared, rerun);
  // Its values stay. Its config is made again, since a corrected Template may be what the retry is for.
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

const cancel: Action = (machine, registry, tx) => {
  const { consent, release } = machine.lifecycle;
  const run = openRunOf(tx, machine);
  const asked = run?.cause === "asked";
  if (consent && !asked && !run?.wrote) {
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

const ACTIONS = { approve, retry, reprovision, cancel };
export type ActionName = keyof typeof ACTIONS;
export const ACTION_NAMES = Object.keys(ACTIONS) as ActionName[];

const confirmed = (tx: Transaction, name: string): MachineRecord =>
  tx.put(machines, { ...requireMachine(tx, name), confirmed: true });

export function act(registry: Registry, action: ActionName, name: string): Promise<MachineRecord> {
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
    return machine;
  });
}

export function runWorkflow(
  registry: Registry,
  name: string,
  workflow: string,
  force: boolean,
): Promise<MachineRecord> {
  return registry.db.transact((tx) => ask(registry, tx, confirmed(tx, name), { workflow, forced: force }));
}
