// Puts `mayWrite`'s answer into effect on a Run.
import type { Workflow } from "../../resources/kinds.js";
import { onlyLooks, writesDisk } from "../../resources/steps.js";
import type { Transaction } from "../../store/transaction.js";
import { mayWrite, type Permission } from "../machine/may-write.js";
import { nextBoot, type NoStep } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import { after } from "../machine/transition.js";
import { isSameWork, TAKE_INVENTORY, workflowFor } from "../machine/work.js";
import { machines, runs, runSecrets, uuidOf, type MachineRecord, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { stepWrites } from "../render/writes.js";
import { isDiscoverable } from "../rules/discovery.js";
import { closeLog } from "./logs.js";
import { cancelRun, closeRun, currentStep, factsOf, mustExist, machineOf, pendingSteps, restartRun } from "./run.js";

const LAPSED = "the look at its disks is over 15 minutes old, or was at other hardware";

/** A Run keeps the steps that it started with, but not an `overwrite` that has since been taken away. */
function permissionOf(registry: Registry, tx: Transaction, run: RunRecord, begun: Workflow, now?: number): Permission {
  const machine = machineOf(tx, run);
  const overwrite = begun.overwrite && workflowFor(registry.catalog(tx), run)?.overwrite;
  return mayWrite(machine.lifecycle, run, { workflow: { ...begun, overwrite }, uuid: uuidOf(machine), now });
}

/** Ends a Run whose look found something, or proved nothing. Its machine boots its own disk from then on. */
function refuse(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  workflow: Workflow,
  { answer, detail }: Extract<Permission, { detail: string }>,
): void {
  const found = answer === "occupied";
  const why = `${detail}, so ${found ? "nothing was written" : "its disks aren't known to be blank, and nothing was written"}`;
  const state = found ? "Cancelled" : "Failed";
  if (currentStep(run).state === "Running") closeLog(tx, run, `${state}: ${why}`);
  const closed = closeRun(registry, tx, run, state, why);
  const message = `${found ? "it is Occupied" : `workflow "${run.workflow}" failed`}: ${why}`;
  const kind = found ? "occupied" : "look";
  const machine = tx.put(
    machines,
    after(closed, { type: "writeRefused", run: factsOf(run, workflow, closed), kind, message }),
  );
  if (found) registry.announce(tx, machine, { type: "occupied", level: "warn", run: run.id, message });
}

/** For a Run that needs a look and can't have one. Returns the reason, which names both ways to go on. */
export function withoutLook(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  workflow: Workflow,
  why: string,
): string {
  const { spec, lifecycle } = machineOf(tx, run);
  // Consent was given, for other hardware. As a failure, this is what the next `reprovision` is taken to mean.
  if (lifecycle.consent?.by === "reprovision") {
    const detail = `it netboots with another UUID than the one that was meant, and ${why}`;
    refuse(registry, tx, run, workflow, { answer: "unproven", detail });
  }
  const ways = `\`bootsmith reprovision ${spec.name}\`, or \`overwrite: true\` in the workflow, writes without a look`;
  return `workflow "${run.workflow}" may write only blank disks, and can't look at them: ${why}; ${ways}`;
}

/** Puts a look before the current step, which hasn't been tried yet. */
function lookAgain(tx: Transaction, run: RunRecord): void {
  const secrets = mustExist(tx.get(runSecrets, run.id));
  const { workflow: before, firstWrite } = secrets.plan;
  const workflow = { ...before, steps: before.steps.toSpliced(run.step, 0, TAKE_INVENTORY) };
  const plan = { ...secrets.plan, workflow, firstWrite: firstWrite === undefined ? undefined : firstWrite + 1 };
  tx.put(runSecrets, { ...secrets, plan });
  const steps = [...run.steps.slice(0, run.step), ...pendingSteps(workflow).slice(run.step)];
  tx.put(runs, { ...run, steps, looks: true, look: undefined });
}

/** `look`: the caller is to start the Run with a look. `again`: the Run has changed or ended, so decide afresh. */
export type GuardDecision = NoStep | { readonly action: "go" | "look" | "again" };

/** Decides on a Run whose step `firstWrite` may write a disk, before its current step is handed out. */
export function guardRun(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  workflow: Workflow,
  firstWrite: number | undefined,
): GuardDecision {
  if (firstWrite === undefined) return { action: "go" };
  const permission = permissionOf(registry, tx, run, workflow, registry.clock());
  if (permission.answer === "yes") return { action: "go" };
  if (permission.answer === "moved")
    return { action: "disk", reason: `workflow "${run.workflow}" began on hardware with another UUID` };
  if (permission.answer !== "look") {
    refuse(registry, tx, run, workflow, permission);
    return { action: "again" };
  }
  const machine = machineOf(tx, run);
  if (!isDiscoverable(registry.catalog(tx), machine)) {
    const why = `there is no discovery OS for ${machine.boot?.arch ?? ""}`;
    return { action: "disk", reason: withoutLook(registry, tx, run, workflow, why) };
  }
  if (run.state === "Pending") return { action: run.looks ? "go" : "look" };
  const step = currentStep(run);
  // A step of the agent's reports the disks afresh before it is told which to write.
  if (onlyLooks(step) || (run.acted && (run.step < firstWrite || writesDisk(step)))) return { action: "go" };
  if (!run.acted) restartRun(registry, tx, run, run.look ? LAPSED : "it must look at the disks first");
  else if (step.attempts === 0) lookAgain(tx, run);
  else refuse(registry, tx, run, workflow, { answer: "unproven", detail: LAPSED });
  return { action: "again" };
}

/** A Pi whose ROM was given U-Boot or UEFI asks again as that, in the same boot. */
export const isChained = (tx: Transaction, machine: MachineRecord, run: RunRecord): boolean =>
  machine.boot?.firmware !== "rpi" && tx.get(runSecrets, run.id)?.rendered.rpi !== undefined;

/** Whether a Run that has changed nothing yet is still what the rules, its claim or its asker want. */
export function isWanted(registry: Registry, tx: Transaction, stored: MachineRecord, run: RunRecord): boolean {
  const machine = isChained(tx, stored, run)
    ? { ...stored, boot: { ...stored.boot, firmware: "rpi" as const } }
    : stored;
  const decision = nextBoot(machine, new MachineContext(registry, tx, machine));
  return decision.action === "run" && isSameWork(decision.work, run);
}

/**
 * Records that the machine is about to be given what its current step acts with: a kernel, a config, a script or the
 * names of disks. Returns the Run as it then is, or if the step may write a disk and mustn't, ends it.
 */
export function beginAct(registry: Registry, tx: Transaction, run: RunRecord): RunRecord | undefined {
  const { plan, rendered } = mustExist(tx.get(runSecrets, run.id));
  const { workflow } = plan;
  if (run.wrote || !stepWrites(workflow, run.step, rendered))
    return run.acted ? run : tx.put(runs, { ...run, acted: true });
  const machine = machineOf(tx, run);
  if (!run.acted && !isWanted(registry, tx, machine, run)) {
    cancelRun(registry, tx, machine, "it is no longer what the machine should run");
    return undefined;
  }
  const permission = permissionOf(registry, tx, run, workflow);
  if (permission.answer === "yes") {
    const written = after(machine, { type: "writeBegan", run: factsOf(run, workflow, machine) });
    tx.put(machines, written.lifecycle.disk === "installed" ? written : { ...written, system: undefined });
    return tx.put(runs, { ...run, acted: true, wrote: true });
  }
  if ("detail" in permission) refuse(registry, tx, run, workflow, permission);
  else if (run.acted) refuse(registry, tx, run, workflow, { answer: "unproven", detail: LAPSED });
  else restartRun(registry, tx, run, LAPSED);
  return undefined;
}
