import type { Workflow } from "../../resources/kinds.js";
import { hasSystem, type MachineState, type RunRecord } from "../records/index.js";

const LOOK_MS = 15 * 60_000;

/** A request for a step that may write a disk. */
export interface Write {
  readonly workflow: Pick<Workflow, "name" | "repeat" | "overwrite">;
  /** The UUID of the hardware that has the machine's NIC now. */
  readonly uuid: string;
  /** Absent for what follows a boot script, such as its kernel: a look doesn't lapse within the boot that it allowed. */
  readonly now?: number;
}

export type Permission =
  | { readonly answer: "yes" }
  /** Only if the discovery OS finds every disk blank. */
  | { readonly answer: "look" }
  /** `moved`: the Run began to write on other hardware. */
  | { readonly answer: "moved" }
  | { readonly answer: "occupied" | "unproven"; readonly detail: string };

const YES = { answer: "yes" } as const;

/**
 * The hardware that somebody means by naming a machine, whose NIC may have been moved: what was found Occupied, else
 * what has its system, else what netbooted last.
 */
export function hardwareMeant(state: MachineState, latest: string): readonly string[] | undefined {
  const { failure, uuid, consent } = state;
  const found = failure?.uuid ?? failure?.earlier?.uuid;
  if (found !== undefined) return latest === uuid ? [found, uuid] : [found];
  if (consent?.uuids) return consent.uuids;
  return uuid === undefined ? undefined : [hasSystem(state) ? uuid : latest];
}

/**
 * Whether a step may write the disk. It is asked for everything that is served: script, kernel, config and agent step.
 */
export function mayWrite(
  state: MachineState,
  run: Pick<RunRecord, "cause" | "forced" | "forcedFor" | "wrote" | "look">,
  { workflow, uuid, now }: Write,
): Permission {
  const { disk, consent, writer } = state;
  const sameHardware = state.uuid === undefined || uuid === state.uuid;
  const isMeant = (uuids: readonly string[] | undefined): boolean => uuids?.includes(uuid) ?? sameHardware;

  // An earlier step or attempt wrote it.
  if (run.wrote) return sameHardware ? YES : { answer: "moved" };
  // Somebody forced this Run, or reprovisioned the machine.
  if (run.forced && isMeant(run.forcedFor)) return YES;
  if (consent?.by === "reprovision" && isMeant(consent.uuids)) return YES;
  // The disk holds what this same workflow wrote.
  const retried = consent?.by === "retry" && sameHardware;
  if (writer?.workflow === workflow.name && (retried || (workflow.repeat === "always" && sameHardware))) return YES;
  // The disk holds what a claim left, and this Run is a claim's.
  if (disk === "leftByClaim" && (run.cause === "claim" || run.cause === "release") && sameHardware) return YES;
  // The workflow asks for no look.
  if (workflow.overwrite && (!hasSystem(state) || retried)) return YES;

  const { look } = run;
  if (!look || look.uuid !== uuid || (now ?? look.time) - look.time >= LOOK_MS) return { answer: "look" };
  return look.result === "blank" ? YES : { answer: look.result, detail: look.detail };
}
