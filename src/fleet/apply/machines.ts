import { isDeepStrictEqual } from "node:util";
import { mapping, type Interruptible } from "../../net/slices.js";
import { titleOf, type Machine } from "../../resources/kinds.js";
import type { Applied } from "../../resources/applied.js";
import { problemIn, type Given, type Validation } from "../../resources/validate.js";
import { newId } from "../../store/database.js";
import { equalsStored, type Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { putClaim } from "../claims/bind.js";
import { after, newMachine } from "../machine/transition.js";
import { twinOf } from "../machine/twins.js";
import {
  backwards,
  claims,
  configuration,
  inventories,
  isInUse,
  isProvisioned,
  machines,
  retiredMacs,
  runs,
  trustedMacsOf,
} from "../records/index.js";
import type { MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { realOwnerOf } from "../runs/nics.js";
import { retire, withRetired } from "../runs/retired.js";
import { cancelRun, mustExist, openRunOf, trimRuns } from "../runs/run.js";
import { isNewPast, resumeMachine } from "./past.js";

export type Result = Applied["results"][number]["result"];

/** A list of machines for another network would otherwise bury every other warning. */
const UNSERVED_LISTED = 10;

/** Finds MACs and addresses that belong to declared machines which these documents don't rewrite. */
export function* checkMachines(
  registry: Registry,
  tx: Transaction,
  given: readonly Given<Machine>[],
  settled: ReadonlySet<Given>,
  { problems, warnings }: Pick<Validation, "problems" | "warnings">,
): Interruptible<void> {
  const rewritten = new Set(given.map(({ resource }) => resource.name));
  const rivalIn =
    (reader: Reader) =>
    (index: "mac" | "ip" | "serial", value: string): Machine | undefined => {
      const owner = reader.find(machines, index, value);
      const joined = index === "mac" && !owner?.spec.macs.includes(value);
      return owner?.declared && !joined && !rewritten.has(owner.spec.name) ? owner.spec : undefined;
    };
  const unserved: [entry: Given<Machine>, ip: string][] = [];
  for (const entry of given) {
    yield;
    const { macs, serial, ip } = entry.resource;
    const reader = settled.has(entry) ? registry.db : tx;
    const rival = rivalIn(reader);
    const namesake = serial === undefined ? undefined : rival("serial", backwards(serial));
    if (namesake) problems.push(problemIn(entry, ["serial"], `${serial ?? ""} belongs to ${titleOf(namesake)}`));
    (namesake ? [] : macs).forEach((mac, index) => {
      const owner = rival("mac", mac);
      if (owner) problems.push(problemIn(entry, ["macs", index], `${mac} belongs to ${titleOf(owner)}`));
    });
    const [own, ...merged] = recordsFor(reader, entry.resource, new Set());
    // Pis have no UUID, so nothing else would keep a consent that was given for one board from erasing another.
    if (serial !== undefined && own?.spec.macs.length && !own.spec.macs.some((mac) => macs.includes(mac))) {
      const message = `is of another board than the one with ${own.spec.macs[0] ?? ""}: \`bootsmith delete machine ${own.spec.name}\` first`;
      problems.push(problemIn(entry, ["serial"], message));
    }
    for (const { spec } of merged.filter(({ lifecycle }) => lifecycle.claim))
      problems.push(
        problemIn(entry, ["macs"], `would take over ${titleOf(spec)}, which is claimed: release that first`),
      );
    if (ip === undefined) continue;
    const kept = own?.lifecycle.claim?.address?.ip ?? ip;
    if (kept !== ip) warnings.push(problemIn(entry, ["ip"], `the machine keeps ${kept} until its claim releases it`));
    const holder = reader.find(machines, "ip", ip);
    const owner = holder?.lifecycle.claim?.address?.ip === ip && holder.id !== own?.id ? holder.spec : rival("ip", ip);
    if (owner) problems.push(problemIn(entry, ["ip"], `${ip} belongs to ${titleOf(owner)}`));
    else if (registry.settings.addresses.includes(ip))
      problems.push(problemIn(entry, ["ip"], `${ip} is the server's own address`));
    else if (registry.networkAt(ip)?.mode !== "authoritative") unserved.push([entry, ip]);
  }
  const unlisted = unserved.splice(UNSERVED_LISTED).length;
  unserved.forEach(([entry, ip], index) => {
    const rest = unlisted > 0 && index === UNSERVED_LISTED - 1 ? `. The same holds for ${unlisted} more after it` : "";
    warnings.push(problemIn(entry, ["ip"], `${ip} is in no network whose addresses this daemon gives out${rest}`));
  });
}

/** The records that a declaration takes over: the one of that name first, then those that registered its MACs. */
function recordsFor(reader: Reader, { name, macs }: Machine, taken: ReadonlySet<string>): MachineRecord[] {
  const owners = macs.flatMap((mac) => {
    const owner = reader.find(machines, "mac", mac);
    return owner && !owner.declared && !owner.simulated && trustedMacsOf(owner).includes(mac) && !taken.has(owner.id)
      ? [owner]
      : [];
  });
  const registered = new Map(owners.map((owner) => [owner.id, owner])).values();
  const namesake = reader.find(machines, "name", name);
  const named = namesake && !namesake.simulated && !taken.has(namesake.id) ? namesake : undefined;
  const others = [...registered]
    .filter(({ id }) => id !== named?.id)
    .sort(
      (a, b) =>
        Number(Boolean(b.lifecycle.claim)) - Number(Boolean(a.lifecycle.claim)) ||
        (b.runs?.length ?? 0) - (a.runs?.length ?? 0),
    );
  return named ? [named, ...others] : others;
}

/** Makes one record of several that turn out to be NICs of one machine. */
function merge(registry: Registry, tx: Transaction, records: readonly MachineRecord[]): MachineRecord | undefined {
  if (records.length < 2) return records[0];
  const { id } = mustExist(records[0]);
  // A Run under way goes on, unless another NIC's record says that there is a system to lose.
  const busy = records.find((record) => openRunOf(tx, record)?.state === "Running");
  // The first record's claim or release is kept, and protects the disk without the machine being marked provisioned.
  const carried = ({ id: other, lifecycle }: MachineRecord): boolean =>
    other === id && !busy && Boolean(lifecycle.claim ?? lifecycle.release);
  const provisioned = records.some(
    (record) => isProvisioned(record.lifecycle) || (record !== busy && !carried(record) && isInUse(record.lifecycle)),
  );
  const settled = records.map((record) =>
    record === busy && !provisioned ? record : cancelRun(registry, tx, record, "its machine was merged with another"),
  );
  const history = trimRuns(tx, settled.flatMap((record) => record.runs ?? []).sort());
  for (const runId of history) tx.put(runs, { ...mustExist(tx.get(runs, runId)), machine: id });
  const defined = (record: MachineRecord): [string, unknown][] =>
    Object.entries(record).filter(([key, value]) => key !== "lifecycle" && value !== undefined);
  const strongestLast = settled
    .toSorted((a, b) => Number(b.openRun !== undefined) - Number(a.openRun !== undefined))
    .reverse();
  const [inventory, ...older] = settled.flatMap((record) => record.inventory ?? []).sort((a, b) => b.taken - a.taken);
  for (const stale of older) tx.delete(inventories, stale.id);
  const fields = {
    ...Object.fromEntries(strongestLast.flatMap(defined)),
    ...{ id, inventory, runs: history, nics: settled.flatMap((record) => record.nics ?? []) },
  };
  const merged = settled.slice(1).reduce((sum, other) => after(sum, { type: "merged", other: other.lifecycle }), {
    ...mustExist(settled[0]),
    ...fields,
  });
  return provisioned ? after(merged, { type: "declaredProvisioned" }) : merged;
}

/** Takes declared MACs from the machines that inventory joined them to. Returns those of other machines with a system. */
function* releaseNics(
  tx: Transaction,
  plans: readonly { spec: Machine; records: MachineRecord[] }[],
): Interruptible<Set<string>> {
  const withSystem = new Set<string>();
  for (const { spec, records } of plans) {
    for (const mac of spec.macs) {
      const owner = tx.find(machines, "mac", mac);
      if (!owner || owner.spec.macs.includes(mac)) continue;
      if (!records.some(({ id }) => id === owner.id) && isInUse(owner.lifecycle)) withSystem.add(mac);
      tx.put(machines, { ...owner, nics: owner.nics?.filter((nic) => nic.mac !== mac) });
    }
    yield;
  }
  return withSystem;
}

/**
 * Whether `provisioned: true` takes effect. It does when it is new. Applied again, it withdraws a consent or settles an
 * install that never called back, but leaves alone a reinstall that is writing.
 */
function declaresSystem(
  reader: Reader,
  spec: Machine,
  previous: MachineRecord | undefined,
  declared: boolean | undefined,
): boolean {
  if (!spec.provisioned || !previous) return Boolean(spec.provisioned);
  const { consent, disk } = previous.lifecycle;
  const isNew = !previous.spec.provisioned || previous.declared !== declared;
  const consented = consent !== undefined || Boolean(openRunOf(reader, previous)?.forced);
  return isNew || disk === "probablyInstalled" || (consented && disk !== "touched");
}

/**
 * True if the declaration changes nothing. An apply then needn't read the record in its transaction, where a running
 * fleet's writes would conflict with it.
 */
export function isSettled(reader: Reader, spec: Machine): boolean {
  const stored = reader.find(machines, "name", spec.name);
  return Boolean(stored?.declared && equalsStored(stored.spec, spec) && !declaresSystem(reader, spec, stored, true));
}

const identityOf = ({ name, hostname, macs }: Machine): unknown[] => [name, hostname, macs];

/** Writes declared machines, adopting the records of MACs that registered themselves. Returns a result for each. */
export function* declareMachines(
  registry: Registry,
  tx: Transaction,
  given: readonly Given<Machine>[],
): Interruptible<{ results: Result[]; before: (Machine | undefined)[]; added: number }> {
  const taken = new Set<string>();
  const plans = yield* mapping(given, ({ resource: { past, ...spec }, listed }) => {
    for (const mac of spec.macs) realOwnerOf(registry, tx, mac);
    const records = recordsFor(tx, spec, taken);
    for (const { id } of records) taken.add(id);
    const [first] = records;
    const declared = past?.declared === false ? first?.declared : true;
    const newPast = past && isNewPast(first, past) ? past : undefined;
    const adopts = declared && !first?.declared;
    const told = declaresSystem(tx, spec, first, declared);
    const same = first && !newPast && !told && equalsStored(first.spec, spec);
    const result: Result = !first ? "created" : adopts ? "adopted" : same ? "unchanged" : "updated";
    // Applying a listing of all machines, with one label added, must not approve them all.
    const unmeant = first && (listed || (records.length === 1 && twinOf(tx, first) !== undefined));
    const approves = adopts && !unmeant && past?.approved !== false;
    return { spec, records, result, approves, told, declared, past: newPast };
  });
  const changing = plans.filter(({ result }) => result !== "unchanged");
  const withSystem = yield* releaseNics(tx, changing);

  // All the old records go before any new one is written, so that machines can swap MACs and addresses.
  const emptied = yield* mapping(changing, (plan) => {
    const { spec } = plan;
    const records = plan.records.map(({ id }) => mustExist(tx.get(machines, id)));
    for (const record of records) {
      const dropped = record.spec.macs.filter((mac) => !spec.macs.includes(mac));
      retire(tx, record, dropped);
    }
    const previous = merge(registry, tx, records);
    // Deleting the profile looks for machines that name it, and must not miss this one.
    if (spec.hardwareProfile && spec.hardwareProfile !== previous?.spec.hardwareProfile)
      tx.put(configuration, { id: "revision" });
    for (const { id } of records) tx.delete(machines, id);
    return { ...plan, previous: previous ?? newMachine(newId(), spec) };
  });

  for (const { spec, previous, declared, approves, told } of emptied) {
    const retired = spec.macs.flatMap((mac) => tx.get(retiredMacs, mac) ?? []);
    for (const { id } of retired) tx.delete(retiredMacs, id);
    const present = trustedMacsOf({ ...previous, spec }).includes(previous.presence?.mac ?? "");
    let record: MachineRecord = tx.put(machines, {
      ...previous,
      spec,
      declared,
      heldByHand: spec.hold && previous.heldByHand ? true : undefined,
      presence: present ? previous.presence : undefined,
    });
    const claim = record.lifecycle.claim && tx.get(claims, record.lifecycle.claim.id);
    if (claim && !isDeepStrictEqual(identityOf(previous.spec), identityOf(spec)))
      putClaim(tx, { ...claim, edits: (claim.edits ?? 0) + 1 });
    const provisioned = told || spec.macs.some((mac) => withSystem.has(mac));
    if (provisioned || retired.some(({ provisioned, occupied }) => provisioned ?? occupied))
      record = cancelRun(registry, tx, record, "the machine has a system already");
    else if (spec.hold && !openRunOf(tx, record)?.acted) record = cancelRun(registry, tx, record, "it is held");
    if (approves) record = after(record, { type: "approved", approval: "approved" });
    if (provisioned) record = after(record, { type: "declaredProvisioned" });
    tx.put(machines, retired.reduce(withRetired, record));
    yield;
  }
  for (const { spec, past } of emptied) {
    if (past) resumeMachine(registry, tx, mustExist(tx.find(machines, "name", spec.name)), past);
    yield;
  }
  const added = changing.reduce((sum, { records }) => sum + 1 - records.length, 0);
  return { results: plans.map(({ result }) => result), before: plans.map(({ records }) => records[0]?.spec), added };
}
