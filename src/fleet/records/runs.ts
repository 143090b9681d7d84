import type { Look } from "../../inventory/look.js";
import type { BootProfile, HardwareProfile, Template, Workflow } from "../../resources/kinds.js";
import type { OperatingSystem } from "../../resources/operating-system.js";
import type { Cause, RunState } from "../../resources/run-status.js";
import type { Step, StepOf } from "../../resources/steps.js";
import type { Table } from "../../store/table.js";
import { byTime } from "./keys.js";
import type { InstallOrder } from "./state.js";

export interface StepRecord {
  readonly name: string;
  readonly do: Step["do"];
  readonly state: RunState;
  readonly attempts: number;
  /** How many attempts were lost with their daemon, and so cost no retry. */
  readonly excused?: number;
  readonly message?: string;
  /** The identities of the disks that the step was last given to write. */
  readonly disks?: readonly string[];
  // The rest is about the latest attempt.
  /** A step that names none may also wait for its `installIgnition`, or for a `template` that its arguments link. */
  readonly until?: StepOf<"boot">["until"] | "installIgnition" | "template";
  /** Set before the first byte leaves, since from then on the machine may be running it. */
  readonly kernel?: "sending" | "sent";
  readonly configFetched?: boolean;
  /** The machine has netbooted since it fetched its config, and was sent to its disk. */
  readonly rebooted?: boolean;
  /** The agent that took it. */
  readonly session?: string;
  /** The agent has been told which disks to write. */
  readonly resolved?: boolean;
  /** Of an image's install: the size of its disk, and how many of the bytes to write the agent has come to. */
  readonly diskSize?: number;
  readonly progress?: { readonly bytes: number; readonly size: number };
  readonly exitCode?: number;
}

/** What a step installs or boots. `user` is absent if nobody can log in. */
export interface SystemVersion {
  readonly os: string;
  readonly version: string;
  readonly user?: string;
}

export interface RunRecord {
  readonly id: string;
  readonly machine: string;
  readonly workflow: string;
  readonly cause: Cause;
  readonly rule?: string;
  readonly claim?: string;
  /** The machine that its inventory is to tell this one from. */
  readonly twin?: string;
  /** Its inventory is to show a new machine to somebody who may install it. */
  readonly offered?: boolean;
  readonly install?: InstallOrder;
  /** `bootsmith retry` opened it to repeat an earlier Run. */
  readonly retried?: boolean;
  /** The latest system that one of its steps has begun to install or boot. */
  readonly system?: SystemVersion;
  /** The profile against which it checks the machine before the workflow's own steps. */
  readonly hardwareProfile?: string;
  /** It starts with inventory, which may show that a rule gives the machine a hardware profile. */
  readonly inventoryFirst?: boolean;
  /** It has no right to write unless the disks are blank, so it starts with a look. */
  readonly looks?: boolean;
  /** What its latest inventory found on the disks, when, and on which hardware. */
  readonly look?: Look & { readonly time: number; readonly uuid?: string };
  /** Whoever asked for it agreed to lose the machine's system. */
  readonly forced?: boolean;
  /** The hardware that this is for, as in a `Consent`. */
  readonly forcedFor?: readonly string[];
  readonly state: RunState;
  readonly message?: string;
  /** The name of a system, if `message` says that the Run waits for the daemon to prepare it. */
  readonly preparing?: string;
  readonly opened: number;
  readonly started?: number;
  readonly ended?: number;
  /** In some step or attempt the machine has been given a kernel, a script or a disk to write, and so may have changed. */
  readonly acted?: boolean;
  /** One of those may have written a disk. */
  readonly wrote?: boolean;
  /** Its machine's persistent root has been replaced, for a `reprovision`. */
  readonly erasedRoot?: boolean;
  /** The index of the current step. */
  readonly step: number;
  readonly steps: readonly StepRecord[];
  /** When the current step times out, or once the Run has ended, when its token does. */
  readonly due?: number;
}

export const runs: Table<RunRecord, "due"> = {
  name: "run",
  indexes: { due: ({ id, due }) => byTime(due ?? Infinity, id) },
};

/** The end of one attempt's output, and how the attempt ended. */
export interface LogRecord {
  /** RUN/STEP/ATTEMPT, which sorts in the order of time. */
  readonly id: string;
  /** The bytes as Latin-1, since a report may end in the middle of a character. */
  readonly bytes: string;
  /** The offset after the last of them. */
  readonly end: number;
  readonly outcome?: string;
}

export const SHORT_LOG_BYTES = 4096;

export const logs: Table<LogRecord, "long"> = {
  name: "log",
  indexes: { long: ({ id, bytes }) => (bytes.length > SHORT_LOG_BYTES ? [id] : []) },
};

export type DiskChoice = string | Readonly<Record<string, unknown>>;

/** A disk to write. The agent checks the size against the device's before it does. */
export interface Target {
  readonly path: string;
  /** Absent for a plain file. */
  readonly size?: number;
  readonly sectorSize?: number;
  /** The same at every boot. */
  readonly identity: string;
  readonly blank?: boolean;
  readonly description: string;
}

/** What the agent is to do. */
export type Task =
  | { readonly do: "inventory" }
  | { readonly do: "script"; readonly script: string; readonly env: Readonly<Record<string, string>> }
  | { readonly do: "writeImage"; readonly image: string; readonly sha256: string; readonly disk: DiskChoice }
  /** `image` is the id of a release's. With no disk, the only fixed one. */
  | { readonly do: "install"; readonly image: string; readonly disk?: DiskChoice }
  /** With no disk, all of them. */
  | { readonly do: "wipe"; readonly disk?: DiskChoice };

export interface RenderedFile {
  readonly body: string;
  /** The Ignition spec, if it is a config. */
  readonly spec?: string;
}

/** One attempt at a step, rendered for its machine. With a task, what it boots is the discovery OS. */
export interface RenderedStep {
  readonly task?: Task;
  readonly system?: SystemVersion;
  /** The id of the image that is its root. */
  readonly image?: string;
  /** The disk that its installer is told to write. */
  readonly target?: Target;
  readonly profile: string;
  /** Absent if the profile has none for the machine's architecture. */
  readonly kernel?: string;
  readonly initrd: readonly string[];
  /** For each initrd, if any has one: the name that it is to have as a file in the booted system, or "". */
  readonly fileNames?: readonly string[];
  readonly args: string;
  /** For a Raspberry Pi's ROM: its folder of firmware, and the text of config.txt. */
  readonly rpi?: { readonly firmware: string; readonly config?: string };
  /** It is given an installer's config, or one that partitions or formats. */
  readonly writes?: boolean;
  /** An argument or a file holds the URL of its installIgnition. */
  readonly linksInstallIgnition?: boolean;
  /** By their paths under the Run's URL. */
  readonly files: Readonly<Record<string, RenderedFile>>;
}

/** One version of an operating system for one architecture, as it lies verified on this daemon's disk. */
export interface Release {
  readonly version: string;
  /** Of an entry that has an `image`: the raw disk that it unpacks to. No other content ever has that `id`. */
  readonly image?: { readonly id: string; readonly size: number };
  /** Its other files by their names in the entry, as paths under the assets folder. */
  readonly files: Readonly<Record<string, string>>;
  /** The entry's `repository` for this version, with `mirrors:` applied. */
  readonly repository?: string;
}

/** An OperatingSystem as it is for the machine's architecture. */
export interface PlannedSystem {
  readonly os: OperatingSystem;
  /** The version that its step asks for. */
  readonly version?: string;
  readonly release?: Release;
}

/** The definitions that a Run started with. */
export interface Plan {
  /** With the steps that check the machine first. */
  readonly workflow: Workflow;
  /** False while the Run has only looked at the machine. What it finds may change the rest, so that is taken again. */
  readonly settled: boolean;
  /** Once it is settled: the index of the first step that may write a disk, if any does. */
  readonly firstWrite?: number;
  readonly profiles: readonly BootProfile[];
  readonly hardwareProfiles: readonly HardwareProfile[];
  readonly systems?: readonly PlannedSystem[];
  readonly templates: readonly Template[];
  readonly vars: Readonly<Record<string, unknown>>;
}

/** The secret half of a started Run, under the Run's id. No admin route shows it. */
export interface RunSecrets {
  readonly id: string;
  readonly token: string;
  /** The daemon as the step's URLs name it. */
  readonly server: string;
  /** The NIC that `rendered` is for. */
  readonly mac?: string;
  readonly plan: Plan;
  readonly rendered: RenderedStep;
}

export const runSecrets: Table<RunSecrets, "token"> = {
  name: "run-secrets",
  indexes: { token: ({ token }) => [token] },
};
