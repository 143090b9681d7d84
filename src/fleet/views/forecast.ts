// What a machine would do if it netbooted now. Its status and `explain` both come from here.
import { Refusal } from "../../documents/problems.js";
import { PI_ROM, type BootFacts } from "../../net/client.js";
import type { Assumptions } from "../../resources/explanation.js";
import type { Transaction } from "../../store/transaction.js";
import type { Network } from "../leases/networks.js";
import type { BootDecision } from "../machine/next-boot.js";
import { CLOSED, isRefusedByEnrollment, preferencesOf, type BootOrder } from "../netboot/dhcp-request.js";
import {
  bootMacOf,
  fixedAddressesOf,
  isPi,
  machines,
  type MachineRecord,
  type RenderedStep,
} from "../records/index.js";
import type { Registry } from "../registry.js";
import { advanceRun } from "../runs/advance.js";
import { dispatch, type StepClient } from "../runs/dispatch.js";

/** The files on this daemon's disk, which only the parts above the fleet know. */
export interface BootFiles {
  /** The daemon as machines reach it. */
  server(): string;
  /** The file that DHCP would name, or why there is none although one is needed. */
  loader(machine: MachineRecord, order: BootOrder): Promise<{ file?: string; problem?: string }>;
  obstacle(machine: MachineRecord, order: BootOrder, rendered: RenderedStep): Promise<string | undefined>;
}

export interface Forecast {
  readonly nextBoot: BootDecision;
  /** The machine, with what its DHCP request would add to its record. */
  readonly machine: MachineRecord;
  /** Describes whatever had to be assumed. */
  readonly assumed?: string;
  /** Absent if DHCP wouldn't answer it. */
  readonly served?: { readonly network: Network; readonly order: BootOrder; readonly client: StepClient };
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

function asIfSeen(
  stored: MachineRecord,
  network: Network | undefined,
  given: Assumptions,
): Pick<Forecast, "machine" | "assumed"> {
  const mac = bootMacOf(stored);
  const usual: BootFacts = isPi(stored) ? PI_ROM : { firmware: "uefi", arch: "x86_64" };
  const seen = stored.boot?.firmware ? stored.boot : { ...stored.boot, ...usual };
  const boot = { ...seen, firmware: given.firmware ?? seen.firmware, arch: given.arch ?? seen.arch };
  const presence = { ...stored.presence, mac, subnet: network?.subnet.cidr ?? "" };
  const supposed = seen !== stored.boot || Object.keys(given).length > 0;
  const assumed = `${boot.firmware ?? ""} ${boot.arch ?? ""} on ${presence.subnet}`;
  return { machine: { ...stored, boot, presence }, assumed: supposed ? assumed : undefined };
}

/** Takes the machine through a netboot by the code that a real one meets. `tx` must be one that is thrown away. */
export async function forecast(
  registry: Registry,
  tx: Transaction,
  stored: MachineRecord,
  files: BootFiles,
  given: Assumptions = {},
): Promise<Forecast> {
  const network = networkFor(registry, stored, given.subnet);
  const { machine, assumed } = asIfSeen(stored, network, given);
  const shutOut = isRefusedByEnrollment(registry, stored, bootMacOf(stored));
  if (shutOut || !network || network.mode === "waiting")
    return { machine, assumed, nextBoot: { action: "disk", reason: shutOut ? CLOSED : "no network is being served" } };

  tx.put(machines, machine);
  const { action, reason } = advanceRun(registry, tx, machine.id, true);
  const order = { action, reason, machine: machine.spec.name, ...preferencesOf(registry, tx, machine, network) };
  const client: StepClient = { server: files.server(), obstacle: (step) => files.obstacle(machine, order, step) };
  const decision = action === "run" ? await dispatch(registry, tx, machine.id, client) : order;
  const nextBoot = { action: decision.action, reason: decision.reason };
  return { machine, assumed, nextBoot, served: { network, order, client } };
}
