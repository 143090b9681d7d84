import type { EventType } from "../../resources/event-types.js";
import { Workflow } from "../../resources/kinds.js";
import { disklessOf, installOf, type Step, type StepOf } from "../../resources/steps.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { milliseconds } from "../../text/duration.js";
import { after } from "../machine/transition.js";
import {
  machines,
  runs,
  runSecrets,
  type MachineRecord,
  type RunRecord,
  type RunSecrets,
  type StepRecord,
} from "../records/index.js";
import type { Registry } from "../registry.js";
import { ANSWERS, IGNITION, INSTALL_IGNITION, runPath, templateFile, USER_DATA } from "../render/urls.js";
import { describeHardware, judge } from "../rules/hardware.js";
import { matchRules } from "../rules/matches.js";
import { closeLog } from "./logs.js";
import { currentStep, endRun, endToken, mustExist, machineOf, pendingSteps, withStep, workflowOf } from "./run.js";

/** How long a machine has to come for a step. Inventory takes no time of its own, so its timeout is for this. */
export const arrivalTime = (step: Step): string => (step.do === "inventory" ? step.timeout : "15m");

export const stepOf = (reader: Reader, run: RunRecord): Step => mustExist(workflowOf(reader, run).steps[run.step]);

const titleOf = (run: RunRecord): string => `step ${run.step + 1} (${currentStep(run).name})`;

export function announce(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  type: EventType,
  message: string,
  level: "info" | "warn" = "info",
): void {
  registry.announce(tx, mustExist(tx.get(machines, run.machine)), { type, level, run: run.id, message });
}

/** What ends a boot step. By default, that is the last thing that the machine must fetch in order to install. */
function untilOf(
  { until }: StepOf<"boot">,
  { repeat }: Workflow,
  { rendered, token }: RunSecrets,
): StepRecord["until"] {
  const { files, args } = rendered;
  const hasConfig = IGNITION in files || INSTALL_IGNITION in files;
  if (until !== undefined) return until === "ignition" && !hasConfig ? "kernel" : until;
  if (!hasConfig && (USER_DATA in files || ANSWERS in files)) return "template";
  if (repeat === "always") return hasConfig ? "ignition" : "kernel";
  if (rendered.linksInstallIgnition && IGNITION in files) return "installIgnition";
  if (hasConfig) return "ignition";
  return args.includes(`${runPath(token)}/${templateFile("")}`) ? "template" : "kernel";
}

/** Begins an attempt at the Run's current step, which `secrets` was prepared for. */
export function startStep(registry: Registry, tx: Transaction, open: RunRecord, secrets: RunSecrets): void {
  const now = registry.clock();
  const { workflow } = secrets.plan;
  const machine = mustExist(tx.get(machines, open.machine));
  if (machine.tokenRun !== undefined && machine.tokenRun !== open.id) endToken(tx, machine.tokenRun);
  tx.put(runSecrets, secrets);
  tx.put(machines, { ...after(machine, { type: "runStarted", cause: open.cause }), tokenRun: open.id });

  const begun = open.state === "Pending" ? { ...open, started: now, steps: pendingSteps(workflow) } : open;
  const run = { ...begun, state: "Running", message: undefined } as const;
  const step = stepOf(tx, run);
  if (step.do === "assert") return assertHardware(registry, tx, run, step);
  const until = step.do === "boot" ? untilOf(step, workflow, secrets) : undefined;
  const { target } = secrets.rendered;
  const { name, attempts, excused, message, disks } = currentStep(run);
  tx.put(runs, {
    ...run,
    system: secrets.rendered.system ?? run.system,
    steps: run.steps.with(run.step, {
      name,
      do: step.do,
      state: "Running",
      attempts: attempts + 1,
      excused,
      message,
      disks: target ? [target.identity] : disks,
      until,
    }),
    due: now + milliseconds(step.do === "boot" ? step.timeout : arrivalTime(step)),
  });
  const again = attempts > 0 ? `, attempt ${attempts + 1}` : "";
  announce(registry, tx, run, "step-started", `${titleOf(run)} started${again}`);
}

/** The daemon judges, so the step begins and ends in one commit. */
function assertHardware(registry: Registry, tx: Transaction, open: RunRecord, step: StepOf<"assert">): void {
  const run = withStep(open, { state: "Running", attempts: 1 });
  const catalog = registry.catalog(tx);
  const { facts, hardwareProfile } = matchRules(tx, mustExist(tx.get(machines, run.machine)), catalog);
  const name = step.hardwareProfile ?? hardwareProfile;
  if (name === undefined) {
    // The inventory just taken may have shown that the rule which gave it one no longer fits.
    return run.hardwareProfile === undefined
      ? stopRun(registry, tx, run, "the machine has no hardware profile, and the step names none")
      : succeedStep(registry, tx, run, "the machine has no hardware profile any more");
  }
  const { settled, hardwareProfiles } = mustExist(tx.get(runSecrets, run.id)).plan;
  const kept = hardwareProfiles.find((profile) => profile.name === name);
  const profile = (settled ? kept : undefined) ?? catalog.hardwareProfiles.get(name) ?? mustExist(kept);
  const result = judge(profile, facts);
  const verdict = `the machine ${describeHardware(result)}`;
  if (result.state === "Failed") return stopRun(registry, tx, run, verdict);
  if (result.state === "Warning") announce(registry, tx, run, "step-warning", `${titleOf(run)}: ${verdict}`, "warn");
  succeedStep(registry, tx, run, verdict);
}

/** What an installed system tells as it calls back. */
export type Login = Pick<NonNullable<MachineRecord["system"]>, "address" | "hostKeys">;

export function succeedStep(
  registry: Registry,
  tx: Transaction,
  open: RunRecord,
  message?: string,
  login?: Login,
): void {
  closeLog(tx, open, message === undefined ? "Succeeded" : `Succeeded: ${message}`);
  const run = withStep(open, { state: "Succeeded", message });
  if (run.system && (installOf(stepOf(tx, run)) ?? disklessOf(stepOf(tx, run))))
    tx.put(machines, { ...machineOf(tx, run), system: { ...run.system, hostKeys: [], ...login } });
  if (run.step + 1 === run.steps.length) return void endRun(registry, tx, run, "Succeeded");
  const next = { ...run, step: run.step + 1 };
  const step = stepOf(tx, next);
  if (step.do === "assert") return assertHardware(registry, tx, next, step);
  // A system that was booted may run for as long as it likes. An agent comes straight back, or reboots.
  const last = run.steps.slice(0, next.step).findLast((done) => done.do !== "assert");
  const expected = last?.session !== undefined && last.do !== "install";
  tx.put(runs, { ...next, due: expected ? registry.clock() + milliseconds(arrivalTime(step)) : undefined });
}

/** Fails the current step and its Run, whatever retries are left. */
export function stopRun(registry: Registry, tx: Transaction, run: RunRecord, why: string, reported = false): void {
  if (currentStep(run).state === "Running") closeLog(tx, run, `Failed: ${why}`);
  endRun(registry, tx, withStep(run, { state: "Failed", message: why }), "Failed", `${titleOf(run)}: ${why}`, reported);
}

/** How we learnt that an attempt is over: the machine said so, started over, fell silent, or lost its daemon. */
export type Sign = "report" | "reboot" | "timeout" | "orphaned";

/** Ends the current attempt. The step is handed out again if it has a retry left. */
export function failStep(registry: Registry, tx: Transaction, run: RunRecord, sign: Sign, why: string): void {
  const { attempts, configFetched, until, kernel } = currentStep(run);
  const excused = (currentStep(run).excused ?? 0) + Number(sign === "orphaned");
  const step = stepOf(tx, run);
  // Unless the machine says that it failed, it may have installed and only not told us. A retry would wipe that.
  const unsure = sign !== "report" && (configFetched || (sign === "timeout" && until === "callback" && kernel));
  // An `always` workflow needs no retry of a boot: its next netboot is matched afresh.
  const afresh = step.do === "boot" && workflowOf(tx, run).repeat === "always";
  // An install's retries are for a machine that lost its power. What it reports would only happen again.
  const final = sign === "report" && installOf(step) !== undefined;
  if (unsure || afresh || final || attempts - excused > step.retries)
    return stopRun(registry, tx, run, why, sign === "report");
  closeLog(tx, run, `Failed: ${why}`);
  const due = step.do === "boot" ? undefined : registry.clock() + milliseconds(arrivalTime(step));
  tx.put(runs, { ...withStep(run, { state: "Pending", excused: excused || undefined, message: why }), due });
  const when = step.do === "boot" ? " at the next netboot" : "";
  announce(registry, tx, run, "step-failed", `${titleOf(run)}: ${why}; it is tried again${when}`, "warn");
}

/** What the current step waits for, to follow "before". */
export function awaited(run: RunRecord): string {
  const { do: kind, until, kernel, session } = currentStep(run);
  if (kind === "install" && until) return "the installed system called back";
  if (kind !== "boot") return session === undefined ? "the discovery OS came for it" : "the step ended";
  if (until === "kernel" || !kernel) return "its kernel was sent";
  if (until === "callback") return "it called back";
  return `it fetched its ${until === "ignition" ? "Ignition config" : until === "template" ? "answer file" : "installIgnition"}`;
}
