import type { Workflow } from "../../resources/kinds.js";
import { newId } from "../../store/database.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { grants, machines, runs } from "../registry/records.js";
import type { MachineRecord, RunRecord, StepRecord } from "../registry/records.js";
import type { Registry } from "../registry/registry.js";
import { describeWork, ruleKey, type Work } from "./choice.js";

const RUNS_KEPT = 20;
const TOKEN_GRACE_MS = 3_600_000;

/** Follows an id that was written in the same commit as its record. */
export function linked<T>(record: T | undefined): T {
  if (record === undefined) throw new Error("a record that another refers to is missing");
  return record;
}

export const currentStep = (run: RunRecord): StepRecord => linked(run.steps[run.step]);

export function openRunOf(reader: Reader, machine: MachineRecord): RunRecord | undefined {
  return machine.openRun === undefined ? undefined : reader.get(runs, machine.openRun);
}

/** The workflow as it was when the Run started. */
export const workflowOf = (reader: Reader, run: RunRecord): Workflow =>
  linked(reader.get(grants, run.id)).plan.workflow;

export function pendingSteps(workflow: Workflow): StepRecord[] {
  return workflow.steps.map((step) => ({
    name: step.name ?? `${step.do} ${step.bootProfile}`,
    state: "Pending",
    attempts: 0,
  }));
}

export function withStep(run: RunRecord, change: Partial<StepRecord>): RunRecord {
  return { ...run, steps: run.steps.with(run.step, { ...currentStep(run), ...change }) };
}

export function openRun(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  { workflow, rule }: Work,
): RunRecord {
  const run = tx.put(runs, {
    id: newId(),
    machine: machine.id,
    workflow: workflow.name,
    rule,
    state: "Pending",
    opened: registry.clock(),
    step: 0,
    steps: pendingSteps(workflow),
  });
  tx.put(machines, { ...machine, openRun: run.id, runs: trimRuns(tx, [...(machine.runs ?? []), run.id]) });
  registry.announce(tx, machine, {
    type: "run-opened",
    run: run.id,
    message: `Run opened: ${describeWork(workflow.name, rule)}`,
  });
  return run;
}

/** Deletes all but the latest Runs, and returns those. */
export function trimRuns(tx: Transaction, ids: readonly string[], keep = RUNS_KEPT): string[] {
  const kept = ids.slice(Math.max(ids.length - keep, 0));
  for (const id of ids.slice(0, ids.length - kept.length)) {
    tx.delete(runs, id);
    tx.delete(grants, id);
  }
  return kept;
}

export function endToken(tx: Transaction, runId: string): void {
  const run = tx.get(runs, runId);
  tx.delete(grants, runId);
  if (run?.due !== undefined) tx.put(runs, { ...run, due: undefined });
}

/** True if a started Run may have written a system to the disk. */
export function mayHaveInstalled(reader: Reader, run: RunRecord): boolean {
  const { repeat, provisions = true } = workflowOf(reader, run);
  return repeat === "once" && provisions && Boolean(run.booted);
}

/** What the end of a Run means for its machine. */
function consequence(reader: Reader, run: RunRecord, machine: MachineRecord, silent: boolean): Partial<MachineRecord> {
  const { repeat, provisions = true } = workflowOf(reader, run);
  if (repeat === "always") return run.state === "Succeeded" && provisions ? { diskless: true } : {};
  if (run.state === "Failed") {
    const { until, configFetched } = currentStep(run);
    const odds = silent && until === "callback" && configFetched ? "probably" : "perhaps";
    return {
      failure: `workflow "${run.workflow}" failed: ${run.message ?? ""}`,
      installed: mayHaveInstalled(reader, run) ? odds : undefined,
    };
  }
  const rulesRun = [...(machine.rulesRun ?? []), ruleKey(run.rule)];
  return provisions ? { rulesRun, provisioned: true, diskless: undefined } : { rulesRun };
}

function endRun(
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
  if (run) endRun(registry, tx, run, "Cancelled", why);
  return linked(tx.get(machines, machine.id));
}

export function succeedStep(registry: Registry, tx: Transaction, open: RunRecord): void {
  const run = withStep(open, { state: "Succeeded", message: undefined });
  if (run.step + 1 === run.steps.length) endRun(registry, tx, run, "Succeeded");
  else tx.put(runs, { ...run, step: run.step + 1, due: undefined });
}

/** How we learnt that an attempt is over: the machine said so, started over, or fell silent. */
export type Sign = "report" | "reboot" | "timeout";

/** Ends the current attempt. The step is handed out again at the next netboot if it has a retry left. */
export function failStep(registry: Registry, tx: Transaction, run: RunRecord, sign: Sign, why: string): void {
  const { name, attempts, configFetched, until, kernel } = currentStep(run);
  const { steps, repeat } = workflowOf(tx, run);
  const message = `step ${run.step + 1} (${name}): ${why}`;
  // Unless the machine says that it failed, it may have installed and only not told us. A retry would wipe that.
  const unsure = sign !== "report" && (configFetched || (sign === "timeout" && until === "callback" && kernel));
  // An `always` workflow needs no retry: its next netboot is matched afresh.
  if (unsure || repeat === "always" || attempts > linked(steps[run.step]).retries) {
    return endRun(
      registry,
      tx,
      withStep(run, { state: "Failed", message: why }),
      "Failed",
      message,
      sign === "timeout",
    );
  }
  tx.put(runs, { ...withStep(run, { state: "Pending", message: why }), due: undefined });
  registry.announce(tx, linked(tx.get(machines, run.machine)), {
    type: "step-failed",
    level: "warn",
    run: run.id,
    message: `${message}; it is tried again at the next netboot`,
  });
}
