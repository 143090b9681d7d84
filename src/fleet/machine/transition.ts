import type { Look } from "../../inventory/look.js";
import { uuidKey } from "../../net/client.js";
import type { MachinePast } from "../../resources/past.js";
import type { Cause } from "../../resources/run-status.js";
import type { DiskState } from "../../resources/status.js";
import { changed } from "../../store/table.js";
import { hasSystem, isProvisioned, isUnfinished, NO_UUID, occupiedBy } from "../records/index.js";
import type {
  Approval,
  Consent,
  Failure,
  FixedAddress,
  InstallOrder,
  MachineRecord,
  MachineState,
} from "../records/index.js";
import { hardwareMeant } from "./may-write.js";

/** A device that makes up a UUID at each boot mustn't grow its record for ever. */
const MAX_UUIDS = 64;

/** From the least to the most that there is to lose. */
const DISKS: readonly DiskState[] = [
  "blank",
  "unknown",
  "occupied",
  "leftByClaim",
  "touched",
  "probablyInstalled",
  "installed",
];
const APPROVALS: readonly Approval[] = ["none", "approved", "separate"];

/** A Run, as far as it concerns its machine. */
export interface RunFacts {
  readonly workflow: string;
  readonly cause: Cause;
  /** What `rulesRun` holds once it has succeeded. */
  readonly rule: string;
  /** What its success leaves the machine with. */
  readonly leaves: "system" | "diskless" | "nothing";
  readonly repeats: boolean;
  readonly forced?: boolean;
  readonly install?: InstallOrder;
  readonly wrote?: boolean;
  /** The UUID of the hardware that has the machine's NIC now. */
  readonly uuid: string;
}

interface Stop {
  readonly run: RunFacts;
  readonly message: string;
  readonly failed: boolean;
  /** It stopped in its look. */
  readonly looking: boolean;
  /** It stopped in a check of a machine that nobody has declared or approved, on a proxy network. */
  readonly outsider: boolean;
  /** Its installer had its config, and never said how it went. */
  readonly unheard: boolean;
}

type Change = Partial<MachineState> | undefined;
type None = Record<string, unknown>;

const higher = <T>(order: readonly T[], a: T, b: T): T => (order.indexOf(a) < order.indexOf(b) ? b : a);

const union = (a: readonly string[] = [], b: readonly string[] = []): string[] => [...new Set([...a, ...b])];

function withUuids(state: MachineState, given: readonly (string | undefined)[]): Change {
  const added = given.map(uuidKey).filter((key): key is string => key !== undefined && !state.uuids?.includes(key));
  if (added.length === 0 || (state.uuids?.length ?? 0) >= MAX_UUIDS) return undefined;
  // Whoever approved the machine as separate didn't know of the new UUID.
  const approval = state.approval === "separate" ? "approved" : state.approval;
  return { uuids: union(state.uuids, added).slice(0, MAX_UUIDS), approval };
}

function withoutConsent({ consent, claim }: MachineState): Change {
  if (!consent) return undefined;
  const { failure, diskless, rulesRun, unquarantined, done } = consent.before;
  return { consent: undefined, failure, diskless, rulesRun, unquarantined, claim: claim && { ...claim, done } };
}

const unforced = (failure: Failure | undefined): Failure | undefined =>
  failure?.rerun
    ? { ...failure, rerun: { ...failure.rerun, forced: undefined }, earlier: unforced(failure.earlier) }
    : failure;

const undoOf = ({ consent, failure, diskless, rulesRun, unquarantined, claim }: MachineState): Consent["before"] =>
  consent?.before ?? { failure, diskless, rulesRun, unquarantined, done: claim?.done };

const writerOf = ({ workflow, cause }: RunFacts): MachineState["writer"] => ({
  workflow,
  byClaim: cause === "claim" || undefined,
});

const INSTALLED = {
  disk: "installed",
  consent: undefined,
  failure: undefined,
  diskless: undefined,
  release: undefined,
} as const;

/** A Run that was asked for leaves the failure that stopped the machine before it in place, under its own. */
function stoppedBy({ failure: before }: MachineState, run: RunFacts, failure: Failure): Failure {
  if (run.cause !== "asked") return failure;
  const replaced = before?.rerun && (!before.wrote || before.rerun.workflow === run.workflow);
  const earlier = run.wrote && run.leaves === "system" ? undefined : replaced ? before.earlier : before;
  // A forced Run is refused only on hardware that the force wasn't for.
  const forced = failure.uuid === undefined ? (run.forced ?? run.wrote) : undefined;
  return { ...failure, rerun: { workflow: run.workflow, forced, install: run.install }, earlier };
}

/**
 * Every way in which a machine's state changes: the event, and what it changes. Only a look or a write moves `disk`
 * toward blank, and a look never does if the machine has a system.
 */
const TRANSITIONS = {
  // What the machine shows.

  netbooted(state, { uuid }: { uuid?: string }) {
    const untied = !state.writer && (state.uuid === undefined || (state.uuid === NO_UUID && !hasSystem(state)));
    return changed(withUuids(state, [uuid]) ?? {}, { uuid: untied ? (uuidKey(uuid) ?? NO_UUID) : state.uuid });
  },

  inventoried: (state, { uuid, look }: { uuid?: string; look?: Look }) => ({
    ...withUuids(state, [uuid]),
    ...(look && look.result !== "unproven" && !hasSystem(state) && { disk: look.result }),
  }),

  // What its Runs do.

  runStarted: (state, { cause }: { cause: Cause }) =>
    state.chosen || cause === "asked" ? undefined : { chosen: true },

  /** This must be durable before the machine is sent anything that it can write with. */
  writeBegan(state, { run }: { run: RunFacts }) {
    const written = { writer: writerOf(run), uuid: run.uuid };
    if (run.leaves === "system") return { ...INSTALLED, ...written, disk: "touched" };
    // The system is gone, so taking the `reprovision` back can't make the machine Provisioned again.
    if (state.disk === "installed" && state.consent?.by === "reprovision") {
      const failure = {
        kind: "run",
        message: `workflow "${run.workflow}" wrote over its system`,
        wrote: true,
      } as const;
      return { ...written, disk: "touched", consent: { ...state.consent, before: { failure } } };
    }
    return {
      ...(run.cause === "release" || state.disk !== "installed" || state.consent || state.diskless ? written : {}),
      disk: hasSystem(state) ? state.disk : "unknown",
      consent: state.consent?.by === "retry" ? undefined : state.consent,
      failure: state.failure?.kind === "run" ? state.failure : undefined,
    };
  },

  writeRefused: (state, { run, kind, message }: { run: RunFacts; kind: "occupied" | "look"; message: string }) => {
    const failure = stoppedBy(state, run, { kind, message, uuid: run.uuid });
    // Other hardware has its NIC, or a Run without --force met the system that the machine is known to have.
    return isProvisioned(state) ? undefined : { failure };
  },

  runSucceeded(state, { run }: { run: RunFacts }) {
    const { cause, workflow, leaves } = run;
    if (cause === "release") return { release: {} };
    const failure = state.failure?.rerun?.workflow === workflow ? state.failure.earlier : state.failure;
    if (leaves === "diskless" && cause !== "asked") return { diskless: true, consent: undefined, release: undefined };
    if (leaves === "diskless" && !hasSystem(state) && !state.consent) return { diskless: true, failure };
    if (run.repeats) return { failure };
    return {
      failure,
      rulesRun: cause === "rule" || cause === "default" ? union(state.rulesRun, [run.rule]) : state.rulesRun,
      claim: cause === "claim" && state.claim ? { ...state.claim, done: workflow } : state.claim,
      ...(leaves === "system" && { ...INSTALLED, writer: writerOf(run) }),
    };
  },

  /**
   * A failure stops no `always` workflow, unless it would keep a machine that may be somebody's in the discovery OS.
   * A cancelled Run stops its machine only if it leaves half an install.
   */
  runStopped(state, { run, message, failed, looking, outsider, unheard }: Stop) {
    const unfinished = run.wrote && run.leaves === "system" && state.disk === "touched";
    if (failed ? run.repeats && !looking && !outsider : !unfinished) return undefined;
    return {
      failure: stoppedBy(state, run, { kind: looking ? "look" : "run", message, wrote: run.wrote }),
      disk: unfinished && unheard ? "probablyInstalled" : state.disk,
    };
  },

  /** Its record and another turn out to be about one machine, and neither can give way. */
  conflictFound: (state, { message }: { message: string }) => ({ failure: state.failure ?? { kind: "run", message } }),

  // What people say.

  approved: (state, { approval }: { approval: Approval }) => ({
    approval: higher(APPROVALS, state.approval, approval),
  }),

  unquarantined: (_state, _event: None) => ({ unquarantined: true }),

  /** A system that is declared isn't a claim's to give away, unless that claim's workflow has succeeded. */
  declaredProvisioned: (state, _event: None) => {
    const kept = { ...state, ...withoutConsent(state) };
    return { ...kept, ...INSTALLED, writer: kept.claim?.done === undefined ? undefined : kept.writer };
  },

  retried(state, _event: None) {
    const { failure, consent, disk } = state;
    // The Run that is asked for again may be cancelled, and the half install would then still need its failure.
    if (failure?.rerun) return { failure: failure.wrote ? failure : failure.earlier };
    const repeats = isUnfinished(disk) || (failure?.wrote && disk !== "leftByClaim");
    return { failure: undefined, consent: consent ?? (repeats ? { by: "retry", before: undoOf(state) } : undefined) };
  },

  /** `uuid` is of the hardware that has its NIC now. */
  reprovisioned: (state, { uuid }: { uuid: string }) => ({
    consent: {
      by: "reprovision",
      uuids: hardwareMeant(state, uuid),
      before: undoOf(state),
    },
    failure: undefined,
    diskless: undefined,
    rulesRun: undefined,
    claim: state.claim && { ...state.claim, done: undefined },
  }),

  consentWithdrawn: (state, _event: None) => withoutConsent(state),

  // What claims do.

  /** `done` and `ownsSystem` come from another server's export. */
  claimed: (state, { claim, ownsSystem }: { claim: NonNullable<MachineState["claim"]>; ownsSystem?: boolean }) => ({
    claim,
    chosen: true,
    release: undefined,
    writer:
      hasSystem(state) && (ownsSystem ?? claim.done !== undefined)
        ? { workflow: claim.done ?? "", byClaim: true }
        : state.writer,
  }),

  addressKept: ({ claim }, { address }: { address: FixedAddress }) => ({ claim: claim && { ...claim, address } }),

  /** `reserved`: the claim had no workflow. */
  released(before, { onRelease, reserved }: NonNullable<MachineState["release"]> & { reserved: boolean }) {
    const state = { ...before, ...withoutConsent(before), claim: undefined, diskless: undefined };
    // Whoever held it may have installed it by hand, over what an earlier claim left.
    if (reserved && !onRelease && state.disk === "leftByClaim")
      return { ...state, disk: "unknown", writer: undefined, release: {} };
    const left = state.disk === "leftByClaim" || (state.writer?.byClaim && state.disk !== "blank");
    // The claim never wrote this disk, so what is there isn't the claim's to give away, or to erase.
    if (!left && (hasSystem(state) || occupiedBy(state.failure))) return state;
    // A failed install is no reason to leave its data on the disk.
    const failure = onRelease || state.failure?.rerun ? undefined : state.failure;
    return { ...state, failure, disk: left ? "leftByClaim" : state.disk, release: { onRelease } };
  },

  onReleaseWaived: (_state, _event: None) => ({ release: {} }),

  // What comes from other records.

  /** A Run that was under way at the backup went on after it, so the machine stays stopped even out of quarantine. */
  restored: (state, { underWay }: { underWay?: string }) => ({
    ...withoutConsent(state),
    failure: unforced(state.consent ? state.consent.before.failure : state.failure),
    unquarantined: undefined,
    // Another claim may have installed it since.
    ...(state.disk === "leftByClaim" && { disk: "unknown", writer: undefined }),
    ...(underWay !== undefined && {
      disk: higher(DISKS, state.disk, "probablyInstalled"),
      failure: { kind: "run", message: `workflow "${underWay}" was under way when the backup was made` },
    }),
  }),

  /** One of its MACs belonged to a machine that was deleted. */
  returned: (state, { uuids = [], occupied }: { uuids?: readonly string[]; occupied?: string }) => ({
    ...withUuids(state, uuids),
    ...(occupied !== undefined &&
      !hasSystem(state) && { disk: "occupied", failure: { kind: "occupied", message: occupied } }),
  }),

  /** Another record turns out to be a NIC of this machine. Consent that was given for that one doesn't carry over. */
  merged: (state, { other }: { other: MachineState }) => ({
    ...withUuids(state, other.uuids ?? []),
    uuid: state.uuid ?? other.uuid,
    disk: higher(DISKS, state.disk, other.disk),
    writer: state.writer ?? other.writer,
    approval: higher(APPROVALS, state.approval, other.approval),
    unquarantined: state.unquarantined ?? other.unquarantined,
    failure: state.failure ?? other.failure,
    diskless: state.diskless ?? other.diskless,
    chosen: state.chosen ?? other.chosen,
    rulesRun: union(state.rulesRun, other.rulesRun),
  }),

  /** What an export says adds to what is known. */
  imported(state, { past }: { past: MachinePast }) {
    const open = !isProvisioned(state);
    const kind = past.failureKind ?? "run";
    return {
      ...withUuids(state, [...(past.uuids ?? []), past.netbooted?.uuid]),
      uuid: state.uuid ?? (past.netbooted && (uuidKey(past.netbooted.uuid) ?? NO_UUID)),
      writer:
        state.writer ?? (past.diskless && past.writer && !hasSystem(state) ? { workflow: past.writer } : undefined),
      disk: kind === "occupied" && !hasSystem(state) ? "occupied" : state.disk,
      approval: higher(APPROVALS, state.approval, past.separate ? "separate" : past.approved ? "approved" : "none"),
      failure: state.failure ?? (past.failure === undefined ? undefined : { kind, message: past.failure }),
      chosen: state.chosen ?? past.chosen,
      diskless: state.diskless ?? (open && past.diskless ? true : undefined),
      release: state.release ?? (open && past.released && !state.claim ? {} : undefined),
      rulesRun: past.rulesRun ? union(state.rulesRun, past.rulesRun) : state.rulesRun,
    };
  },
} satisfies Record<string, (state: MachineState, event: never) => Change>;

type Transitions = typeof TRANSITIONS;
export type MachineEvent = { [T in keyof Transitions]: { type: T } & Parameters<Transitions[T]>[1] }[keyof Transitions];

/** The same object if the event tells nothing new. */
export function transition(state: MachineState, event: MachineEvent): MachineState {
  const change = (TRANSITIONS[event.type] as (state: MachineState, event: MachineEvent) => Change)(state, event);
  return change ? changed(state, change) : state;
}

/** The machine after an event, for the caller to store. */
export function after(machine: MachineRecord, event: MachineEvent): MachineRecord {
  const lifecycle = transition(machine.lifecycle, event);
  return lifecycle === machine.lifecycle ? machine : changed(machine, { lifecycle });
}

/** A machine of which nothing is known yet. */
export const newMachine = (id: string, spec: MachineRecord["spec"]): MachineRecord => ({
  id,
  spec,
  lifecycle: { disk: "unknown", approval: "none" },
});
