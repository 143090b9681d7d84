import type { Workflow } from "../../resources/kinds.js";
import { installs, onlyLooks, provisions, stepName } from "../../resources/steps.js";
import { newId } from "../../store/database.js";
import { changed, type Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { isOutsider } from "../machine/context.js";
import { after, type RunFacts } from "../machine/transition.js";
import { describeWork, ruleKey, withChecks, workflowFor, type Work } from "../machine/work.js";
import { machines, runs, runSecrets, uuidOf } from "../records/index.js";
import type { MachineRecord, RunRecord, StepRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { closeLog, deleteLogs } from "./logs.js";

const RUNS_KEPT = 20;
const TOKEN_GRACE_MS = 3_600_000;

/** For a record that must exist, since its id was written in the same commit. */
export function mustExist<T>(record: T | undefined): T {
  if (record === undefined) throw new Error("a record that another refers to is missing");
  return record;
}

export const currentStep = (run: RunRecord): StepRecord => mustExist(run.steps[run.step]);

/** The installer has its config, and what the step still waits for may come from the system that it writes. */
export const mayBeInstalled = ({ configFetched, until }: StepRecord): boolean =>
  Boolean(configFetched) && (until === "callback" || until === "installIgnition");

export const machineOf = (reader: Reader, run: RunRecord): MachineRecord =>
  mustExist(reader.get(machines, run.machine));

export function openRunOf(reader: Reader, machine: MachineRecord): RunRecord | undefined {
  return machine.openRun === undefined ? undefined : reader.get(runs, machine.openRun);
}

/** The Run before one that has just been opened, if it was of the same workflow and came to an end. */
export function previousRun(reader: Reader, run: RunRecord): RunRecord | undefined {
  const history =
    run.state === "Pending" && run.cause !== "asked" ? reader.get(machines, run.machine)?.runs : undefined;
  const last = reader.get(runs, history?.at(-2) ?? "");
  return last?.workflow === run.workflow && last.state !== "Cancelled" ? last : undefined;
}

/** The workflow as it was when the Run started. */
export const workflowOf = (reader: Reader, run: RunRecord): Workflow =>
  mustExist(reader.get(runSecrets, run.id)).plan.workflow;

export function pendingSteps(workflow: Workflow): StepRecord[] {
  return workflow.steps.map((step) => ({ name: stepName(step), do: step.do, state: "Pending", attempts: 0 }));
}

export function withStep(run: RunRecord, change: Partial<StepRecord>): RunRecord {
  return changed(run, { steps: run.steps.with(run.step, changed(currentStep(run), change)) });
}

export function openRun(registry: Registry, tx: Transaction, machine: MachineRecord, work: Work): RunRecord {
  const catalog = registry.catalog(tx);
  const { workflow, cause, rule, claim, twin, hardwareProfile, inventoryFirst, forced, forcedFor, install, offered } =
    work;
  const steps = pendingSteps(withChecks(catalog, machine, mustExist(workflowFor(catalog, work)), work));
  const run = tx.put(runs, {
    id: newId(),
    machine: machine.id,
    workflow,
    cause,
    rule,
    claim,
    twin,
    hardwareProfile,
    inventoryFirst,
    forced,
    forcedFor,
    install,
    offered,
    retried: work.retried ?? (machine.lifecycle.consent?.by === "retry" || undefined),
    state: "Pending",
    opened: registry.clock(),
    step: 0,
    steps,
  });
  tx.put(machines, changed(machine, { openRun: run.id, runs: trimRuns(tx, [...(machine.runs ?? []), run.id]) }));
  registry.announce(tx, machine, { type: "run-opened", run: run.id, message: `Run opened: ${describeWork(work)}` });
  return run;
}

/** Deletes all but the latest Runs, and returns those. */
export function trimRuns(tx: Transaction, ids: readonly string[], keep = RUNS_KEPT): string[] {
  const kept = ids.slice(Math.max(ids.length - keep, 0));
  for (const id of ids.slice(0, ids.length - kept.length)) {
    deleteLogs(tx, mustExist(tx.get(runs, id)));
    tx.delete(runs, id);
    tx.delete(runSecrets, id);
  }
  return kept;
}

export function endToken(tx: Transaction, runId: string): void {
  const run = tx.get(runs, runId);
  tx.delete(runSecrets, runId);
  if (run?.due !== undefined) tx.put(runs, { ...run, due: undefined });
}

export function factsOf(run: RunRecord, workflow: Workflow, machine: MachineRecord): RunFacts {
  const { cause, forced, wrote, install } = run;
  const leaves = cause === "release" || !provisions(workflow) ? "nothing" : installs(workflow) ? "system" : "diskless";
  const repeats = workflow.repeat === "always" && cause !== "release";
  return {
    workflow: run.workflow,
    cause,
    rule: ruleKey(run.rule),
    leaves,
    repeats,
    forced,
    install,
    wrote,
    uuid: uuidOf(machine),
  };
}

/** Ends the Run's record. Returns its machine, which the caller stores once it knows what this means for it. */
export function closeRun(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  state: "Succeeded" | "Failed" | "Cancelled",
  message: string | undefined,
): MachineRecord {
  const ended = registry.clock();
  const unfinished = (step: StepRecord): boolean => step.state === "Pending" || step.state === "Running";
  const steps = run.steps.map((step): StepRecord => (unfinished(step) ? { ...step, state: "Cancelled" } : step));
  tx.put(runs, { ...run, state, message, ended, steps, due: ended + TOKEN_GRACE_MS });
  if (state === "Cancelled") endToken(tx, run.id);
  const machine = machineOf(tx, run);
  registry.announce(tx, machine, {
    type: `run-${state.toLowerCase() as Lowercase<typeof state>}`,
    level: state === "Failed" ? "warn" : "info",
    run: run.id,
    message: `Run of workflow "${run.workflow}" ${state}${message ? `: ${message}` : ""}`,
  });
  return { ...machine, openRun: undefined };
}

/** `reported` says that the machine itself told of a failure, and so surely didn't finish its install. */
export function endRun(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  state: "Succeeded" | "Failed" | "Cancelled",
  message?: string,
  reported = false,
): MachineRecord {
  const workflow = run.state === "Pending" ? undefined : workflowOf(tx, run);
  const machine = closeRun(registry, tx, run, state, message);
  if (!workflow) return tx.put(machines, machine);
  const facts = factsOf(run, workflow, machine);
  if (state === "Succeeded") return tx.put(machines, after(machine, { type: "runSucceeded", run: facts }));
  const step = currentStep(run);
  const failed = state === "Failed";
  const stopped = after(machine, {
    type: "runStopped",
    run: facts,
    failed,
    message: `workflow "${run.workflow}" ${failed ? "failed" : "was stopped after it had begun to write"}: ${message ?? ""}`,
    looking: Boolean(run.looks) && !run.look && step.do === "inventory",
    outsider: onlyLooks(step) && isOutsider(registry, machine),
    unheard: !reported && mayBeInstalled(step),
  });
  return tx.put(machines, stopped);
}

/** Cancels the machine's open Run, if it has one, and returns the machine as it then is. */
export function cancelRun(registry: Registry, tx: Transaction, machine: MachineRecord, why: string): MachineRecord {
  const run = openRunOf(tx, machine);
  if (run && currentStep(run).state === "Running") closeLog(tx, run, `Cancelled: ${why}`);
  return run ? endRun(registry, tx, run, "Cancelled", why) : mustExist(tx.get(machines, machine.id));
}

/** Cancels a Run that has only looked at its machine, and opens the same work again. */
export function restartRun(registry: Registry, tx: Transaction, run: RunRecord, why: string): void {
  const work = { ...run, looks: undefined };
  const machine = cancelRun(registry, tx, machineOf(tx, run), why);
  if (workflowFor(registry.catalog(tx), work)) openRun(registry, tx, machine, work);
}
