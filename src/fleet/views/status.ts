import { vendorOf } from "../../net/vendor.js";
import type { Machine } from "../../resources/kinds.js";
import { fingerprintOf } from "../../resources/ssh-keys.js";
import type { Lease } from "../../resources/address-status.js";
import type { Run } from "../../resources/run-status.js";
import type { MachineStatus } from "../../resources/status.js";
import { isoTime, type Clock } from "../../store/clock.js";
import { availabilityOf } from "../claims/availability.js";
import { addressOf } from "../leases/address.js";
import { inForce } from "../leases/leases.js";
import { MachineContext } from "../machine/context.js";
import { isProvisioned, machines, macsOf, occupiedBy, trustedMacsOf } from "../records/index.js";
import type { LeaseRecord, MachineRecord, RunRecord, StepRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { hardwareOf } from "../rules/hardware.js";
import { inventoryOf } from "../rules/matches.js";
import { forecast, type BootFiles } from "./forecast.js";
import { powerView } from "./power.js";
import { lastSeenOf } from "./presence.js";

const optionalTime = (time: number | undefined, clock: Clock): string | undefined =>
  time === undefined ? undefined : isoTime(time, clock);

export function stateOf(machine: MachineRecord, context: MachineContext): MachineStatus["state"] {
  const { lifecycle } = machine;
  const open = context.openRun;
  if (open?.state === "Running") return "Running";
  if (open?.cause === "asked") return "Pending";
  if (lifecycle.failure) return occupiedBy(lifecycle.failure) ? "Occupied" : "Failed";
  if (isProvisioned(lifecycle)) return "Provisioned";
  if (machine.spec.hold) return "Held";
  if (open) return "Pending";
  if (!context.approved || context.twin) return "Unapproved";
  if (lifecycle.diskless) return "Diskless";
  return lifecycle.claim ? "Claimed" : lifecycle.release && !lifecycle.consent ? "Released" : "Idle";
}

export const consentOf = ({ lifecycle }: MachineRecord, context: MachineContext): MachineStatus["consent"] =>
  context.openRun?.forced ? "force" : lifecycle.consent?.by;

function hostKeyView(line: string): { type: string; fingerprint: string; key: string } {
  const [type = "", key = ""] = line.split(" ");
  return { type, fingerprint: fingerprintOf({ type, base64: key }), key };
}

export async function machineView(
  registry: Registry,
  machine: MachineRecord,
  files: BootFiles,
): Promise<Machine & { status: MachineStatus }> {
  const { db, clock } = registry;
  const { spec, boot, presence, lifecycle } = machine;
  const context = new MachineContext(registry, db, machine);
  const { catalog, matched } = context;
  const { reasons } = availabilityOf(registry, db, machine);
  const kept = registry.diskless.persistentRootOf(trustedMacsOf(machine));
  const status = {
    state: stateOf(machine, context),
    available: reasons.length === 0,
    reasons,
    claim: context.claim?.name,
    declared: Boolean(machine.declared),
    approved: context.approved && !context.twin,
    provisioned: isProvisioned(lifecycle),
    disk: lifecycle.disk,
    consent: consentOf(machine, context),
    system: machine.system && { ...machine.system, hostKeys: machine.system.hostKeys.map(hostKeyView) },
    root:
      typeof kept === "object" ? { os: kept.os, version: kept.version, size: kept.size, used: kept.used } : undefined,
    simulated: machine.simulated,
    netbooted: boot !== undefined,
    labels: matched.labels,
    macs: [...macsOf(machine)],
    ip: addressOf(registry, db, machine),
    vendor: spec.macs.map(vendorOf).find(Boolean),
    reportedHostname: machine.hostname,
    ...boot,
    subnet: presence?.subnet,
    circuitId: presence?.circuitId,
    run: machine.runs?.at(-1),
    progress: registry.boots.progressOf(macsOf(machine)),
    power: powerView(registry, machine, context),
    firstSeen: optionalTime(machine.firstSeen, clock),
    lastSeen: lastSeenOf(registry, machine),
    hardware: hardwareOf(machine, matched, catalog),
    inventoried: optionalTime(machine.inventory?.taken, clock),
    inventory: inventoryOf(db, machine) as MachineStatus["inventory"],
  };
  // Last, so that all of the above is read in one moment.
  const { nextBoot } = await db.preview((tx) => forecast(registry, tx, machine, files));
  return { ...spec, status: { ...status, nextBoot } };
}

function stageOf(step: StepRecord, { system }: RunRecord): Run["status"]["steps"][number]["stage"] {
  if (step.state !== "Running") return undefined;
  if (step.do === "inventory") return step.session ? "looking" : "arriving";
  if (step.do === "install") return step.configFetched ? "booting" : step.resolved ? "writing" : "arriving";
  if (step.do !== "boot" || !system?.user || step.until !== "callback") return undefined;
  return step.rebooted ? "booting" : step.kernel ? "installing" : "arriving";
}

export function runView({ db, clock }: Registry, run: RunRecord): Run {
  return {
    kind: "Run",
    name: run.id,
    machine: db.get(machines, run.machine)?.spec.name ?? "",
    workflow: run.workflow,
    cause: run.cause,
    rule: run.rule,
    claim: run.claim,
    status: {
      state: run.state,
      message: run.message,
      opened: isoTime(run.opened, clock),
      started: optionalTime(run.started, clock),
      ended: optionalTime(run.ended, clock),
      system: run.system && { os: run.system.os, version: run.system.version },
      steps: run.steps.map((step) => {
        const { name, state, attempts, message, exitCode } = step;
        const stage = stageOf(step, run);
        return { name, state, attempts, message, stage, progress: stage && step.progress, exitCode };
      }),
    },
  };
}

export function leaseView({ db, clock }: Registry, lease: LeaseRecord): Lease {
  const { ip, mac, subnet, state, expires } = lease;
  const machine = db.find(machines, "mac", mac);
  return {
    kind: "Lease",
    name: ip,
    mac,
    ip,
    status: {
      state: state === "Released" || inForce(lease, clock()) ? state : "Expired",
      expires: isoTime(expires, clock),
      subnet,
      machine: machine?.spec.name,
      hostname: machine?.hostname,
    },
  };
}
