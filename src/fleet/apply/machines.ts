import { isDeepStrictEqual } from "node:util";
import { titleOf, type Machine } from "../../resources/kinds.js";
import type { Problem } from "../../documents/problems.js";
import type { Applied } from "../../resources/status.js";
import { problemIn, type Given } from "../../resources/validate.js";
import { newId } from "../../store/database.js";
import type { Transaction } from "../../store/transaction.js";
import { cancelRun, linked, mayHaveSystem, openRunOf, PROVISIONED, trimRuns } from "../runs/run.js";
import { twinOf } from "../machine/approval.js";
import {
  configuration,
  inventories,
  machines,
  retiredMacs,
  runs,
  trustedMacsOf,
  type MachineRecord,
} from "../records/index.js";
import type { Registry } from "../registry.js";
import { isNewPast, resumeMachine } from "./past.js";

export type Result = Applied["results"][number]["result"];

/** A list of machines for another network would otherwise bury every other warning. */
const UNSERVED_LISTED = 10;

/** Remembers MACs that are leaving a machine which may have a system. False if it hasn't one. */
export function retire(tx: Transaction, machine: MachineRecord, macs: readonly string[]): boolean {
  if (!mayHaveSystem(tx, machine)) return false;
  if (macs.length > 0 && !tx.get(configuration, "retired")) tx.put(configuration, { id: "retired" });
  for (const mac of macs) tx.put(retiredMacs, { id: mac, uuid: machine.boot?.uuid });
  return true;
}

/** Finds MACs and addresses that belong to declared machines which these documents don't rewrite. */
export function checkMachines(
  registry: Registry,
  tx: Transaction,
  given: readonly Given<Machine>[],
  problems: Problem[],
  warnings: Problem[],
): void {
  const rewritten = new Set(given.map(({ resource }) => resource.name));
  const rival = (index: "mac" | "ip", value: string): Machine | undefined => {
    const owner = tx.find(machines, index, value);
    const joined = index === "mac" && !owner?.spec.macs.includes(value);
    return owner?.declared && !joined && !rewritten.has(owner.spec.name) ? owner.spec : undefined;
  };
  const unserved: [entry: Given<Machine>, ip: string][] = [];
  for (const entry of given) {
    const { macs, ip } = entry.resource;
    macs.forEach((mac, index) => {
      const owner = rival("mac", mac);
      if (owner) problems.push(problemIn(entry, ["macs", index], `${mac} belongs to ${titleOf(owner)}`));
    });
    const [own, ...merged] = recordsFor(tx, entry.resource, new Set());
    for (const { spec } of merged.filter(({ claim }) => claim))
      problems.push(
        problemIn(entry, ["macs"], `would take over ${titleOf(spec)}, which is claimed: release that first`),
      );
    if (ip === undefined) continue;
    const kept = own?.claim?.address?.ip ?? ip;
    if (kept !== ip) warnings.push(problemIn(entry, ["ip"], `the machine keeps ${kept} until its claim releases it`));
    const holder = tx.find(machines, "ip", ip);
    const owner = holder?.claim?.address?.ip === ip && holder.id !== own?.id ? holder.spec : rival("ip", ip);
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
function recordsFor(tx: Transaction, { name, macs }: Machine, taken: ReadonlySet<string>): MachineRecord[] {
  const owners = macs.flatMap((mac) => {
    const owner = tx.find(machines, "mac", mac);
    return owner && !owner.declared && trustedMacsOf(owner).includes(mac) && !taken.has(owner.id) ? [owner] : [];
  });
  const registered = new Map(owners.map((owner) => [owner.id, owner])).values();
  const namesake = tx.find(machines, "name", name);
  const named = namesake && !taken.has(namesake.id) ? namesake : undefined;
  const others = [...registered]
    .filter(({ id }) => id !== named?.id)
    .sort(
      (a, b) => Number(Boolean(b.claim)) - Number(Boolean(a.claim)) || (b.runs?.length ?? 0) - (a.runs?.length ?? 0),
    );
  return named ? [named, ...others] : others;
}

/** Makes one record of several that turn out to be NICs of one machine. */
function merge(registry: Registry, tx: Transaction, records: readonly MachineRecord[]): MachineRecord | undefined {
  if (records.length < 2) return records[0];
  const { id } = linked(records[0]);
  // A Run under way goes on, unless another NIC's record says that there is a system to lose.
  const busy = records.find((record) => openRunOf(tx, record)?.state === "Running");
  // What claims have made of the first record goes on as it is, and guards the disk by itself.
  const carried = ({ id: other, claim, released }: MachineRecord): boolean =>
    other === id && !busy && Boolean(claim || released);
  const provisioned = records.some(
    (record) => record.provisioned || (record !== busy && !carried(record) && mayHaveSystem(tx, record)),
  );
  const settled = records.map((record) =>
    record === busy && !provisioned ? record : cancelRun(registry, tx, record, "its machine was merged with another"),
  );
  const history = trimRuns(tx, settled.flatMap((record) => record.runs ?? []).sort());
  for (const runId of history) tx.put(runs, { ...linked(tx.get(runs, runId)), machine: id });
  const defined = (record: MachineRecord): [string, unknown][] =>
    Object.entries(record).filter(([, value]) => value !== undefined);
  const strongestLast = settled
    .toSorted((a, b) => Number(b.openRun !== undefined) - Number(a.openRun !== undefined))
    .reverse();
  const [inventory, ...older] = settled.flatMap((record) => record.inventory ?? []).sort((a, b) => b.taken - a.taken);
  for (const stale of older) tx.delete(inventories, stale.id);
  return {
    ...linked(settled[0]),
    ...Object.fromEntries(strongestLast.flatMap(defined)),
    id,
    inventory,
    nics: settled.flatMap((record) => record.nics ?? []),
    runs: history,
    rulesRun: [...new Set(settled.flatMap((record) => record.rulesRun ?? []))],
    provisioned: provisioned || undefined,
  };
}

/** Takes declared MACs from the machines that inventory joined them to. Returns those of other machines with a system. */
function releaseNics(tx: Transaction, plans: readonly { spec: Machine; records: MachineRecord[] }[]): Set<string> {
  const withSystem = new Set<string>();
  for (const { spec, records } of plans) {
    for (const mac of spec.macs) {
      const owner = tx.find(machines, "mac", mac);
      if (!owner || owner.spec.macs.includes(mac)) continue;
      if (!records.some(({ id }) => id === owner.id) && mayHaveSystem(tx, owner)) withSystem.add(mac);
      tx.put(machines, { ...owner, nics: owner.nics?.filter((nic) => nic.mac !== mac) });
    }
  }
  return withSystem;
}

/** Writes declared machines, adopting the records of MACs that registered themselves. Returns a result for each. */
export function declareMachines(
  registry: Registry,
  tx: Transaction,
  given: readonly Given<Machine>[],
): { results: Result[]; added: number } {
  const taken = new Set<string>();
  const plans = given.map(({ resource: { past, ...spec }, listed }) => {
    const records = recordsFor(tx, spec, taken);
    for (const { id } of records) taken.add(id);
    const [first] = records;
    const declared = past?.declared === false ? first?.declared : true;
    const newPast = past && isNewPast(first, past) ? past : undefined;
    const adopts = declared && !first?.declared;
    const same = first && !newPast && isDeepStrictEqual(first.spec, JSON.parse(JSON.stringify(spec)));
    const result: Result = !first ? "created" : adopts ? "adopted" : same ? "unchanged" : "updated";
    // Applying a listing of all machines, with one label added, must not approve them all.
    const unvouched = first && adopts && (listed || (records.length === 1 && twinOf(tx, first) !== undefined));
    return { spec, records, result, unvouched, declared, past: newPast };
  });
  const changing = plans.filter(({ result }) => result !== "unchanged");
  const withSystem = releaseNics(tx, changing);

  // All the old records go before any new one is written, so that machines can swap MACs and addresses.
  const emptied = changing.map(({ spec, records: planned, unvouched, declared, past }) => {
    const records = planned.map(({ id }) => linked(tx.get(machines, id)));
    for (const record of records) {
      const dropped = record.spec.macs.filter((mac) => !spec.macs.includes(mac));
      retire(tx, record, dropped);
    }
    const previous = merge(registry, tx, records);
    // Deleting the profile looks for machines that name it, and must not miss this one.
    if (spec.hardwareProfile && spec.hardwareProfile !== previous?.spec.hardwareProfile)
      tx.put(configuration, { id: "revision" });
    for (const { id } of records) tx.delete(machines, id);
    const merged = records.length > 1 && previous?.provisioned;
    return { spec, merged, declared, past, previous: previous && unvouched ? { ...previous, unvouched } : previous };
  });

  for (const { spec, previous, merged, declared } of emptied) {
    const retired = spec.macs.flatMap((mac) => tx.get(retiredMacs, mac) ?? []);
    for (const { id } of retired) tx.delete(retiredMacs, id);
    const macs = previous ? trustedMacsOf({ ...previous, spec }) : [];
    const presence = macs.includes(previous?.presence?.mac ?? "") ? previous?.presence : undefined;
    const boot = previous?.boot ?? retired.flatMap(({ uuid }) => (uuid ? { uuid } : []))[0];
    const record = tx.put(machines, { ...previous, id: previous?.id ?? newId(), spec, declared, presence, boot });
    // Only a new `provisioned: true` counts, so that the same file doesn't undo a `reprovision`. Removing it arms nothing.
    const told = spec.provisioned && !(previous?.spec.provisioned && previous.declared === declared);
    if (merged || told || retired.length > 0 || spec.macs.some((mac) => withSystem.has(mac))) {
      const stopped = cancelRun(registry, tx, record, "the machine has a system already");
      tx.put(machines, { ...stopped, ...PROVISIONED });
    } else if (spec.hold && !openRunOf(tx, record)?.acted) {
      cancelRun(registry, tx, record, "it is held");
    }
  }
  for (const { spec, past, previous } of emptied)
    if (past) resumeMachine(registry, tx, linked(tx.find(machines, "name", spec.name)), past, previous);
  const added = changing.reduce((sum, { records }) => sum + 1 - records.length, 0);
  return { results: plans.map(({ result }) => result), added };
}
