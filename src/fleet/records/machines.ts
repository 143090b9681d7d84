import { uuidKey, type BootFacts } from "../../net/client.js";
import type { Inventory } from "../../inventory/inventory.js";
import type { Claim } from "../../resources/claim.js";
import type { Machine } from "../../resources/kinds.js";
import type { Table } from "../../store/table.js";
import { using } from "./keys.js";
import type { RunRecord } from "./runs.js";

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

export interface FixedAddress {
  readonly ip: string;
  readonly mac: string;
}

export interface MachineRecord {
  readonly id: string;
  /** What the user wrote, or for a machine that registered itself, its MAC. */
  readonly spec: Machine;
  readonly declared?: boolean;
  /** It was declared while it waited for approval, in a way that doesn't show that anybody meant to give it. */
  readonly unvouched?: boolean;
  /** By `approve`. Open enrollment doesn't set it. */
  readonly approved?: boolean;
  /** Somebody has let it out of the quarantine that followed the latest restore. */
  readonly cleared?: boolean;
  /** Stands for the `past` that it was last given, so that the same file doesn't undo a `retry` or a `reprovision`. */
  readonly resumed?: string;
  readonly provisioned?: boolean;
  readonly diskless?: boolean;
  /** Why it is stopped until `retry`. */
  readonly failure?: string;
  /** With a failure: the installer was let run (`perhaps`), or had its config and only never called back (`probably`). */
  readonly installed?: "perhaps" | "probably";
  /** With a failure: the Run that failed was asked for by name, so `retry` asks for it again. */
  readonly rerun?: Pick<RunRecord, "workflow" | "forced">;
  readonly nics?: readonly JoinedNic[];
  /** Its latest inventory, which is a record of its own so that a packet's path rarely reads it. */
  readonly inventory?: {
    readonly id: string;
    readonly by: "agent" | "api";
    readonly taken: number;
    /** Rises when the hardware changes. */
    readonly version: number;
  };
  /** `done` names the claim's workflow once that has succeeded. */
  readonly claim?: {
    readonly id: string;
    readonly index: number;
    readonly address?: FixedAddress;
    readonly done?: string;
    /** Only an export declared it provisioned: its system is the claim's, although the workflow isn't done. */
    readonly ownsSystem?: boolean;
  };
  /** A claim gave it up. Its disk is out of the rules' reach, but another claim may have it. */
  readonly released?: boolean;
  /** The onRelease workflow that has yet to succeed. */
  readonly releasing?: { readonly workflow: string; readonly claim: string; readonly vars?: Claim["vars"] };
  /** A rule has started a Run on it, or a claim has bound it. */
  readonly chosen?: boolean;
  /** The rules whose `once` workflow has succeeded on it. */
  readonly rulesRun?: readonly string[];
  /** The ids of its latest Runs, oldest first. */
  readonly runs?: readonly string[];
  readonly openRun?: string;
  /** The Run that holds its token. */
  readonly grant?: string;
  /** A boot loader has asked for its script from its address, or somebody has acted on it. DHCP alone doesn't set it. */
  readonly confirmed?: boolean;
  /** Present once it has netbooted. */
  readonly boot?: BootFacts;
  readonly presence?: Presence;
  /** On a proxy network, the address from which it last asked for its boot files. */
  readonly address?: string;
  /** What it last called itself in a DHCP request. It is only ever shown. */
  readonly hostname?: string;
  readonly firstSeen?: number;
  readonly lastSeen?: number;
}

export const macsOf = ({ spec, nics }: MachineRecord): readonly string[] =>
  nics ? [...spec.macs, ...nics.map(({ mac }) => mac)] : spec.macs;

export const trustedMacsOf = ({ spec, nics }: MachineRecord): readonly string[] =>
  nics ? [...spec.macs, ...nics.flatMap(({ mac, trusted }) => (trusted ? mac : []))] : spec.macs;

export const bootMacOf = ({ presence, spec }: MachineRecord): string => presence?.mac ?? spec.macs[0] ?? "";

/** The one that it keeps for its claim comes first, and then the one that it was declared with. */
export function fixedAddressesOf(machine: MachineRecord): FixedAddress[] {
  const { spec, claim } = machine;
  if (spec.ip === undefined && !claim) return [];
  const [first = ""] = spec.macs;
  const kept = claim?.address && {
    ...claim.address,
    ...(!macsOf(machine).includes(claim.address.mac) && { mac: first }),
  };
  const declared = spec.ip === undefined || spec.ip === kept?.ip ? [] : [{ ip: spec.ip, mac: first }];
  return kept ? [kept, ...declared] : declared;
}

/** Its disk holds a system, or is somebody's to fill. */
export const isSpokenFor = ({ provisioned, installed, claim, released }: MachineRecord): boolean =>
  Boolean(provisioned || installed || claim || released);

export const isGuarded = (machine: MachineRecord): boolean => isSpokenFor(machine) || Boolean(machine.spec.hold);

/** False if the record alone shows that no claim can have it. */
export function isFree(machine: MachineRecord): boolean {
  const { spec, declared, boot, claim, releasing, provisioned, diskless, failure, openRun } = machine;
  return (
    Boolean(declared || boot) && !(spec.hold || claim || releasing || provisioned || diskless || failure || openRun)
  );
}

/** Nothing is known of it but what its DHCP requests said, and any device can send those for any number of MACs. */
export function isStranger(machine: MachineRecord): boolean {
  const { declared, approved, confirmed, chosen, grant, inventory, nics, failure, boot, runs } = machine;
  const known = declared || approved || confirmed || chosen || grant || inventory || nics || failure || (runs && !boot);
  return !known && !isSpokenFor(machine);
}

/** In the index `pooled`, for a machine that hasn't been seen and so may turn up on any network. */
export const ANYWHERE = "anywhere";

function byUuid(uuid: string | undefined, id: string): string[] {
  const key = uuidKey(uuid);
  return key === undefined ? [] : [`${key}/${id}`];
}

export const machines: Table<
  MachineRecord,
  | "name"
  | "mac"
  | "ip"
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
    uses: ({ id, spec, releasing }) =>
      spec.hardwareProfile || releasing
        ? using(id, ["HardwareProfile", spec.hardwareProfile], ["Workflow", releasing?.workflow])
        : [],
    unserved: ({ id, claim, provisioned }) => (claim && !provisioned ? [id] : []),
    free: (machine) => (isFree(machine) ? [machine.spec.name] : []),
    ip: (machine) => fixedAddressesOf(machine).map(({ ip }) => ip),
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
    // Machines whose other NICs must not be taken for new machines: first those whose disks are to be left alone, and
    // then those that are busy.
    uuid: (machine) => {
      const { id, boot, declared, unvouched, openRun, failure } = machine;
      if (isGuarded(machine)) return byUuid(boot?.uuid, `0/${id}`);
      return (declared && !unvouched) || openRun || failure ? byUuid(boot?.uuid, `1/${id}`) : [];
    },
  },
};

export const inventories: Table<{ readonly id: string; readonly inventory: Inventory }> = {
  name: "inventory",
  indexes: {},
};

/** The MAC, as the id, of a NIC that left the registry while its machine had a system. */
export const retiredMacs: Table<{ readonly id: string; readonly uuid?: string }, "uuid"> = {
  name: "retired",
  indexes: { uuid: ({ id, uuid }) => byUuid(uuid, id) },
};
