import { toNumber } from "../../facts/address.js";
import { identifiesMachine, type BootFacts } from "../../facts/client.js";
import type { BootProfile, Definition, Machine, Step, Template, Workflow } from "../../resources/kinds.js";
import type { RunState } from "../../resources/status.js";
import type { Table } from "../../store/table.js";

/** Raise it, with a migration, when a change to this file would leave stored records or indexes unreadable. */
export const FORMAT = 1;

/** Where and how a MAC last asked to boot. */
export interface Presence {
  readonly mac: string;
  readonly subnet: string;
  readonly circuitId?: string;
  /** The address of a client that runs on the daemon's own host, as simulated machines do. */
  readonly origin?: string;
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
  readonly provisioned?: boolean;
  readonly diskless?: boolean;
  /** Why it is stopped until `retry`. */
  readonly failure?: string;
  /** With a failure: the installer was let run (`perhaps`), or had its config and only never called back (`probably`). */
  readonly installed?: "perhaps" | "probably";
  /** A Run has started on it. */
  readonly chosen?: boolean;
  /** The rules whose `once` workflow has succeeded on it. */
  readonly rulesRun?: readonly string[];
  /** The ids of its latest Runs, oldest first. */
  readonly runs?: readonly string[];
  readonly openRun?: string;
  /** The Run that holds its token. */
  readonly grant?: string;
  /** Present once it has netbooted. */
  readonly boot?: BootFacts;
  readonly presence?: Presence;
  /** On a proxy network, the address from which it last asked for its boot files. */
  readonly address?: string;
  readonly firstSeen?: number;
  readonly lastSeen?: number;
}

const byUuid = (uuid: string | undefined, id: string): string[] =>
  uuid && identifiesMachine(uuid) ? [`${uuid}/${id}`] : [];

export const machines: Table<
  MachineRecord,
  "name" | "mac" | "ip" | "pi" | "transient" | "guarded" | "busy" | "bootingPi3"
> = {
  name: "machine",
  indexes: {
    name: ({ spec }) => [spec.name],
    mac: ({ spec }) => spec.macs,
    ip: ({ spec }) => (spec.ip ? [spec.ip] : []),
    pi: ({ id, boot }) => (boot?.firmware === "rpi" ? [`${boot.serial ?? ""}/${id}`] : []),
    // In the order of their Runs. Only the Pi 3's ROM, which gives no model number, asks for a file without a prefix.
    bootingPi3: ({ boot, openRun }) =>
      openRun && boot?.firmware === "rpi" && !/[4-9]$/.test(boot.model ?? "") ? [openRun] : [],
    // Phones and laptops: nobody declared or approved them, and they never netbooted.
    transient: (machine) =>
      machine.declared || machine.approved || machine.provisioned || machine.boot ? [] : [machine.id],
    // Machines whose other NICs must not be taken for new machines: those whose disks are to be left alone, and those
    // that are spoken for.
    guarded: ({ id, boot, provisioned, installed, spec }) =>
      provisioned || installed || spec.hold ? byUuid(boot?.uuid, id) : [],
    busy: ({ id, boot, declared, unvouched, openRun, failure }) =>
      (declared && !unvouched) || openRun || failure ? byUuid(boot?.uuid, id) : [],
  },
};

/** The MAC, as the id, of a NIC that left the registry while its machine had a system. */
export const retiredMacs: Table<{ readonly id: string; readonly uuid?: string }, "uuid"> = {
  name: "retired",
  indexes: { uuid: ({ id, uuid }) => byUuid(uuid, id) },
};

export interface StepRecord {
  readonly name: string;
  readonly state: RunState;
  readonly attempts: number;
  readonly message?: string;
  /** The rest is about the latest attempt. */
  readonly until?: Step["until"];
  /** Set before the first byte leaves, since from then on the machine may be running it. */
  readonly kernel?: "sending" | "sent";
  readonly configFetched?: boolean;
}

export interface RunRecord {
  readonly id: string;
  readonly machine: string;
  readonly workflow: string;
  /** Absent for the `default` workflow. */
  readonly rule?: string;
  readonly state: RunState;
  readonly message?: string;
  readonly opened: number;
  readonly started?: number;
  readonly ended?: number;
  /** The machine has asked for a kernel in some step or attempt, and so may have run it. */
  readonly booted?: boolean;
  /** The index of the current step. */
  readonly step: number;
  readonly steps: readonly StepRecord[];
  /** When the current step times out, or once the Run has ended, when its token does. */
  readonly due?: number;
}

export const runs: Table<RunRecord, "due"> = {
  name: "run",
  indexes: { due: ({ id, due }) => (due === undefined ? [] : [`${String(due).padStart(15, "0")}/${id}`]) },
};

export interface RenderedFile {
  readonly body: string;
  /** The Ignition spec, if it is a config. */
  readonly spec?: string;
}

/** One attempt at a boot step, rendered for its machine. */
export interface Handout {
  readonly profile: string;
  /** Absent if the profile has none for the machine's architecture. */
  readonly kernel?: string;
  readonly initrd: readonly string[];
  readonly args: string;
  /** For a Raspberry Pi's ROM: its folder of firmware, and the text of config.txt. */
  readonly rpi?: { readonly firmware: string; readonly config?: string };
  /** By their paths under the Run's URL. */
  readonly files: Readonly<Record<string, RenderedFile>>;
}

/** The definitions that a Run started with. */
export interface Plan {
  readonly workflow: Workflow;
  readonly profiles: readonly BootProfile[];
  readonly templates: readonly Template[];
  readonly vars: Readonly<Record<string, unknown>>;
}

/** The secret half of a started Run, under the Run's id. No admin route shows it. */
export interface Grant {
  readonly id: string;
  readonly token: string;
  readonly plan: Plan;
  readonly handout: Handout;
}

export const grants: Table<Grant, "token"> = { name: "grant", indexes: { token: ({ token }) => [token] } };

/** It stays after it ends, so that its holder gets the same address again. */
export interface LeaseRecord {
  readonly id: string;
  readonly ip: string;
  readonly mac: string;
  readonly subnet: string;
  readonly state: "Active" | "Released" | "Declined";
  readonly expires: number;
}

export const leaseId = (address: string): string => toNumber(address).toString(16).padStart(8, "0");
export const holderKey = (mac: string, subnet: string): string => `${mac}/${subnet}`;

export const leases: Table<LeaseRecord, "holder"> = {
  name: "lease",
  indexes: { holder: ({ mac, subnet, state }) => (state === "Declined" ? [] : [holderKey(mac, subnet)]) },
};

export const definitionId = ({ kind, name }: { kind: string; name: string }): string => `${kind}/${name}`;

export const definitions: Table<{ readonly id: string; readonly resource: Definition }> = {
  name: "definition",
  indexes: {},
};

/** Its one record is rewritten with every change to the definitions, so that reading it guards them all. */
export const configuration: Table<{ readonly id: "revision" }> = { name: "configuration", indexes: {} };
