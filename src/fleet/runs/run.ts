import type { Workflow } from "../../resources/kinds.js";
import { provisions, stepName } from "../../resources/steps.js";
import { newId } from "../../store/database.js";
import { changed, type Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { runSecrets, isSpokenFor, machines, runs } from "../records/index.js";
import type { MachineRecord, RunRecord, StepRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { closeLog, deleteLogs } from "./logs.js";
import { describeWork, ruleKey, withChecks, workflowFor, type Work } from "../machine/work.js";

const RUNS_KEPT = 20;
const TOKEN_GRACE_MS = 3_600_000;

export const NO_FAILURE = { failure: undefined, installed: undefined, rerun: undefined } as const;

export const PROVISIONED = {
  ...NO_FAILURE,
  provisioned: true,
  diskless: undefined,
  released: undefined,
  releasing: undefined,
} as const;

/** Follows an id that was written in the same commit as its record. */
export function linked<T>(record: T | undefined): T {
  if (record === undefined) throw new Error("a record that another refers to is missing");
  return record;
}

export const currentStep = (run: RunRecord): StepRecord => linked(run.steps[run.step]);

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
  linked(reader.get(runSecrets, run.id)).plan.workflow;

export function pendingSteps(workflow: Workflow): StepRecord[] {
  return workflow.steps.map((step) => ({
    name: stepName(step),
    do: step.do,
    state: "Pending",
    attempts: 0,
  }));
}

export function withStep(run: RunRecord, change: Partial<StepRecord>): RunRecord {
  return changed(run, { steps: run.steps.with(run.step, changed(currentStep(run), change)) });
}

export function openRun(registry: Registry, tx: Transaction, machine: MachineRecord, work: Work): RunRecord {
  const catalog = registry.catalog(tx);
  const run = tx.put(runs, {
    id: newId(),
    machine: machine.id,
    workflow: work.workflow,
    cause: work.cause,
    rule: work.rule,
    claim: work.claim,
    hardwareProfile: work.hardwareProfile,
    looksFirst: work.looksFirst,
    forced: work.forced,
    state: "Pending",
    opened: registry.clock(),
    step: 0,
    steps: pendingSteps(withChecks(catalog, machine, linked(workflowFor(catalog, work)), work)),
  });
  tx.put(machines, changed(machine, { openRun: run.id, runs: trimRuns(tx, [...(machine.runs ?? []), run.id]) }));
  registry.announce(tx, machine, {
    type: "run-opened",
    run: run.id,
    message: `Run opened: ${describeWork(work)}`,
  });
  return run;
}

/** Deletes all but the latest Runs, and returns those. */
export function trimRuns(tx: Transaction, ids: readonly string[], keep = RUNS_KEPT): string[] {
  const kept = ids.slice(Math.max(ids.length - keep, 0));
  for (const id of ids.slice(0, ids.length - kept.length)) {
    deleteLogs(tx, linked(tx.get(runs, id)));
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

/** True if a started Run may have written a system to the disk. */
function mayHaveInstalled(reader: Reader, run: RunRecord): boolean {
  const workflow = workflowOf(reader, run);
  return workflow.repeat === "once" && provisions(workflow) && Boolean(run.acted);
}

/** True if its disk may hold a system that we put there or were told of. */
export function mayHaveSystem(reader: Reader, machine: MachineRecord): boolean {
  const run = openRunOf(reader, machine);
  return isSpokenFor(machine) || (run?.state === "Running" && mayHaveInstalled(reader, run));
}

/** What the end of a Run means for its machine. */
function consequence(reader: Reader, run: RunRecord, machine: MachineRecord, silent: boolean): Partial<MachineRecord> {
  const workflow = workflowOf(reader, run);
  const { cause, forced } = run;
  if (cause === "release" && run.state === "Succeeded") return { releasing: undefined };
  if (workflow.repeat === "always" && cause !== "release")
    return run.state === "Succeeded" && provisions(workflow) ? { diskless: true } : {};
  if (run.state === "Failed") {
    // Or the `retry` that was meant for this Run would also lift the failure that stopped the machine before it.
    if (cause === "asked" && machine.failure && !machine.rerun && !mayHaveInstalled(reader, run)) return {};
    const { until, configFetched } = currentStep(run);
    const odds = silent && until === "callback" && configFetched ? "probably" : "perhaps";
    return {
      failure: `workflow "${run.workflow}" failed: ${run.message ?? ""}`,
      installed: mayHaveInstalled(reader, run) && cause !== "release" ? odds : machine.installed,
      rerun: cause === "asked" ? { workflow: run.workflow, forced } : undefined,
    };
  }
  const byRule = cause === "rule" || cause === "default";
  const rulesRun = byRule ? [...(machine.rulesRun ?? []), ruleKey(run.rule)] : machine.rulesRun;
  const claim = cause === "claim" && machine.claim ? { ...machine.claim, done: run.workflow } : machine.claim;
  if (provisions(workflow)) return { ...PROVISIONED, rulesRun, claim };
  return { rulesRun, claim, ...(machine.rerun?.workflow === run.workflow && NO_FAILURE) };
}

export function endRun(
  registry: Registry,
  tx: Transaction,
  open: RunRecord,
  state: "Succeeded" | "Failed" | "Cancelled",
  message?: string,
  silent = false,
): void {
  const ended = registry.clock();
  const cancelled = state === "Cancelled";
  const run = tx.put(runs, {
    ...open,
    state,
    message,
    ended,
    due: cancelled ? undefined : ended + TOKEN_GRACE_MS,
    steps: open.steps.map((step): StepRecord =>
      step.state === "Pending" || step.state === "Running" ? { ...step, state: "Cancelled" } : step,
    ),
  });
  const machine = linked(tx.get(machines, run.machine));
  tx.put(machines, {
    ...machine,
    openRun: undefined,
    ...(!cancelled && consequence(tx, run, machine, silent)),
  });
  if (cancelled) endToken(tx, run.id);
  registry.announce(tx, machine, {
    type: `run-${state.toLowerCase()}`,
    level: state === "Failed" ? "warn" : "info",
    run: run.id,
    message: `Run of workflow "${run.workflow}" ${state}${message ? `: ${message}` : ""}`,
  });
}

/** Cancels the machine's open Run, if it has one, and returns the machine as it then is. */
export function cancelRun(registry: Registry, tx: Transaction, machine: MachineRecord, why: string): MachineRecord {
  const run = openRunOf(tx, machine);
  if (run && currentStep(run).state === "Running") closeLog(tx, run, `Cancelled: ${why}`);
  if (run) endRun(registry, tx, run, "Cancelled", why);
  return linked(tx.get(machines, machine.id));
}
