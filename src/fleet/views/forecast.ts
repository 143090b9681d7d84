import type { BootFacts } from "../../net/client.js";
import { dashed, isUnicast, parseMac } from "../../net/mac.js";
import { vendorOf } from "../../net/vendor.js";
import { Refusal } from "../../documents/problems.js";
import type { Assumptions, Explanation } from "../../resources/status.js";
import { newId } from "../../store/database.js";
import type { Transaction } from "../../store/transaction.js";
import { prospectOf } from "../claims/availability.js";
import type { Leases } from "../leases/leases.js";
import { twinOf } from "../machine/approval.js";
import { describeHardware, hardwareOf } from "../rules/hardware.js";
import type { Network } from "../leases/networks.js";
import { isQuarantined } from "../records/quarantine.js";
import { bootMacOf, fixedAddressesOf, machines, macsOf, retiredMacs } from "../records/index.js";
import type { RenderedStep, MachineRecord } from "../records/index.js";
import { findMachine, requireMachine, type Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { dispatch } from "../runs/dispatch.js";
import { steer } from "../runs/advance.js";
import { currentStep, openRunOf } from "../runs/run.js";
import { CLOSED, isShutOut, preferencesOf, type BootOrder } from "../netboot/dhcp-request.js";

/** What only the parts above the fleet know. */
export interface Surroundings {
  readonly leases: Leases;
  /** The daemon as machines reach it. */
  readonly server: string;
  /** The file that DHCP would name, or why there is none although one is needed. */
  loader(machine: MachineRecord, order: BootOrder): Promise<{ file?: string; problem?: string }>;
  obstacle(machine: MachineRecord, order: BootOrder, handout: RenderedStep): Promise<string | undefined>;
}

function networkFor(registry: Registry, machine: MachineRecord, subnet: string | undefined): Network | undefined {
  const { networks } = registry.settings;
  if (subnet === undefined) {
    const fixed = fixedAddressesOf(machine)[0]?.ip;
    return registry.networkOf(machine) ?? (fixed === undefined ? undefined : registry.networkAt(fixed)) ?? networks[0];
  }
  const named = networks.find((network) => network.subnet.cidr === subnet);
  if (named) return named;
  throw new Refusal("invalid", `subnet: must be one of ${networks.map((network) => network.subnet.cidr).join(", ")}`);
}

/** The stored record, or the one that a MAC would be given. */
function recordFor(tx: Transaction, name: string): MachineRecord {
  const mac = parseMac(name);
  if (mac === undefined || !isUnicast(mac) || findMachine(tx, name)) return requireMachine(tx, name);
  const provisioned = tx.get(retiredMacs, mac) && true;
  return { id: newId(), spec: { kind: "Machine", name: dashed(mac), macs: [mac] }, provisioned };
}

/** With what its DHCP request would add to its record, and the words for whatever had to be supposed. */
function asIfSeen(
  stored: MachineRecord,
  network: Network | undefined,
  given: Assumptions,
): { machine: MachineRecord; assumed?: string } {
  const mac = bootMacOf(stored);
  const isPi = vendorOf(mac)?.startsWith("Raspberry Pi");
  const usual: BootFacts = isPi ? { firmware: "rpi", arch: "arm64" } : { firmware: "uefi", arch: "x86_64" };
  const seen = stored.boot?.firmware ? stored.boot : { ...stored.boot, ...usual };
  const boot = { ...seen, firmware: given.firmware ?? seen.firmware, arch: given.arch ?? seen.arch };
  const presence = { ...stored.presence, mac, subnet: network?.subnet.cidr ?? "" };
  const supposed = seen !== stored.boot || Object.keys(given).length > 0;
  const assumed = `${boot.firmware ?? ""} ${boot.arch ?? ""} on ${presence.subnet}`;
  return { machine: { ...stored, boot, presence }, assumed: supposed ? assumed : undefined };
}

function rulesFor(registry: Registry, tx: Transaction, machine: MachineRecord): Explanation["rules"] {
  const catalog = registry.catalog(tx);
  const matched = matchRules(tx, machine, catalog);
  return catalog.rules.map((rule) => {
    const { name, workflow, enabled } = rule;
    const mismatches = matched.rules.includes(rule) ? [] : rule.matcher.mismatches(matched.facts);
    return { name, workflow, enabled, matches: mismatches.length === 0, mismatches };
  });
}

function runningOf(tx: Transaction, machine: MachineRecord): Explanation["running"] {
  const run = openRunOf(tx, machine);
  return run?.state === "Running" ? { workflow: run.workflow, step: currentStep(run).name } : undefined;
}

function riskyActions(tx: Transaction, machine: MachineRecord): Explanation["risky"] {
  // Either action lifts a quarantine.
  const quarantined = isQuarantined(tx, machine);
  const risky: Explanation["risky"] = [];
  if (quarantined || twinOf(tx, machine)) risky.push("approve");
  if (machine.failure && (quarantined || machine.installed === "probably" || machine.rerun?.forced))
    risky.push("retry");
  return risky;
}

/** Takes the machine through a netboot by the code that a real one meets, in a transaction that is thrown away. */
async function rehearseBoot(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  network: Network,
  around: Surroundings,
): Promise<Pick<Explanation, "nextBoot" | "plan" | "problems">> {
  const course = steer(registry, tx, machine.id, true);
  const { action, reason } = course;
  const order = { action, reason, machine: machine.spec.name, ...preferencesOf(registry, tx, machine, network) };
  const noAddress = network.mode === "authoritative" ? around.leases.whyNone(network, bootMacOf(machine)) : undefined;
  const { file, problem: noLoader } = await around.loader(machine, order);
  const problems = [noAddress, noLoader].filter((problem) => problem !== undefined);
  if (course.action !== "run") return { nextBoot: { action, reason }, problems };

  const plan = { workflow: course.run.workflow, steps: course.run.steps.map(({ name }) => name), loader: file };
  const obstacle = (handout: RenderedStep): Promise<string | undefined> => around.obstacle(machine, order, handout);
  const result = await dispatch(registry, tx, machine.id, { server: around.server, obstacle });
  if (result.action === "run") return { nextBoot: { action, reason }, plan, problems };
  return { nextBoot: result, plan, problems: [...problems, result.reason] };
}

/** What a machine, or a MAC that has never been seen, would do if it netbooted now, and why. Nothing is changed. */
export function forecast(
  registry: Registry,
  name: string,
  given: Assumptions,
  around: Surroundings,
): Promise<Explanation> {
  return registry.db.preview(async (tx) => {
    const stored = recordFor(tx, name);
    const known = tx.get(machines, stored.id) !== undefined;
    const network = networkFor(registry, stored, given.subnet);
    const { machine, assumed } = asIfSeen(stored, network, given);
    const catalog = registry.catalog(tx);
    const hardware = hardwareOf(stored, matchRules(tx, stored, catalog), catalog);
    const { reasons } = prospectOf(registry, tx, stored);
    const rules = rulesFor(registry, tx, machine);
    const now = { running: runningOf(tx, stored), risky: riskyActions(tx, stored) };
    tx.put(machines, machine);

    const unserved = isShutOut(registry, stored, bootMacOf(stored)) ? CLOSED : "no network is being served";
    const boot =
      network && network.mode !== "waiting" && unserved !== CLOSED
        ? await rehearseBoot(registry, tx, machine, network, around)
        : { nextBoot: { action: "disk", reason: unserved } as const, problems: [unserved] };
    registry.boots.findStalls();
    const progress = registry.boots.progressOf(macsOf(stored));
    const problems = [
      ...registry.health.faults.map(({ message }) => message),
      ...(progress?.stall ? [`it ${progress.stall}`] : []),
      ...(hardware?.state === "Failed" ? [`it ${describeHardware(hardware)}`] : []),
      ...boot.problems,
    ];
    return {
      ...{ machine: stored.spec.name, known, assumed, ...now, ...boot, problems, progress, hardware, rules },
      ...{ available: reasons.length === 0, reasons, events: registry.events.timelines.of(macsOf(stored)) },
    };
  });
}
