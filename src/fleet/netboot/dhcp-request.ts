import { uuidKey, type BootFacts, type NetbootClient } from "../../net/client.js";
import { dashed } from "../../net/mac.js";
import { vendorOf } from "../../net/vendor.js";
import type { NetworkConfig } from "../../resources/config.js";
import { newId } from "../../store/database.js";
import { changed, type Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import type { Network } from "../leases/networks.js";
import type { BootDecision } from "../machine/next-boot.js";
import { isOutsider } from "../machine/context.js";
import { after, newMachine } from "../machine/transition.js";
import { hasSystem, machines, retiredMacs, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { advanceRun } from "../runs/advance.js";
import { hasUuid, isUnproven, trusting, unprovenReason } from "../runs/nics.js";
import { withRetired } from "../runs/retired.js";
import { currentStep, openRunOf } from "../runs/run.js";
import { ownerOf } from "../runs/serials.js";
import { menuOf } from "./menu.js";

/** A renewal doesn't rewrite the machine each time only to move `lastSeen`. */
export const LAST_SEEN_STEP_MS = 600_000;

const DOES = { run: "runs", wait: "waits:", disk: "is sent to its disk:" };

/** One DHCP request, as far as it concerns the machine rather than its address. */
export interface DhcpRequest {
  readonly mac: string;
  readonly network: Network;
  readonly discover: boolean;
  /** On a shared store: `attemptOf` the machine when its DISCOVER arrived. */
  readonly attempt?: string;
  readonly client?: NetbootClient;
  readonly circuitId?: string;
  readonly origin?: string;
  /** What the client calls itself. */
  readonly hostname?: string;
  /** On a proxy network: the address that it has, or asks the other server for. */
  readonly address?: string;
  /** It comes from `bootsmith simulate`. */
  readonly simulated?: boolean;
}

export type BootOrder = BootDecision & Pick<NetworkConfig, "loader" | "localBoot"> & { readonly machine: string };

export type DhcpOutcome =
  | { readonly kind: "refused"; readonly reason: string }
  | { readonly kind: "served"; readonly hostname?: string; readonly order?: BootOrder };

export const CLOSED = "enrollment is closed, and no Machine declares this MAC";

const REAL = "a pretend machine has asked with the MAC of a real one";

export function isRefusedByEnrollment(registry: Registry, machine: MachineRecord | undefined, mac: string): boolean {
  return registry.settings.enrollment === "closed" && (!machine?.declared || isUnproven(machine, mac));
}

/**
 * Such a machine gets no answer unless it has work: even one with no file would keep it from its owner's netboot
 * server.
 */
export const isUninstalledOutsider = (registry: Registry, machine: MachineRecord): boolean =>
  isOutsider(registry, machine) && !hasSystem(machine.lifecycle);

/** The machine's own choice of loader comes first, then its rules', then its network's. */
export function preferencesOf(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  network: Network,
): Pick<BootOrder, "loader" | "localBoot"> {
  const catalog = registry.catalog(reader);
  const byRule = catalog.givesLoaders
    ? matchRules(reader, machine, catalog).rules.find(({ loader }) => loader)
    : undefined;
  const localBoot = machine.spec.localBoot ?? network.localBoot;
  return {
    loader: machine.spec.loader ?? byRule?.loader ?? network.loader,
    localBoot: localBoot === "auto" && isUninstalledOutsider(registry, machine) ? "none" : localBoot,
  };
}

function register(registry: Registry, tx: Transaction, { mac, simulated }: DhcpRequest): MachineRecord | undefined {
  if (!registry.admit(tx, mac)) {
    const message = `new MACs aren't registered: the limit of ${registry.settings.limits.machines} machines (limits.machines) is reached`;
    registry.events.emitThrottled({ type: "limit", level: "warn", message });
    return undefined;
  }
  const retired = tx.get(retiredMacs, mac);
  if (retired) tx.delete(retiredMacs, mac);
  const fresh = newMachine(newId(), { kind: "Machine", name: dashed(mac), macs: [mac] });
  const machine = retired ? withRetired(fresh, retired) : simulated ? changed(fresh, { simulated }) : fresh;
  const vendor = simulated ? "a pretend machine" : vendorOf(mac);
  const was = retired?.provisioned ? "provisioned" : retired?.held ? "held" : "Occupied";
  const message = `registered${vendor ? ` (${vendor})` : ""}${retired ? ` as ${was}, which it was when it was deleted` : ""}`;
  registry.announce(tx, machine, { type: "registered", message });
  return machine;
}

/** The machine after this request. It is the same object if the request tells nothing new. */
function updated(machine: MachineRecord, request: DhcpRequest, now: number): MachineRecord {
  const { mac, network, client, discover, origin } = request;
  const subnet = network.subnet.cidr;
  const { boot: before, presence: was } = machine;
  const facts: BootFacts = client?.facts ?? {};
  const news =
    client && (!before || (Object.keys(facts) as (keyof BootFacts)[]).some((key) => facts[key] !== before[key]));
  const boot = news ? changed(before ?? {}, facts) : before;
  const samePlace = was?.mac === mac && was.subnet === subnet;
  // Renewals and requests to port 4011 bypass the relay, and the machine is on the same circuit all the same.
  const circuitId = request.circuitId || (samePlace && !discover ? was.circuitId : undefined);
  // An installed system may bring up other NICs: it is the netboot that places a machine.
  const stays = (!client && before) || (samePlace && was.circuitId === circuitId && was.origin === origin);
  const hostname = request.hostname ?? machine.hostname;
  const address = request.address ?? machine.address;
  // What a Pi's ROM loads asks again in the same boot, and U-Boot gives no UUID.
  const tellsUuid = client && (facts.uuid !== undefined || (discover && !boot?.serial));
  const gaveNoUuid = tellsUuid ? (boot?.uuid !== facts.uuid ? true : undefined) : machine.gaveNoUuid;
  const same =
    !news && gaveNoUuid === machine.gaveNoUuid && stays && hostname === machine.hostname && address === machine.address;
  if (same && now - (machine.lastSeen ?? 0) < LAST_SEEN_STEP_MS) return machine;
  const presence = stays ? was : { mac, subnet, circuitId, origin };
  const seen = news ? after(machine, { type: "netbooted", uuid: facts.uuid }) : machine;
  return changed(seen, {
    boot,
    gaveNoUuid,
    presence,
    hostname,
    address,
    firstSeen: machine.firstSeen ?? now,
    lastSeen: now,
  });
}

/** Which attempt the machine is in, and how far into it. */
export function attemptOf(reader: Reader, mac: string): string | undefined {
  const machine = reader.find(machines, "mac", mac);
  const run = machine && openRunOf(reader, machine);
  const step = run && currentStep(run);
  return step?.state === "Running"
    ? `${run?.id ?? ""} ${run?.step ?? 0} ${step.attempts} ${String(Boolean(step.kernel ?? step.session))}`
    : undefined;
}

function receive(registry: Registry, tx: Transaction, request: DhcpRequest, rebooted: boolean): DhcpOutcome {
  const { mac, network, client, discover } = request;
  const known = request.simulated ? tx.find(machines, "mac", mac) : ownerOf(registry, tx, mac, client?.facts);
  if (request.simulated && (known ? !known.simulated : tx.get(retiredMacs, mac)))
    return { kind: "refused", reason: REAL };
  if (isRefusedByEnrollment(registry, known, mac)) return { kind: "refused", reason: CLOSED };
  const found = known ?? (discover || client ? register(registry, tx, request) : undefined);
  if (!found) return { kind: "served" };
  // The NIC's own firmware bears the report out if it gives the same UUID.
  const unproven = isUnproven(found, mac);
  if (unproven && !hasUuid(found, [uuidKey(client?.facts.uuid) ?? []].flat())) {
    if (!client) return { kind: "served" };
    const reason = unprovenReason(found, mac);
    const message = `netboots and is sent to its disk: ${reason}`;
    tx.afterCommit(() => registry.events.emitThrottled({ machine: found.spec.name, mac, type: "netboot", message }));
    const preferences = preferencesOf(registry, tx, found, network);
    return { kind: "served", order: { action: "disk", reason, machine: found.spec.name, ...preferences } };
  }
  const machine = tx.put(machines, updated(unproven ? trusting(found, mac) : found, request, registry.clock()));
  const { name, hostname = name } = machine.spec;
  const served = { kind: "served", hostname: machine.declared ? hostname : undefined } as const;
  if (!client) return served;

  registry.installCandidates.notice(machine);
  const { action, reason } = advanceRun(registry, tx, machine.id, rebooted);
  if (discover) {
    const { firmware = "unknown firmware", arch } = client.facts;
    const message = `netboots (${arch ? `${firmware} ${arch}` : firmware}) and ${DOES[action]} ${reason}`;
    tx.afterCommit(() => registry.events.emitThrottled({ type: "netboot", message, machine: name, mac }));
  }
  const { loader, localBoot } = preferencesOf(registry, tx, machine, network);
  // Only iPXE shows a menu, and for that the machine needs its boot file.
  const hasMenu =
    action === "disk" &&
    loader.startsWith("ipxe") &&
    (client.program === "ipxe" || client.facts.firmware === "bios" || client.facts.firmware === "uefi") &&
    menuOf(registry, tx, tx.get(machines, machine.id) ?? machine).length > 0;
  const order = { action: hasMenu ? "wait" : action, reason, machine: name, loader, localBoot } as const;
  return { kind: "served", hostname: served.hostname, order };
}

/** Registers or updates the machine and opens its Run. An offer may leave before `saved` resolves; an ACK may not. */
export function recordDhcpRequest(
  registry: Registry,
  request: DhcpRequest,
): { outcome: DhcpOutcome; saved: Promise<DhcpOutcome> } {
  const { db } = registry;
  const { discover, mac } = request;
  // Another daemon may have answered this DISCOVER and begun an attempt by the time that it is taken up here.
  const rebooted = (tx: Transaction): boolean => discover && (!db.shared || attemptOf(tx, mac) === request.attempt);
  const { result, saved } = db.draft((tx) => receive(registry, tx, request, rebooted(tx)));
  const arrived = (): void => registry.arrived(mac);
  saved.then(arrived, arrived);
  return { outcome: result, saved };
}
