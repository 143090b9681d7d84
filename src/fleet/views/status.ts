import { vendorOf } from "../../net/vendor.js";
import type { Machine } from "../../resources/kinds.js";
import type { Lease, MachineStatus, Run } from "../../resources/status.js";
import { onlyLooks } from "../../resources/steps.js";
import { prospectOf } from "../claims/availability.js";
import { boundOf, frozenOf, whyUnready } from "../claims/config.js";
import { addressOf } from "../leases/address.js";
import { inForce } from "../leases/leases.js";
import { isApproved, twinOf } from "../machine/approval.js";
import { isoTime, type Clock } from "../../store/clock.js";
import { hardwareOf } from "../rules/hardware.js";
import { claims, machines, macsOf, type LeaseRecord, type MachineRecord, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { inventoryOf, matchRules } from "../rules/matches.js";
import type { Verdict } from "../machine/next-boot.js";
import { steer } from "../runs/advance.js";
import { currentStep, openRunOf } from "../runs/run.js";

const optionalTime = (time: number | undefined, clock: Clock): string | undefined =>
  time === undefined ? undefined : isoTime(time, clock);

function nextBoot(registry: Registry, machine: MachineRecord): Verdict {
  const course = registry.db.preview((tx) => steer(registry, tx, machine.id, false));
  const run = course.action === "run" ? course.run : undefined;
  const bound =
    run?.cause === "claim" && !onlyLooks(currentStep(run)) ? boundOf(registry, registry.db, machine) : undefined;
  const obstacle = bound && !frozenOf(bound) ? whyUnready(bound).message : run?.message;
  return obstacle ? { action: "wait", reason: obstacle } : { action: course.action, reason: course.reason };
}

export function stateOf(
  machine: MachineRecord,
  open: RunRecord | undefined,
  approved: boolean,
): MachineStatus["state"] {
  if (open?.state === "Running") return "Running";
  if (open?.cause === "asked") return "Pending";
  if (machine.failure) return "Failed";
  if (machine.provisioned) return "Provisioned";
  if (machine.spec.hold) return "Held";
  if (open) return "Pending";
  if (!approved) return "Unapproved";
  if (machine.diskless) return "Diskless";
  return machine.claim ? "Claimed" : machine.released ? "Released" : "Idle";
}

export function machineView(registry: Registry, machine: MachineRecord): Machine & { status: MachineStatus } {
  const { db, clock } = registry;
  const { spec, boot, presence } = machine;
  const approved = isApproved(registry, machine) && !twinOf(db, machine);
  const catalog = registry.catalog(db);
  const matched = matchRules(db, machine, catalog);
  const { reasons } = prospectOf(registry, db, machine);
  return {
    ...spec,
    status: {
      state: stateOf(machine, openRunOf(db, machine), approved),
      nextBoot: nextBoot(registry, machine),
      available: reasons.length === 0,
      reasons,
      claim: machine.claim && db.get(claims, machine.claim.id)?.spec.name,
      declared: Boolean(machine.declared),
      approved,
      provisioned: Boolean(machine.provisioned),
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
      firstSeen: optionalTime(machine.firstSeen, clock),
      lastSeen: optionalTime(machine.lastSeen, clock),
      hardware: hardwareOf(machine, matched, catalog),
      inventoried: optionalTime(machine.inventory?.taken, clock),
      inventory: inventoryOf(db, machine) as MachineStatus["inventory"],
    },
  };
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
      steps: run.steps.map(({ name, state, attempts, message, exitCode }) => ({
        name,
        state,
        attempts,
        message,
        exitCode,
      })),
    },
  };
}

export function leaseView({ db, clock }: Registry, lease: LeaseRecord): Lease {
  const { ip, mac, subnet, state, expires } = lease;
  return {
    kind: "Lease",
    name: ip,
    mac,
    ip,
    status: {
      state: state === "Released" || inForce(lease, clock()) ? state : "Expired",
      expires: isoTime(expires, clock),
      subnet,
      machine: db.find(machines, "mac", mac)?.spec.name,
    },
  };
}
