import type { Transaction } from "../../store/transaction.js";
import { grants, machines, type MachineRecord, type RunRecord } from "../registry/records.js";
import type { Registry } from "../registry/registry.js";
import { choose, describeWork, type Choice, type Verdict } from "./choice.js";
import { cancelRun, currentStep, failStep, linked, openRun, openRunOf, workflowOf } from "./run.js";

export type Course = (Verdict & { action: "run"; run: RunRecord }) | (Verdict & { action: "wait" | "disk" });

const running = (run: RunRecord): Course => ({ action: "run", reason: describeWork(run.workflow, run.rule), run });

const isFor = (choice: Choice, run: RunRecord): boolean =>
  choice.action === "run" && choice.workflow.name === run.workflow && choice.rule === run.rule;

const overruled = ({ action, reason }: Choice): string => (action === "run" ? `${reason} comes first now` : reason);

/** Undefined if the Run has ended by this netboot. */
function continueRun(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  run: RunRecord,
  rebooted: boolean,
): Course | undefined {
  const step = currentStep(run);
  const always = workflowOf(tx, run).repeat === "always";
  if (step.state === "Running" && step.configFetched && step.until === "callback" && !always) {
    return {
      action: "disk",
      reason: `it has fetched its config, and workflow "${run.workflow}" waits for its callback`,
    };
  }
  // A Pi whose ROM was given U-Boot or UEFI asks again as that, in the same boot.
  const chained = tx.get(grants, run.id)?.handout.rpi !== undefined && machine.boot?.firmware !== "rpi";
  if (step.state === "Running" && rebooted) {
    // Until the kernel is asked for, nothing has run, and booting again costs nothing.
    if (step.kernel) failStep(registry, tx, run, "reboot", `the machine rebooted before ${awaited(run)}`);
    else if (always && !chained) cancelRun(registry, tx, machine, "the machine netbooted again");
  }
  // A retry has no deadline, so one for a Run that never ran anything must still be what the rules want.
  if (step.state === "Pending" && !run.booted) {
    const choice = choose(registry, tx, machine);
    if (!isFor(choice, run)) cancelRun(registry, tx, machine, overruled(choice));
  }
  const open = openRunOf(tx, linked(tx.get(machines, machine.id)));
  if (!open) return undefined;
  return machine.spec.hold ? { action: "wait", reason: "it is held" } : running(open);
}

/** What the current step waits for, to follow "before". */
export function awaited(run: RunRecord): string {
  const { until, kernel } = currentStep(run);
  if (until === "kernel" || !kernel) return "its kernel was sent";
  return until === "ignition" ? "it fetched its Ignition config" : "it called back";
}

/**
 * Settles what a machine that wants to boot does now, opening or ending its Run to suit. `rebooted` says that it has
 * started over since it was last told, rather than come to a later stage of the same boot.
 */
export function steer(registry: Registry, tx: Transaction, id: string, rebooted: boolean): Course {
  const read = (): MachineRecord => linked(tx.get(machines, id));
  const started = openRunOf(tx, read());
  const course = started?.state === "Running" ? continueRun(registry, tx, read(), started, rebooted) : undefined;
  if (course) return course;

  // A Run that hasn't started binds nobody: the rules as they are now decide.
  const choice = choose(registry, tx, read());
  const pending = openRunOf(tx, read());
  if (pending && isFor(choice, pending)) return running(pending);
  const machine = cancelRun(registry, tx, read(), overruled(choice));
  return choice.action === "run" ? running(openRun(registry, tx, machine, choice)) : choice;
}
