import type { Inventory } from "../../inventory/inventory.js";
import { uuidKey, type BootFacts } from "../../net/client.js";
import { isPiMac } from "../../net/raspberry-pi.js";
import type { Machine } from "../../resources/kinds.js";
import type { Table } from "../../store/table.js";
import { using } from "./keys.js";
import type { SystemVersion } from "./runs.js";
import { hasSystem, isInUse, isProvisioned, NO_UUID, occupiedBy } from "./state.js";
import type { FixedAddress, MachineState } from "./state.js";

/** Where and how a MAC last asked to boot. */
export interface Presence {
  readonly mac: string;
  readonly subnet: string;
  readonly circuitId?: string;
  /** The address of a client that runs on the daemon's own host, as simulated machines do. */
  readonly origin?: string;
}

/** A NIC that inventory found. Until it is trusted, it is only the machine's word that the NIC is its own. */
export interface JoinedNic {
  readonly mac: string;
  readonly trusted?: boolean;
}

export interface MachineRecord {
  readonly id: string;
  /** What the user wrote, or for a machine that registered itself, its MAC. */
  readonly spec: Machine;
  readonly lifecycle: MachineState;
  readonly declared?: boolean;
  /** Its `hold` is from `bootsmith hold`, so a file that doesn't mention one leaves it. */
  readonly heldByHand?: boolean;
  /** `bootsmith simulate` made it up. */
  readonly simulated?: boolean;
  /** A hash of the `past` that it was last given, so that the same file doesn't undo a `retry`. */
  readonly resumed?: string;
  readonly nics?: readonly JoinedNic[];
  /** Its latest inventory, which is a record of its own so that a packet's path rarely reads it. */
  readonly inventory?: {
    readonly id: string;
    readonly by: "agent" | "api";
    readonly taken: number;
    /** Rises when the hardware changes. */
    readonly version: number;
  };
  /** What an `install` step has put on it, until the next write. `hostKeys` are lines of `TYPE BASE64`. */
  readonly system?: SystemVersion & { readonly address?: string; readonly hostKeys: readonly string[] };
  /** A diskless machine's id and host key are derived from this. No admin route shows it. */
  readonly secret?: string;
  /** The ids of its latest Runs, oldest first. */
  readonly runs?: readonly string[];
  readonly openRun?: string;
  /** The Run that holds its token. */
  readonly tokenRun?: string;
  /** A boot loader has asked for its script from its address, or somebody has acted on it. DHCP alone doesn't set it. */
  readonly confirmed?: boolean;
  /** Present once it has netbooted. */
  readonly boot?: BootFacts;
  readonly presence?: Presence;
  /** On a proxy network, the address that it last asked the other server for, or asked for its boot files from. */
  readonly address?: string;
  /** Its latest netboot had no UUID, so the one in `boot` may be of other hardware. */
  readonly gaveNoUuid?: boolean;
  /** What it last called itself in a DHCP request. It is only ever shown. */
  readonly hostname?: string;
  readonly firstSeen?: number;
  readonly lastSeen?: number;
}

export const macsOf = ({ spec, nics }: MachineRecord): readonly string[] =>
  nics ? [...spec.macs, ...nics.map(({ mac }) => mac)] : spec.macs;

export const trustedMacsOf = ({ spec, nics }: MachineRecord): readonly string[] =>
  nics ? [...spec.macs, ...nics.flatMap(({ mac, trusted }) => (trusted ? mac : []))] : spec.macs;

/** The UUID of the hardware that last netbooted with one of the machine's NICs. */
export const uuidOf = ({ boot, gaveNoUuid }: MachineRecord): string =>
  uuidKey(gaveNoUuid ? undefined : boot?.uuid) ?? NO_UUID;

export const bootMacOf = ({ presence, spec }: MachineRecord): string => presence?.mac ?? spec.macs[0] ?? "";

export const isPi = (machine: MachineRecord): boolean =>
  machine.boot?.firmware === "rpi" || machine.spec.serial !== undefined || isPiMac(bootMacOf(machine));

export const backwards = (serial: string): string => Array.from(serial).reverse().join("");

/** The machine's fixed addresses: first the one that it keeps for its claim, then the one that it was declared with. */
export function fixedAddressesOf(machine: MachineRecord): FixedAddress[] {
  const { spec } = machine;
  const { claim } = machine.lifecycle;
  if (spec.ip === undefined && !claim) return [];
  const [first = ""] = spec.macs;
  const kept = claim?.address && {
    ...claim.address,
    ...(!macsOf(machine).includes(claim.address.mac) && { mac: first }),
  };
  const declared = spec.ip === undefined || spec.ip === kept?.ip ? [] : [{ ip: spec.ip, mac: first }];
  return kept ? [kept, ...declared] : declared;
}

/** Why its other NICs must not be taken for new machines, the gravest reason first. */
const STAKES = ["disk", "claim", "work"] as const;

export function stakeOf({ spec, lifecycle, openRun }: MachineRecord): (typeof STAKES)[number] | undefined {
  if (hasSystem(lifecycle) || occupiedBy(lifecycle.failure) || spec.hold) return "disk";
  if (isInUse(lifecycle)) return "claim";
  return lifecycle.approval !== "none" || openRun || lifecycle.failure ? "work" : undefined;
}

/** False if the record alone shows that no claim can have it. */
export function isFree({ spec, declared, boot, lifecycle, openRun }: MachineRecord): boolean {
  const { claim, release, diskless, failure } = lifecycle;
  const taken = spec.hold || claim || release?.onRelease || isProvisioned(lifecycle) || diskless || failure || openRun;
  return Boolean(declared || boot) && spec.macs.length > 0 && !taken;
}

/** A stranger is known only by its DHCP requests, which any device can send for any number of MACs. */
export function isStranger(machine: MachineRecord): boolean {
  const { spec, lifecycle, declared, confirmed, tokenRun, inventory, nics, boot, runs } = machine;
  const { approval, chosen, failure } = lifecycle;
  const known = declared || confirmed || tokenRun || inventory || nics || (runs && !boot) || spec.hold;
  return !known && approval === "none" && !chosen && !failure && !isInUse(lifecycle);
}

/** In the index `pooled`, for a machine that hasn't been seen and so may turn up on any network. */
export const ANYWHERE = "anywhere";

export const machines: Table<
  MachineRecord,
  | "name"
  | "mac"
  | "ip"
  | "serial"
  | "pi"
  | "transient"
  | "unconfirmed"
  | "pooled"
  | "uuid"
  | "bootingPi3"
  | "uses"
  | "free"
  | "unserved"
> = {
  name: "machine",
  indexes: {
    name: ({ spec }) => [spec.name],
    mac: macsOf,
    uses({ id, spec, lifecycle }) {
      const onRelease = lifecycle.release?.onRelease?.workflow;
      return spec.hardwareProfile || onRelease
        ? using(id, ["HardwareProfile", spec.hardwareProfile], ["Workflow", onRelease])
        : [];
    },
    unserved: ({ id, lifecycle }) => (lifecycle.claim && !isProvisioned(lifecycle) ? [id] : []),
    free: (machine) => (isFree(machine) ? [machine.spec.name] : []),
    ip: (machine) => fixedAddressesOf(machine).map(({ ip }) => ip),
    // Backwards, since a Pi 3B tells only the end of it.
    serial: ({ spec }) => (spec.serial === undefined ? [] : [backwards(spec.serial)]),
    pi: ({ id, boot }) => (boot?.firmware === "rpi" ? [`${boot.serial ?? ""}/${id}`] : []),
    // In the order of their Runs. Only the Pi 3's ROM, which gives no model number, asks for a file without a prefix.
    bootingPi3: ({ boot, openRun }) =>
      openRun && boot?.firmware === "rpi" && !/[4-9]$/.test(boot.model ?? "") ? [openRun] : [],
    // Strangers that never asked to netboot, such as phones, and those that did.
    transient: (machine) => (!machine.boot && isStranger(machine) ? [machine.id] : []),
    unconfirmed: (machine) => (machine.boot && isStranger(machine) ? [machine.id] : []),
    // The others, by subnet, if they depend on its range for an address.
    pooled: (machine) =>
      isStranger(machine) || fixedAddressesOf(machine).length > 0
        ? []
        : [`${machine.presence?.subnet ?? ANYWHERE}/${machine.id}`],
    uuid(machine) {
      const { uuids } = machine.lifecycle;
      const stake = uuids && stakeOf(machine);
      return stake ? uuids.map((uuid) => `${uuid}/${STAKES.indexOf(stake)}/${machine.id}`) : [];
    },
  },
};

export const inventories: Table<{ readonly id: string; readonly inventory: Inventory }> = {
  name: "inventory",
  indexes: {},
};

/** A NIC that left the registry while its machine had something to lose, and what it is if it returns. */
export interface RetiredMac {
  /** The MAC. */
  readonly id: string;
  readonly uuids?: readonly string[];
  readonly provisioned?: boolean;
  readonly held?: boolean;
  /** Why it was Occupied. */
  readonly occupied?: string;
}

export const retiredMacs: Table<RetiredMac, "uuid"> = {
  name: "retired",
  indexes: { uuid: ({ id, uuids = [] }) => uuids.map((uuid) => `${uuid}/${id}`) },
};
