// Converts the records of format 1. A machine goes on doing what it did, except that no disk is written unseen: where
// the old records don't show a right to write, the machine gets none, and is looked at first.
import {
  definitionId,
  definitions,
  inventories,
  machines,
  NO_UUID,
  retiredMacs,
  runs,
  runSecrets,
} from "../fleet/records/index.js";
import type {
  Failure,
  MachineRecord,
  MachineState,
  RenderedStep,
  RetiredMac,
  RunRecord,
  RunSecrets,
} from "../fleet/records/index.js";
import { runPath } from "../fleet/render/urls.js";
import { bootWrites, stepWrites } from "../fleet/render/writes.js";
import { uuidKey } from "../net/client.js";
import type { BootProfile, Template, Workflow } from "../resources/kinds.js";
import { installs } from "../resources/steps.js";
import type { Entry, ScanOptions, Store } from "../store/contract.js";
import { Reader, recordKey, tableNameOf, type Identified, type Table } from "../store/table.js";
import type { Conversion } from "./formats.js";

interface OldMachine extends Omit<MachineRecord, "lifecycle" | "tokenRun"> {
  /** It was declared in a way that didn't approve it. */
  readonly unvouched?: boolean;
  readonly approved?: boolean;
  readonly cleared?: boolean;
  readonly provisioned?: boolean;
  readonly diskless?: boolean;
  readonly failure?: string;
  /** With a failure: the installer was let run (`perhaps`), or had its config and never called back (`probably`). */
  readonly installed?: "perhaps" | "probably";
  readonly rerun?: Failure["rerun"];
  /** `ownsSystem` comes from an export: the system is the claim's, although its workflow isn't `done`. */
  readonly claim?: MachineState["claim"] & { readonly ownsSystem?: boolean };
  readonly released?: boolean;
  readonly releasing?: NonNullable<MachineState["release"]>["onRelease"];
  readonly chosen?: boolean;
  readonly rulesRun?: readonly string[];
  readonly grant?: string;
}
type OldRun = Omit<RunRecord, "inventoryFirst"> & { readonly looksFirst?: boolean };
type OldSecrets = Omit<RunSecrets, "rendered"> & { readonly handout: RenderedStep };
interface OldRetiredMac extends Identified {
  readonly uuid?: string;
}

const oldMachines: Table<OldMachine> = { name: "machine", indexes: {} };
const oldRuns: Table<OldRun> = { name: "run", indexes: {} };
const oldSecrets: Table<OldSecrets> = { name: "grant", indexes: {} };
const oldRetiredMacs: Table<OldRetiredMac> = { name: "retired", indexes: {} };

/** The keys by which a Butane or Ignition config partitions or formats. */
const FORMATS_A_DISK = /\b(disks|raid|luks|filesystems|boot_device)"?\s*:/;

class OldRecords extends Reader {
  constructor(private readonly store: Store) {
    super();
  }

  protected entry(key: string): Entry | undefined {
    return this.store.get(key);
  }

  protected entries(prefix: string, options: ScanOptions): Iterable<[string, Entry]> {
    return this.store.scan(prefix, options);
  }

  definition<T extends Workflow | BootProfile | Template>(kind: T["kind"], name: string | undefined): T | undefined {
    return name === undefined ? undefined : (this.get(definitions, definitionId({ kind, name }))?.resource as T);
  }

  /** As the Run had it, or once its token has ended, as it is defined now. */
  workflowOf(run: OldRun): Workflow | undefined {
    return this.get(oldSecrets, run.id)?.plan.workflow ?? this.definition<Workflow>("Workflow", run.workflow);
  }
}

const keysOf = (...uuids: (string | undefined)[]): string[] | undefined => {
  const keys = new Set(uuids.flatMap((uuid) => uuidKey(uuid) ?? []));
  return keys.size > 0 ? [...keys] : undefined;
};

const uuidsOf = (old: Reader, { boot, inventory }: OldMachine): string[] | undefined =>
  keysOf(boot?.uuid, inventory && old.get(inventories, inventory.id)?.inventory.uuid);

function sharedUuids(old: Reader): Set<string> {
  const [seen, shared] = [new Set<string>(), new Set<string>()];
  const count = (uuids: readonly string[] = []): void =>
    uuids.forEach((key) => (seen.has(key) ? shared : seen).add(key));
  for (const machine of old.list(oldMachines)) count(uuidsOf(old, machine));
  for (const { uuid } of old.list(oldRetiredMacs)) count(keysOf(uuid));
  return shared;
}

const renderedWrites = ({ handout: { args, files }, server, token }: OldSecrets): boolean =>
  bootWrites(args, files, (url) => url.startsWith(server + runPath(token)));

/** For a boot step whose rendered config is no longer kept. */
function profileWrites(old: OldRecords, name: string): boolean {
  const profile = old.definition<BootProfile>("BootProfile", name);
  const template = old.definition<Template>("Template", profile?.ignition);
  return profile?.installIgnition !== undefined || FORMATS_A_DISK.test(template?.body ?? "");
}

/** The index of the Run's first step that may write a disk. */
function firstWriteOf(old: OldRecords, run: OldRun): number | undefined {
  const workflow = old.workflowOf(run);
  const secrets = old.get(oldSecrets, run.id);
  const index = workflow?.steps.findIndex((step, at) => {
    if (stepWrites(workflow, at)) return true;
    if (step.do !== "boot") return false;
    const isKept = secrets && at === run.step && run.steps[at]?.attempts !== 0;
    return isKept ? renderedWrites(secrets) : profileWrites(old, step.bootProfile ?? "");
  });
  return index === -1 ? undefined : index;
}

function isInstall(old: OldRecords, run: OldRun): boolean {
  const workflow = old.workflowOf(run);
  return run.cause !== "release" && workflow !== undefined && installs(workflow);
}

/**
 * Whether a Run may have written a disk. One under way counts from its first action, since it has no look at the disks.
 */
function hasWritten(old: OldRecords, run: OldRun): boolean {
  if (!run.acted) return false;
  if (run.steps.some((step) => step.resolved) || isInstall(old, run)) return true;
  const first = firstWriteOf(old, run);
  return first !== undefined && (run.state === "Running" || (first <= run.step && run.steps[first]?.do === "boot"));
}

const writerOf = ({ workflow, cause }: OldRun): MachineState["writer"] => ({
  workflow,
  byClaim: cause === "claim" || undefined,
});

/** Who installed a provisioned machine. Its system is a claim's only while that claim says so. */
function installerOf(old: OldRecords, { claim }: OldMachine, history: readonly OldRun[]): MachineState["writer"] {
  const install = history.findLast((run) => run.acted && isInstall(old, run));
  if (install && (install.cause !== "claim" || claim?.done !== undefined)) return writerOf(install);
  // The Run was on another server, or is older than the history.
  const done = old.definition<Workflow>("Workflow", claim?.done);
  return claim?.ownsSystem || (done && installs(done)) ? { workflow: claim?.done ?? "", byClaim: true } : undefined;
}

/** What is known of the disk of a machine that isn't being installed, and who wrote it. */
function diskOf(
  old: OldRecords,
  machine: OldMachine,
  history: readonly OldRun[],
): Pick<MachineState, "disk" | "writer"> {
  const { provisioned, installed, released, failure, claim } = machine;
  if (provisioned) return { disk: "installed", writer: installerOf(old, machine, history) };
  const writes = history.filter((run) => hasWritten(old, run));
  const last = writes.at(-1);
  // An onRelease workflow doesn't change whose the disk is.
  const byClaim = writes.findLast(({ cause }) => cause !== "release")?.cause === "claim";
  if (last && released && byClaim && !(installed && claim)) return { disk: "leftByClaim", writer: writerOf(last) };
  if (installed) {
    // The Run needn't have acted: a restore also marked the machines whose Runs had only started at the backup.
    const install = history.findLast((run) => run.started !== undefined && isInstall(old, run));
    return { disk: installed === "probably" ? "probablyInstalled" : "touched", writer: install && writerOf(install) };
  }
  // A Run that goes on, is retried or comes at every boot keeps the disk that it wrote. An install here was undone by
  // `reprovision` or `retry`, and the records don't show that this was meant for the disk as it is now.
  const comesAgain = last && (last.state === "Running" || failure || old.workflowOf(last)?.repeat === "always");
  return { disk: "unknown", writer: comesAgain && !isInstall(old, last) ? writerOf(last) : undefined };
}

function failureOf(old: OldRecords, machine: OldMachine, history: readonly OldRun[]): Failure | undefined {
  const { failure: message, installed, rerun } = machine;
  if (message === undefined) return undefined;
  const run = history.findLast(({ state, workflow }) => state === "Failed" && message.includes(`"${workflow}"`));
  const wrote = (run && hasWritten(old, run)) || (installed && !rerun) || undefined;
  // Asking again for a Run that left half an install takes force, which it needn't have had the first time.
  return { kind: "run", message, wrote, rerun: rerun && { ...rerun, forced: rerun.forced ?? wrote } };
}

function stateOf(old: OldRecords, machine: OldMachine, shared: ReadonlySet<string>): MachineState {
  const { declared, approved, unvouched, provisioned, claim, released, releasing, boot } = machine;
  const uuids = uuidsOf(old, machine);
  const isSeparate = approved && uuids?.some((uuid) => shared.has(uuid));
  const state = {
    uuid: boot ? (uuidKey(boot.uuid) ?? NO_UUID) : uuids?.[0],
    uuids,
    approval: isSeparate ? "separate" : approved || (declared && !unvouched) ? "approved" : "none",
    unquarantined: machine.cleared,
    claim: claim && { id: claim.id, index: claim.index, address: claim.address, done: claim.done },
    chosen: machine.chosen,
    rulesRun: machine.rulesRun,
  } as const;
  const history = (machine.runs ?? []).flatMap((id) => old.get(oldRuns, id) ?? []);
  const open = history.find(({ id }) => id === machine.openRun);
  // An install that has begun takes the place of the system, the failure or the release that came before it.
  if (open?.acted && isInstall(old, open)) return { ...state, disk: "touched", writer: writerOf(open) };
  return {
    ...state,
    ...diskOf(old, machine, history),
    failure: failureOf(old, machine, history),
    diskless: provisioned ? undefined : machine.diskless,
    release: releasing || (released && !claim) ? { onRelease: releasing } : undefined,
  };
}

function convertMachine(old: OldRecords, machine: OldMachine, shared: ReadonlySet<string>): MachineRecord {
  const { id, spec, declared, resumed, nics, inventory, runs, openRun, grant: tokenRun, confirmed } = machine;
  const { boot, presence, address, hostname, firstSeen, lastSeen } = machine;
  const seen = { confirmed, boot, presence, address, hostname, firstSeen, lastSeen };
  const lifecycle = stateOf(old, machine, shared);
  return { id, spec, lifecycle, declared, resumed, nics, inventory, runs, openRun, tokenRun, ...seen };
}

function convertRun(old: OldRecords, stored: OldRun): RunRecord {
  const { looksFirst, ...run } = stored;
  const wrote = hasWritten(old, stored) || undefined;
  const handedOut = run.state === "Running" && run.steps[run.step]?.state === "Running";
  const converted = { ...run, inventoryFirst: looksFirst, wrote };
  if (!handedOut || wrote || run.forced || run.step < (firstWriteOf(old, stored) ?? Infinity)) return converted;
  // A look that lapsed long ago: the boot that has its step goes on, and a new netboot looks first.
  const uuid = uuidKey(old.get(oldMachines, run.machine)?.boot?.uuid) ?? NO_UUID;
  return { ...converted, look: { result: "blank", time: 0, uuid } };
}

function convertSecrets(old: OldRecords, stored: OldSecrets): RunSecrets {
  const { handout, plan, ...secrets } = stored;
  const run = old.get(oldRuns, secrets.id);
  return {
    ...secrets,
    plan: { ...plan, firstWrite: run && plan.settled ? firstWriteOf(old, run) : undefined },
    rendered: { ...handout, writes: renderedWrites(stored) || undefined },
  };
}

/** Only the MACs of machines that had a system were retired. */
const convertRetiredMac = ({ id, uuid }: OldRetiredMac): RetiredMac => ({ id, uuids: keysOf(uuid), provisioned: true });

export const fromFormat1: Conversion = (store) => {
  const old = new OldRecords(store);
  const shared = sharedUuids(old);
  return ([key, record]) => {
    switch (tableNameOf(key)) {
      case oldMachines.name:
        return [recordKey(machines, record.id), convertMachine(old, record as OldMachine, shared)];
      case oldRuns.name:
        return [recordKey(runs, record.id), convertRun(old, record as OldRun)];
      case oldSecrets.name:
        return [recordKey(runSecrets, record.id), convertSecrets(old, record as OldSecrets)];
      case oldRetiredMacs.name:
        return [recordKey(retiredMacs, record.id), convertRetiredMac(record)];
      default:
        return [key, record];
    }
  };
};
