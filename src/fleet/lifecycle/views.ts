import { vendorOf } from "../../facts/vendor.js";
import type { Machine } from "../../resources/kinds.js";
import { Refusal } from "../../resources/problems.js";
import type { Explanation, Lease, MachineStatus, Run } from "../../resources/status.js";
import { inForce } from "../leases/leases.js";
import { isoTime } from "../registry/clock.js";
import { grants, machines, runs, type LeaseRecord, type MachineRecord, type RunRecord } from "../registry/records.js";
import type { Registry } from "../registry/registry.js";
import { standingOf } from "../registry/standing.js";
import { RenderError } from "../render/renderer.js";
import { IGNITION, INSTALL_IGNITION } from "../render/urls.js";
import { isApproved, type Verdict } from "./choice.js";
import { steer } from "./netboot.js";
import { addressOf, prepare } from "./plan.js";
import { openRunOf } from "./run.js";
import { twinOf } from "./twins.js";

const optionalTime = (time: number | undefined): string | undefined => (time === undefined ? undefined : isoTime(time));

function nextBoot(registry: Registry, machine: MachineRecord): Verdict {
  const course = registry.db.preview((tx) => steer(registry, tx, machine.id, false));
  const obstacle = course.action === "run" ? course.run.message : undefined;
  return obstacle ? { action: "wait", reason: obstacle } : { action: course.action, reason: course.reason };
}

function stateOf(machine: MachineRecord, open: RunRecord | undefined, approved: boolean): MachineStatus["state"] {
  if (machine.provisioned) return "Provisioned";
  if (machine.failure) return "Failed";
  if (open?.state === "Running") return "Running";
  if (machine.spec.hold) return "Held";
  if (open) return "Pending";
  if (!approved) return "Unapproved";
  return machine.diskless ? "Diskless" : "Idle";
}

export function machineView(registry: Registry, machine: MachineRecord): Machine & { status: MachineStatus } {
  const { db } = registry;
  const { spec, boot, presence } = machine;
  const approved = isApproved(registry, machine) && !twinOf(db, machine);
  return {
    ...spec,
    status: {
      state: stateOf(machine, openRunOf(db, machine), approved),
      nextBoot: nextBoot(registry, machine),
      declared: Boolean(machine.declared),
      approved,
      provisioned: Boolean(machine.provisioned),
      netbooted: boot !== undefined,
      labels: standingOf(machine, registry.catalog(db)).labels,
      ip: addressOf(registry, db, machine),
      vendor: spec.macs.map(vendorOf).find(Boolean),
      ...boot,
      subnet: presence?.subnet,
      circuitId: presence?.circuitId,
      run: machine.runs?.at(-1),
      firstSeen: optionalTime(machine.firstSeen),
      lastSeen: optionalTime(machine.lastSeen),
    },
  };
}

export function runView({ db }: Registry, run: RunRecord): Run {
  return {
    kind: "Run",
    name: run.id,
    machine: db.get(machines, run.machine)?.spec.name ?? "",
    workflow: run.workflow,
    rule: run.rule,
    status: {
      state: run.state,
      message: run.message,
      opened: isoTime(run.opened),
      started: optionalTime(run.started),
      ended: optionalTime(run.ended),
      steps: run.steps.map(({ name, state, attempts, message }) => ({ name, state, attempts, message })),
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
      expires: isoTime(expires),
      subnet,
      machine: db.find(machines, "mac", mac)?.spec.name,
    },
  };
}

export function explain(registry: Registry, machine: MachineRecord): Explanation {
  const catalog = registry.catalog(registry.db);
  const standing = standingOf(machine, catalog);
  return {
    machine: machine.spec.name,
    nextBoot: nextBoot(registry, machine),
    rules: catalog.rules.map((rule) => {
      const mismatches = standing.rules.includes(rule) ? [] : rule.matcher.mismatches(standing.facts);
      return {
        name: rule.name,
        workflow: rule.workflow,
        enabled: rule.enabled,
        matches: mismatches.length === 0,
        mismatches,
      };
    }),
    events: registry.events
      .recent()
      .filter(({ mac = "" }) => machine.spec.macs.includes(mac))
      .slice(-50),
  };
}

/** The Ignition config that the machine would be served, or was. Nothing is started, and TOKEN stands for the token. */
export function previewIgnition(registry: Registry, machine: MachineRecord, server: string): string {
  const refusal = (why: string): Refusal =>
    new Refusal("conflict", `Machine "${machine.spec.name}" has no config: ${why}`);
  return registry.db.preview((tx) => {
    const course = steer(registry, tx, machine.id, false);
    const run = course.action === "run" ? course.run : tx.get(runs, tx.get(grants, machine.grant ?? "")?.id ?? "");
    if (!run) throw refusal(course.reason);
    try {
      const { files } = prepare(registry, tx, machine, { run, attempt: 1, server, token: "TOKEN" }).handout;
      const config = files[IGNITION] ?? files[INSTALL_IGNITION];
      if (!config) throw refusal("its boot profile has no ignition");
      return config.body;
    } catch (error) {
      throw error instanceof RenderError ? refusal(error.message) : error;
    }
  });
}
