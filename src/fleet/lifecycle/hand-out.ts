import { contains } from "../../facts/address.js";
import type { BootFacts } from "../../facts/client.js";
import { milliseconds } from "../../facts/duration.js";
import type { NetworkConfig } from "../../resources/config.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { inForce, leaseOf } from "../leases/leases.js";
import { grants, machines, runs } from "../registry/records.js";
import type { Grant, Handout, MachineRecord, RunRecord } from "../registry/records.js";
import { subjectOf, type Registry } from "../registry/registry.js";
import { RenderError } from "../render/renderer.js";
import { IGNITION, INSTALL_IGNITION } from "../render/urls.js";
import { steer } from "./netboot.js";
import { prepare } from "./plan.js";
import { currentStep, endToken, linked, pendingSteps, withStep } from "./run.js";
import { CLOSED, isShutOut } from "./sighting.js";

/** A boot loader asks what to boot. */
export interface ScriptRequest {
  readonly mac: string;
  /** The address that it asks from. */
  readonly address: string;
  /** The daemon as the machine reaches it, such as http://10.0.0.1:8080. */
  readonly server: string;
  /** A Pi 3 tells its serial number only in the names that it asks for. */
  readonly serial?: string;
  /** Why this loader can't boot the handout, such as a missing file. */
  obstacle(handout: Handout): Promise<string | undefined>;
}

export type Instruction =
  | { readonly action: "refuse"; readonly reason: string }
  | ({ readonly machine: string; readonly boot: BootFacts } & (
      | { readonly action: "wait"; readonly reason: string }
      | { readonly action: "disk"; readonly reason: string; readonly localBoot: NetworkConfig["localBoot"] }
      | { readonly action: "run"; readonly token: string; readonly handout: Handout }
    ));

/** What holds a Run's token goes only where the machine is known to be. */
export function isAt(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  mac: string,
  address: string,
): boolean {
  const network = registry.networkOf(machine);
  if (!network) return false;
  if (address === machine.presence?.origin) return true;
  if (network.mode === "proxy") return contains(network.subnet, address);
  const lease = leaseOf(reader, mac, network.subnet.cidr);
  return lease?.ip === address && inForce(lease, registry.clock());
}

function startStep(registry: Registry, tx: Transaction, machine: MachineRecord, open: RunRecord, grant: Grant): void {
  const now = registry.clock();
  const { workflow } = grant.plan;
  const run = open.state === "Pending" ? { ...open, started: now, steps: pendingSteps(workflow) } : open;
  const step = linked(workflow.steps[run.step]);
  const hasConfig = IGNITION in grant.handout.files || INSTALL_IGNITION in grant.handout.files;
  const until = step.until === "callback" || hasConfig ? (step.until ?? "ignition") : "kernel";
  const { name, attempts } = currentStep(run);

  if (machine.grant !== undefined && machine.grant !== run.id) endToken(tx, machine.grant);
  tx.put(grants, grant);
  tx.put(machines, { ...machine, chosen: true, grant: run.id });
  tx.put(runs, {
    ...withStep(run, { state: "Running", attempts: attempts + 1, until, kernel: undefined, configFetched: undefined }),
    state: "Running",
    message: undefined,
    due: now + milliseconds(step.timeout),
  });
  const message = `step ${run.step + 1} (${name}) started${attempts > 0 ? `, attempt ${attempts + 1}` : ""}`;
  registry.announce(tx, machine, { type: "step-started", run: run.id, message });
}

/** The grant for the Run's current step, or why there can't be one yet. */
async function grantStep(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  request: ScriptRequest,
): Promise<Grant | string> {
  const machine = linked(tx.get(machines, run.machine));
  const step = currentStep(run);
  // U-Boot asks for its config whatever DHCP told it.
  if (machine.boot?.firmware && !machine.boot.arch)
    return "its architecture is unknown, so no kernel is sure to run on it";
  try {
    const again = step.state === "Running";
    const attempt = { run, attempt: step.attempts + 1, server: request.server };
    const grant = again ? linked(tx.get(grants, run.id)) : prepare(registry, tx, machine, attempt);
    const obstacle = await request.obstacle(grant.handout);
    if (obstacle === undefined && !again) startStep(registry, tx, machine, run, grant);
    return obstacle ?? grant;
  } catch (error) {
    if (error instanceof RenderError) return error.message;
    throw error;
  }
}

async function instruct(registry: Registry, tx: Transaction, request: ScriptRequest): Promise<Instruction> {
  const machine = tx.find(machines, "mac", request.mac);
  const network = machine && registry.networkOf(machine);
  if (isShutOut(registry, machine)) return { action: "refuse", reason: CLOSED };
  if (!machine?.boot || !network)
    return { action: "refuse", reason: "no netboot request from this MAC has reached the daemon by DHCP" };
  const warn = (type: string, message: string): void =>
    tx.afterCommit(() => registry.events.emitSparingly({ ...subjectOf(machine), type, level: "warn", message }));
  if (!isAt(registry, tx, machine, request.mac, request.address)) {
    warn("script-refused", `its boot script was refused to ${request.address}, which isn't its address`);
    return { action: "refuse", reason: `${request.address} isn't this machine's address` };
  }
  const address = network.mode === "proxy" ? request.address : undefined;
  const boot = request.serial === undefined ? machine.boot : { ...machine.boot, serial: request.serial };
  if (address !== machine.address || boot !== machine.boot) tx.put(machines, { ...machine, address, boot });

  const about = { machine: machine.spec.name, boot };
  const course = steer(registry, tx, machine.id, false);
  if (course.action === "wait") return { ...about, action: "wait", reason: course.reason };
  if (course.action !== "run")
    return { ...about, action: "disk", reason: course.reason, localBoot: machine.spec.localBoot ?? network.localBoot };
  const grant = await grantStep(registry, tx, course.run, request);
  if (typeof grant !== "string") return { ...about, action: "run", token: grant.token, handout: grant.handout };
  if (course.run.message !== grant) tx.put(runs, { ...course.run, message: grant });
  warn("not-ready", `can't boot yet: ${grant}`);
  return { ...about, action: "wait", reason: grant };
}

/** Tells a boot loader what to do. A step is on disk as started before it is handed out. */
export function handOut(registry: Registry, request: ScriptRequest): Promise<Instruction> {
  return registry.turns.take(request.mac, () => registry.db.transact((tx) => instruct(registry, tx, request)));
}
