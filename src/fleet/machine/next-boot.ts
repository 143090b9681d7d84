import { hasSystem, isProvisioned, type Failure, type MachineRecord } from "../records/index.js";
import { isDiscoverable } from "../rules/discovery.js";
import { checked, claimWork, hardwareWork, ruleWork } from "./due-work.js";
import type { MachineContext } from "./context.js";
import { describeWork, INVENTORY, overwrites, workflowFor, type Work } from "./work.js";

/** The machine is to poll, or to boot its disk. */
export type NoStep = { readonly reason: string } & ({ readonly action: "wait" } | { readonly action: "disk" });

/** What a machine is told when it netboots. `Next` is what it runs. */
export type BootDecision<Next = unknown> = ({ readonly action: "run"; readonly reason: string } & Next) | NoStep;

const command = (verb: string, { spec }: MachineRecord): string => `\`bootsmith ${verb} ${spec.name}\``;

const disk = (reason: string): NoStep => ({ action: "disk", reason });

/** A held machine never polls, and nor does one that may be somebody else's. */
export const waitOrDisk = (machine: MachineRecord, context: MachineContext, reason: string): NoStep => ({
  action: machine.spec.hold || context.outsider ? "disk" : "wait",
  reason,
});

/** With nothing to run, a machine that has something to boot isn't kept from it. */
function idle(machine: MachineRecord, context: MachineContext, reason: string, expected: boolean): NoStep {
  const { lifecycle } = machine;
  const boots = (lifecycle.disk === "occupied" || hasSystem(lifecycle)) && !lifecycle.consent && !lifecycle.claim;
  return expected && !boots ? waitOrDisk(machine, context, reason) : disk(reason);
}

/** Why overwriting the machine's disk takes --force, to follow its name. */
export function whyForce({ lifecycle }: MachineRecord, context: MachineContext): string | undefined {
  if (lifecycle.claim) return "is claimed";
  if (context.quarantined) return "is quarantined, so it may have a system newer than the backup";
  if (lifecycle.consent && !lifecycle.failure) return undefined;
  return hasSystem(lifecycle) || lifecycle.release ? "has a system" : undefined;
}

/** The work of an open Run that somebody asked for, unless its workflow has since become more than they agreed to. */
function askedWork(machine: MachineRecord, context: MachineContext): Work | undefined {
  const run = context.openRun;
  const workflow = run?.cause === "asked" ? workflowFor(context.catalog, run) : undefined;
  if (!run || !workflow || machine.spec.hold) return undefined;
  if (!run.forced && overwrites(workflow) && (whyForce(machine, context) ?? context.twin)) return undefined;
  return checked(machine, context, {
    workflow: run.workflow,
    cause: run.cause,
    forced: run.forced,
    forcedFor: run.forcedFor,
    install: run.install,
    retried: run.retried,
  });
}

export const describeFailure = ({ message, earlier }: Failure): string =>
  earlier ? `${describeFailure(earlier)}; then ${message}` : message;

function skipsLook(machine: MachineRecord, context: MachineContext, { rerun }: Failure): boolean {
  const work = rerun ? ({ ...rerun, cause: "asked" } as const) : dueWork(machine, context);
  return !hasSystem(machine.lifecycle) && "cause" in work && Boolean(workflowFor(context.catalog, work)?.overwrite);
}

/** What follows a failure, and the ways on. */
function stopped(machine: MachineRecord, context: MachineContext, failure: Failure): NoStep {
  const { lifecycle } = machine;
  const [what, retry, reprovision] = [
    describeFailure(failure),
    command("retry", machine),
    command(failure.rerun?.install ? `install ${failure.rerun.install.step.os}` : "reprovision", machine),
  ];
  if (failure.kind !== "run" && skipsLook(machine, context, failure))
    return disk(`${what}; ${retry} erases it, since its workflow now has \`overwrite: true\``);
  if (failure.kind === "occupied") return disk(`${what}; ${retry} looks again, and ${reprovision} erases it`);
  if (failure.kind === "look")
    return disk(
      `${what}; ${retry} looks again, and ${reprovision} or the workflow's \`overwrite: true\` writes without a look`,
    );
  if (failure.rerun) {
    const again = `${what}; ${retry} runs "${failure.rerun.workflow}" again${failure.rerun.forced ? ", over the system" : ""}`;
    if (isProvisioned(lifecycle)) return disk(`${again}; it is provisioned; ${reprovision} changes that`);
    if (lifecycle.disk !== "probablyInstalled" || !failure.wrote)
      return idle(
        machine,
        context,
        again,
        lifecycle.disk !== "probablyInstalled" && (failure.earlier?.kind ?? "run") === "run",
      );
  }
  if (lifecycle.disk === "probablyInstalled") {
    const ways = `if it works, declare it with \`provisioned: true\`; ${retry} installs it again`;
    return disk(`${what}. It had its config, so it may have a system: ${ways}`);
  }
  const reason = `${what}; ${retry} starts again`;
  return lifecycle.disk === "occupied" || isProvisioned(lifecycle)
    ? disk(reason)
    : waitOrDisk(machine, context, reason);
}

/** Why neither rules nor claims may touch the machine, or the inventory that must come first. */
function barrier(machine: MachineRecord, context: MachineContext): Work | NoStep | undefined {
  const { lifecycle, spec } = machine;
  if (lifecycle.failure) return stopped(machine, context, lifecycle.failure);
  if (isProvisioned(lifecycle)) return disk(`it is provisioned; ${command("reprovision", machine)} changes that`);
  if (spec.hold) return disk("it is held");
  const { twin } = context;
  if (twin === undefined) return undefined;
  if (twin.inventoryMayTell && context.approved && !context.outsider && isDiscoverable(context.catalog, machine))
    return { workflow: INVENTORY.name, cause: "inventory", twin: twin.name };
  const way = `if it isn't, ${command("approve", machine)}`;
  return disk(`it has the UUID of ${twin.name}, so it is probably that machine's second NIC; ${way}`);
}

function dueWork(machine: MachineRecord, context: MachineContext): Work | NoStep {
  const { release, consent, claim, chosen = false, rulesRun, disk: held } = machine.lifecycle;
  if (release?.onRelease) {
    const { workflow, claim } = release.onRelease;
    return checked(machine, context, { workflow, cause: "release", claim });
  }
  const { first, last, reserved } = claimWork(machine, context);
  if (first) return first;
  if ((release || (claim && held === "leftByClaim")) && consent?.by !== "reprovision") {
    const way = `${command("reprovision", machine)} hands it back to the rules`;
    return last ?? disk((claim && reserved) ?? `a claim released it, and another may have it; ${way}`);
  }
  const ruled = ruleWork(machine, context, reserved !== undefined);
  const withheld = ruled?.cause === "default" && context.outsider;
  const work = (withheld ? undefined : ruled) ?? last ?? hardwareWork(machine, context);
  if (work) return work;
  const approve = command("approve", machine);
  if (reserved !== undefined)
    return idle(machine, context, reserved + (context.approved ? "" : `, and needs ${approve}`), true);
  if (withheld) return disk(`no rule matches, and on a proxy network the default workflow needs ${approve}`);
  return idle(
    machine,
    context,
    rulesRun?.length ? "every rule that matches has run" : "no rule with a workflow matches",
    chosen,
  );
}

/** A machine that was diskless before a restore goes on as it was. */
const staysDiskless = ({ lifecycle }: MachineRecord, context: MachineContext, work: Work): boolean =>
  Boolean(lifecycle.diskless) &&
  (work.cause === "inventory" || workflowFor(context.catalog, work)?.repeat === "always");

/** A machine that may be somebody else's waits this long, which leaves it time to restart within a minute. */
const OUTSIDER_WAIT_MS = 55_000;

/** What a new machine with nothing to run does while `bootsmith install` waits for one. */
function asCandidate(machine: MachineRecord, context: MachineContext): BootDecision<{ work: Work }> | undefined {
  const { candidate } = context;
  if (!candidate || candidate.declined || context.twin) return undefined;
  const { inventory, lifecycle } = machine;
  const isSeen = inventory?.by === "agent" && inventory.taken >= candidate.since;
  const isLooking = context.openRun?.state === "Running";
  if (context.outsider && candidate.age > OUTSIDER_WAIT_MS && !isLooking && !(isSeen && lifecycle.disk === "blank"))
    return undefined;
  if (isSeen || lifecycle.failure || !context.approved || !isDiscoverable(context.catalog, machine))
    return { action: "wait", reason: "somebody is being asked whether to install it" };
  const work = { workflow: INVENTORY.name, cause: "inventory", offered: true } as const;
  return { action: "run", reason: describeWork(work), work };
}

/** Which workflow a machine should start now. Whether its steps may write a disk is for `mayWrite` to say. */
export function nextBoot(machine: MachineRecord, context: MachineContext): BootDecision<{ work: Work }> {
  const decision = usualBoot(machine, context);
  return decision.action === "run" ? decision : (asCandidate(machine, context) ?? decision);
}

function usualBoot(machine: MachineRecord, context: MachineContext): BootDecision<{ work: Work }> {
  const asked = askedWork(machine, context);
  if (asked) return { action: "run", reason: describeWork(asked), work: asked };
  const work = barrier(machine, context) ?? dueWork(machine, context);
  if ("action" in work) return work;
  const reason = describeWork(work);
  if (context.quarantined && !staysDiskless(machine, context, work)) {
    const ways = `if it was, declare it with \`provisioned: true\`; ${command("approve", machine)} starts ${reason}`;
    return disk(`it is quarantined, since it may have been installed after the backup that was restored: ${ways}`);
  }
  return context.approved
    ? { action: "run", reason, work }
    : idle(machine, context, `${reason} needs ${command("approve", machine)}`, true);
}
