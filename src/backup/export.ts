import { setImmediate as yieldToPackets } from "node:timers/promises";
import { countsAsProvisioned, runUnderWay } from "../fleet/apply/disk-state.js";
import { describeFailure } from "../fleet/machine/next-boot.js";
import {
  claims,
  definitions,
  isProvisioned,
  machines,
  macsOf,
  occupiedBy,
  retiredMacs,
  stakeOf,
  trustedMacsOf,
  uuidOf,
} from "../fleet/records/index.js";
import type { ClaimRecord, MachineRecord } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { inventoryOf } from "../fleet/rules/matches.js";
import { mustExist, openRunOf } from "../fleet/runs/run.js";
import { dashed } from "../net/mac.js";
import { isBuiltIn, typeOf, type Claim } from "../resources/claim.js";
import type { Machine, Resource } from "../resources/kinds.js";
import type { ClaimPast, MachinePast } from "../resources/past.js";
import { HIDDEN, withoutCredentials } from "../resources/hidden-fields.js";
import type { Reader } from "../store/table.js";
import { SiteCopy } from "./site-copy.js";

const MAX_MACS = 64;
const PIECE = 2 ** 15;

const NAMED = {
  token: `Providers whose token is shown as ${HIDDEN}, which an empty server refuses until you fill it in`,
  value: `Secrets, whose value is shown as ${HIDDEN}, which an empty server refuses until you fill it in`,
  secret: "Claims that will make new secrets, unlike those on their installed machines",
  values: "Claims whose providers' values are left out, so webhooks are asked again and other values must be PUT again",
  underWay: "Machines in the middle of a workflow, which are marked failed, and provisioned if it installs",
  unsure:
    "Machines that were released, failed to install or were to be reprovisioned, which are marked provisioned until `reprovision`",
  reclaimed: "Machines that were released and claimed again, which will be Occupied unless their disks are blank",
  releasing: "Machines whose onRelease workflow won't run unless you ask for it with `run --force`",
  asked: "Machines that won't run the workflow that was asked for with `run`",
};
const COUNTED = {
  blank:
    "Machines with no system so far, which a workflow with `overwrite: true` may install, even if this server does first",
  inventory: "Inventories that the discovery OS took, which are left out and taken again when needed",
  retired: "MACs of deleted machines that had a system or were held, which are listed as machines",
  passing: "Pretend machines, and passers-by that never netbooted, which are left out",
};
type Note = (topic: keyof typeof NAMED | keyof typeof COUNTED, name: string) => void;

const unlessEmpty = <T extends object>(value: T): T | undefined =>
  Object.values(value).some((item) => item !== undefined) ? value : undefined;

function exportMachine(site: Reader, machine: MachineRecord, note: Note): Machine {
  const { spec, boot, inventory, lifecycle } = machine;
  // Only a declaration can carry labels.
  const declared = machine.declared ?? spec.labels !== undefined;
  const { diskless, failure, disk, approval } = lifecycle;
  const run = runUnderWay(site, machine);
  const provisioned = countsAsProvisioned(site, machine);
  if (run) note("underWay", spec.name);
  else if (openRunOf(site, machine)?.cause === "asked") note("asked", spec.name);
  if (provisioned && !run && !isProvisioned(lifecycle)) note("unsure", spec.name);
  if (lifecycle.release?.onRelease) note("releasing", spec.name);
  if (!provisioned && !diskless && !run && !failure && !spec.hold)
    note(disk === "leftByClaim" ? "reclaimed" : "blank", spec.name);
  if (inventory?.by === "agent") note("inventory", spec.name);

  const macs = trustedMacsOf(machine).slice(0, MAX_MACS);
  const approved = approval !== "none";
  const past: MachinePast = {
    declared: declared ? undefined : false,
    approved: approved === declared ? undefined : approved,
    heldByHand: machine.heldByHand,
    separate: approval === "separate" || undefined,
    uuids: unlessEmpty(lifecycle.uuids?.filter((uuid) => uuid !== uuidOf(machine)) ?? []),
    netbooted: boot && {
      firmware: boot.firmware,
      arch: boot.arch,
      uuid: boot.uuid,
      model: boot.model,
      serial: boot.serial,
    },
    nics: unlessEmpty(macsOf(machine).filter((mac) => !macs.includes(mac))),
    inventory: inventory?.by === "api" ? (inventoryOf(site, machine) as MachinePast["inventory"]) : undefined,
    failure: run
      ? `workflow "${run.workflow}" was under way when the site was exported`
      : failure && describeFailure(failure),
    failureKind: run ? undefined : occupiedBy(failure) ? "occupied" : failure?.kind === "look" ? "look" : undefined,
    ...(!provisioned && {
      chosen: lifecycle.chosen || undefined,
      diskless,
      writer: diskless ? lifecycle.writer?.workflow : undefined,
      released: Boolean(lifecycle.release) || undefined,
      rulesRun: unlessEmpty([...(lifecycle.rulesRun ?? [])]),
    }),
  };
  return { ...spec, macs, provisioned: provisioned || undefined, past: unlessEmpty(past) };
}

function exportClaim(
  site: Reader,
  { spec, phase, members, vacated, replaced, nextIndex }: ClaimRecord,
  note: Note,
): Claim {
  if (phase === "Released") return { ...spec, past: { released: true } };
  if (nextIndex === 0) return spec;
  const types = spec.providers?.map(typeOf) ?? [];
  if (types.includes("secret")) note("secret", spec.name);
  if (!types.every(isBuiltIn)) note("values", spec.name);
  const past: ClaimPast = {
    machines: members.flatMap(({ machine: id, index }) => {
      const machine = mustExist(site.get(machines, id));
      if (machine.simulated) return [];
      const { claim, writer } = machine.lifecycle;
      const { address, done } = mustExist(claim);
      const owns = Boolean(writer?.byClaim) || openRunOf(site, machine)?.cause === "claim";
      const ownsSystem = countsAsProvisioned(site, machine) && owns === (done === undefined) ? owns : undefined;
      return { name: machine.spec.name, index, address, done, ownsSystem };
    }),
    vacated: unlessEmpty(vacated.map((id) => site.get(machines, id)?.spec.name ?? id)),
    replaced: unlessEmpty(replaced?.flatMap((id) => site.get(machines, id)?.spec.name ?? []) ?? []),
    nextIndex,
  };
  return { ...spec, past };
}

function* definitionsOf(site: Reader, note: Note): Generator<Resource> {
  const all = Array.from(site.list(definitions), ({ resource }) => resource);
  for (const resource of all.sort((a, b) => Number(b.kind === "Rule") - Number(a.kind === "Rule"))) {
    const shown = withoutCredentials(resource);
    if (shown !== resource) note(resource.kind === "Secret" ? "value" : "token", resource.name);
    yield shown;
  }
}

/**
 * Machines, claims, rules, and only then workflows. An export that is cut short thus has either no workflow, or
 * everything that decides who runs it. A skipped record yields undefined, so that the caller can still pause.
 */
function* resourcesOf(site: Reader, note: Note): Generator<Resource | undefined> {
  const retired = new Map(Array.from(site.list(retiredMacs), (entry) => [entry.id, entry]));
  // Machines go in order of name. A retired MAC goes where it would be if its machine returned.
  const returning = [...retired.keys()].reverse();
  function* retiredBefore(name?: string): Generator<Machine> {
    for (let mac = returning.at(-1); mac && (name === undefined || dashed(mac) < name); mac = returning.at(-1)) {
      returning.pop();
      const { uuids, provisioned, held, occupied } = mustExist(retired.get(mac));
      note("retired", mac);
      const past: MachinePast = {
        declared: false,
        uuids: uuids && [...uuids],
        failure: occupied,
        failureKind: occupied === undefined ? undefined : "occupied",
      };
      yield { kind: "Machine", name: dashed(mac), macs: [mac], provisioned, hold: held, past };
    }
  }
  for (const machine of site.list(machines, { index: "name" })) {
    const { spec, declared, lifecycle, boot, inventory, simulated } = machine;
    yield* retiredBefore(spec.name);
    const known = !simulated && (declared || spec.labels || boot || inventory || stakeOf(machine) || lifecycle.uuids);
    if (!known) note("passing", spec.name);
    yield known ? exportMachine(site, machine, note) : undefined;
  }
  yield* retiredBefore();
  // Oldest first, which is the order in which Pending ones are served.
  for (const claim of site.list(claims)) yield exportClaim(site, claim, note);
  yield* definitionsOf(site, note);
}

/** The JSON of `{ items, notes }`, a piece at a time. */
export async function* exportText({ db, settings }: Registry): AsyncGenerator<string> {
  const site = await SiteCopy.of(db);
  const noted: Record<string, string[]> = {};
  let piece = '{"items":[';
  let separator = "\n";
  let seen = 0;
  for (const resource of resourcesOf(site, (topic, name) => (noted[topic] ??= []).push(name))) {
    if (++seen % 100 === 0) await yieldToPackets();
    if (!resource) continue;
    piece += separator + JSON.stringify(resource);
    separator = ",\n";
    if (piece.length < PIECE) continue;
    yield piece;
    piece = "";
  }
  const notes = [
    ...Object.entries(NAMED).flatMap(([topic, text]) => (noted[topic] ? `${text}: ${noted[topic].join(", ")}` : [])),
    ...Object.entries(COUNTED).flatMap(([topic, text]) => (noted[topic] ? `${text}: ${noted[topic].length}` : [])),
    `An export never holds leases, Runs, logs, tokens, the audit trail, assets or the daemon's settings, such as \`enrollment: ${settings.enrollment}\``,
  ];
  yield `${piece}\n],"notes":${JSON.stringify(notes)}}\n`;
}
