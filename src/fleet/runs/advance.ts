import type { Transaction } from "../../store/transaction.js";
import { hardwareOf } from "../rules/hardware.js";
import { runSecrets, machines, type MachineRecord, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { IGNITION } from "../render/urls.js";
import { choose, type Choice, type Verdict } from "../machine/next-boot.js";
import { cancelRun, currentStep, linked, openRun, openRunOf, workflowOf } from "./run.js";
import { awaited, failStep } from "./steps.js";
import { describeWork, isSameWork, withChecks, workflowFor } from "../machine/work.js";

export type Course = (Verdict & { action: "run"; run: RunRecord }) | (Verdict & { action: "wait" | "disk" });

const running = (run: RunRecord): Course => ({ action: "run", reason: describeWork(run), run });

const isFor = (choice: Choice, run: RunRecord): boolean => choice.action === "run" && isSameWork(choice.work, run);

const overruled = ({ action, reason }: Choice): string => (action === "run" ? `${reason} comes first now` : reason);

/** Until a Run has changed something, it must still be what the rules want, and its check of the hardware still hold. */
function isOutdated(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  run: RunRecord,
  rebooted: boolean,
): boolean {
  if (!isFor(choose(registry, tx, machine), run)) return true;
  const catalog = registry.catalog(tx);
  const today = withChecks(catalog, machine, linked(workflowFor(catalog, run)), run);
  if (JSON.stringify(today) !== JSON.stringify(workflowOf(tx, run))) return true;
  const done = run.steps.slice(0, run.step).map((step) => step.do);
  if (run.hardwareProfile === undefined || !done.includes("assert")) return false;
  // The one reboot that is expected comes straight after the check, on the way to a boot step.
  const expected = currentStep(run).do === "boot" && run.due !== undefined;
  if (rebooted && !expected && done.includes("inventory")) return true;
  return hardwareOf(machine, matchRules(tx, machine, catalog), catalog)?.state === "Failed";
}

/** The machine can't have got past Ignition: the daemon that it had to have its config from is gone. */
function isOrphaned(registry: Registry, tx: Transaction, run: RunRecord): boolean {
  const { kernel, configFetched, until } = currentStep(run);
  if (!registry.db.shared || !kernel || configFetched || until === "kernel") return false;
  const { server, handout } = linked(tx.get(runSecrets, run.id));
  return IGNITION in handout.files && !registry.isOurs(new URL(server).hostname);
}

/** Undefined if the Run has ended by this netboot, or must give way. */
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
  const chained = tx.get(runSecrets, run.id)?.handout.rpi !== undefined && machine.boot?.firmware !== "rpi";
  if (step.state === "Running" && rebooted) {
    // Until the kernel is asked for, or the agent takes its step, nothing has run, and booting again costs nothing.
    if (isOrphaned(registry, tx, run))
      failStep(registry, tx, run, "orphaned", `its daemon was lost before ${awaited(run)}`);
    else if (step.do === "boot" ? step.kernel : step.session)
      failStep(registry, tx, run, "reboot", `the machine rebooted before ${awaited(run)}`);
    else if (always && !chained && run.cause !== "asked")
      cancelRun(registry, tx, machine, "the machine netbooted again");
  }
  const open = openRunOf(tx, linked(tx.get(machines, machine.id)));
  if (!open) return undefined;
  if (currentStep(open).state === "Pending" && !open.acted && isOutdated(registry, tx, machine, open, rebooted))
    return undefined;
  return machine.spec.hold ? { action: "wait", reason: "it is held" } : running(open);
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
  const same = pending && isFor(choice, pending);
  if (same && pending.state === "Pending") return running(pending);
  const why = same ? "it starts over, since its workflow or the hardware may have changed" : overruled(choice);
  const machine = cancelRun(registry, tx, read(), why);
  return choice.action === "run" ? running(openRun(registry, tx, machine, choice.work)) : choice;
}
