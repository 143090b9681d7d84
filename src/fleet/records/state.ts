import type { Claim } from "../../resources/claim.js";
import type { DiskState } from "../../resources/status.js";
import type { StepOf } from "../../resources/steps.js";
import type { Template } from "../../resources/template.js";

/** `separate`: approved by somebody who had been told that it shares its UUID with another machine. */
export type Approval = "none" | "approved" | "separate";

export interface FixedAddress {
  readonly ip: string;
  readonly mac: string;
}

/** Stands for the UUID of hardware that gives none, or a placeholder. */
export const NO_UUID = "";

/** What `bootsmith install` asked for, in place of a Workflow. */
export interface InstallOrder {
  readonly step: StepOf<"install">;
  /** The Template that the step names. */
  readonly config?: Template;
  /** An operator gave it, whose templates mustn't read Secrets. */
  readonly withoutSecrets?: boolean;
}

/** What stops a machine until `retry`. */
export interface Failure {
  /** `occupied`: the look found something. `look`: the look proved nothing. `run`: anything else. */
  readonly kind: "run" | "look" | "occupied";
  readonly message: string;
  /** The Run had begun to write a disk. */
  readonly wrote?: boolean;
  /** The UUID of the hardware that was looked at. */
  readonly uuid?: string;
  /** The Run was asked for by name, so `retry` asks for it again. */
  readonly rerun?: { readonly workflow: string; readonly forced?: boolean; readonly install?: InstallOrder };
  /** What had stopped the machine before that Run was asked for. */
  readonly earlier?: Failure;
}

/** Somebody has agreed to lose what the disk holds. That of `run --force` is the Run's own `forced`. */
export interface Consent {
  /** `retry` only lets the workflow that wrote the disk write it again. */
  readonly by: "reprovision" | "retry";
  /** The hardware that it is for. Absent if none was known, which leaves it to the machine's `uuid`. */
  readonly uuids?: readonly string[];
  /** What `cancel` puts back. */
  readonly before: Pick<MachineState, "failure" | "diskless" | "rulesRun" | "unquarantined"> & {
    readonly done?: string;
  };
}

/** All that decides whether a machine's disk may be written. Only fleet/machine/transition.ts makes one. */
export interface MachineState {
  readonly disk: DiskState;
  /** The hardware that `disk` and `writer` are about. A NIC can be moved to other hardware. */
  readonly uuid?: string;
  /** Every UUID that it has shown. Here and above, a UUID is a `uuidKey`. */
  readonly uuids?: readonly string[];
  /** The workflow that last wrote the disk, and whether it ran for a claim. */
  readonly writer?: { readonly workflow: string; readonly byClaim?: boolean };
  readonly consent?: Consent;
  readonly approval: Approval;
  /** Somebody has let it out of the quarantine that followed the latest restore. */
  readonly unquarantined?: boolean;
  readonly failure?: Failure;
  readonly diskless?: boolean;
  /** `done` names the claim's workflow once that has succeeded. */
  readonly claim?: {
    readonly id: string;
    readonly index: number;
    readonly address?: FixedAddress;
    readonly done?: string;
  };
  /** A claim gave it up. It is out of the rules' reach until `reprovision`, but another claim may have it. */
  readonly release?: {
    /** The workflow that has yet to succeed. */
    readonly onRelease?: { readonly workflow: string; readonly claim: string; readonly vars?: Claim["vars"] };
  };
  /** A rule has started a Run on it, or a claim has bound it, so with nothing to do it waits for more. */
  readonly chosen?: boolean;
  /** The rules whose `once` workflow has succeeded on it. */
  readonly rulesRun?: readonly string[];
}

/** The failure, perhaps under that of a later Run, which is that the look found something. */
export const occupiedBy = (failure: Failure | undefined): Failure | undefined =>
  failure === undefined || failure.kind === "occupied" ? failure : occupiedBy(failure.earlier);

/** An install began, and isn't known to have ended. */
export const isUnfinished = (disk: DiskState): boolean => disk === "touched" || disk === "probablyInstalled";

/** The disk holds a system, or part of one, that Bootsmith put there or was told of. */
export const hasSystem = ({ disk }: MachineState): boolean =>
  disk === "installed" || disk === "leftByClaim" || isUnfinished(disk);

/** It has a finished system, boots it, and is to keep it. */
export const isProvisioned = ({ disk, consent, diskless }: MachineState): boolean =>
  disk === "installed" && !consent && !diskless;

/** It has a system, or its disk is a claim's to fill. */
export const isInUse = (state: MachineState): boolean => hasSystem(state) || Boolean(state.claim ?? state.release);
