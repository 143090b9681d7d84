import type { Transaction } from "../../store/transaction.js";
import { nextBoot, type BootDecision } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import { describeWork, isSameWork, withChecks, workflowFor } from "../machine/work.js";
import { machines, runs, runSecrets, type MachineRecord, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { OUTSIDER_PATIENCE_S } from "../render/boot.js";
import { IGNITION } from "../render/urls.js";
import { hardwareOf } from "../rules/hardware.js";
import { isChained, isWanted } from "./guard.js";
import { isPlanStale } from "./plan.js";
import {
  cancelRun,
  currentStep,
  mustExist,
  machineOf,
  mayBeInstalled,
  openRun,
  openRunOf,
  withStep,
  workflowOf,
} from "./run.js";
import { awaited, failStep, stopRun } from "./steps.js";

type Decision = BootDecision<{ run: RunRecord }>;

const running = (run: RunRecord): Decision => ({ action: "run", reason: describeWork(run), run });

/** Until a Run has changed something, it must still be what the rules want, and its check of the hardware still hold. */
function isOutdated(registry: Registry, tx: Transaction, run: RunRecord, rebooted: boolean): boolean {
  const machine = machineOf(tx, run);
  if (!isWanted(registry, tx, machine, run)) return true;
  const { catalog, matched } = new MachineContext(registry, tx, machine);
  const today = withChecks(catalog, machine, mustExist(workflowFor(catalog, run)), run);
  if (JSON.stringify(today) !== JSON.stringify(workflowOf(tx, run))) return true;
  if (rebooted && isPlanStale(registry, tx, machine, run)) return true;
  const done = run.steps.slice(0, run.step).map((step) => step.do);
  if (run.hardwareProfile === undefined || !done.includes("assert")) return false;
  // The one reboot that is expected comes straight after the check, on the way to a boot step.
  const expected = currentStep(run).do === "boot" && run.due !== undefined;
  if (rebooted && !expected && done.includes("inventory")) return true;
  return hardwareOf(machine, matched, catalog)?.state === "Failed";
}

/** The machine can't have got past Ignition: the daemon that it had to have its config from is gone. */
function isOrphaned(registry: Registry, tx: Transaction, run: RunRecord): boolean {
  const { kernel, configFetched, until } = currentStep(run);
  if (!registry.db.shared || !kernel || configFetched || until === "kernel") return false;
  const { server, rendered } = mustExist(tx.get(runSecrets, run.id));
  return IGNITION in rendered.files && !registry.isOurs(new URL(server).hostname);
}

/** Ends the attempt that the machine has rebooted in. Until the kernel is asked for, or the agent takes its step, that costs nothing. */
function noteReboot(registry: Registry, tx: Transaction, machine: MachineRecord, run: RunRecord): void {
  const step = currentStep(run);
  const why = `the machine rebooted before ${awaited(run)}`;
  if (isOrphaned(registry, tx, run))
    return failStep(registry, tx, run, "orphaned", `its daemon was lost before ${awaited(run)}`);
  if (step.do === "boot" ? step.kernel : step.session) return failStep(registry, tx, run, "reboot", why);
  // The discovery OS has given up on reaching us, and another try would keep somebody's PC from its disk again.
  const gaveUp = step.do === "inventory" && registry.clock() - (run.started ?? 0) > OUTSIDER_PATIENCE_S * 1000;
  if (gaveUp && new MachineContext(registry, tx, machine).outsider) return stopRun(registry, tx, run, why);
  if (workflowOf(tx, run).repeat === "always" && !isChained(tx, machine, run) && run.cause !== "asked")
    cancelRun(registry, tx, machine, "the machine netbooted again");
}

/** Undefined if the Run has ended by this netboot, or must give way. */
function continueRun(registry: Registry, tx: Transaction, run: RunRecord, rebooted: boolean): Decision | undefined {
  const step = currentStep(run);
  const { repeat } = workflowOf(tx, run);
  if (step.state === "Running" && mayBeInstalled(step) && repeat === "once") {
    if (rebooted && !step.rebooted) tx.put(runs, withStep(run, { rebooted: true }));
    const awaits = step.until === "callback" ? "its callback" : "its installIgnition to be fetched";
    const has = step.do === "install" ? "its disk is written" : "it has fetched its config";
    return { action: "disk", reason: `${has}, and workflow "${run.workflow}" waits for ${awaits}` };
  }
  if (step.state === "Running" && rebooted) noteReboot(registry, tx, machineOf(tx, run), run);
  const machine = machineOf(tx, run);
  const open = openRunOf(tx, machine);
  if (!open || (!open.acted && isOutdated(registry, tx, open, rebooted))) return undefined;
  return machine.spec.hold ? { action: "disk", reason: "it is held" } : running(open);
}

/**
 * Settles which Run a machine that wants to boot is in, opening or ending one to suit `nextBoot`. `rebooted` says that
 * it has started over since it was last told, rather than come to a later stage of the same boot.
 */
export function advanceRun(registry: Registry, tx: Transaction, id: string, rebooted: boolean): Decision {
  const started = openRunOf(tx, mustExist(tx.get(machines, id)));
  const continued = started?.state === "Running" ? continueRun(registry, tx, started, rebooted) : undefined;
  if (continued) return continued;

  // Until a Run has changed something, the rules as they are now decide.
  const machine = mustExist(tx.get(machines, id));
  const decision = nextBoot(machine, new MachineContext(registry, tx, machine));
  const open = openRunOf(tx, machine);
  const same = open && decision.action === "run" && isSameWork(decision.work, open);
  if (same && open.state === "Pending") return running(open);
  const overruled = decision.action === "run" ? `${decision.reason} comes first now` : decision.reason;
  const why = same ? "it starts over, since its workflow or the hardware may have changed" : overruled;
  const free = cancelRun(registry, tx, machine, why);
  return decision.action === "run" ? running(openRun(registry, tx, free, decision.work)) : decision;
}
