import type { Inventory } from "../../inventory/inventory.js";
import type { Transaction } from "../../store/transaction.js";
import { claims, inventories, isInUse, machines, macsOf, occupiedBy, powers, retiredMacs } from "../records/index.js";
import type { JoinedNic, MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { release } from "./release.js";
import { withRetired } from "./retired.js";
import { cancelRun, mustExist, openRunOf, trimRuns } from "./run.js";

const MAX_JOINED = 64;

/** True for a MAC that is the machine's only by the machine's own word. */
export const isUnproven = ({ nics }: MachineRecord, mac: string): boolean =>
  nics?.some((nic) => nic.mac === mac && !nic.trusted) ?? false;

export const unprovenReason = ({ spec }: MachineRecord, mac: string): string =>
  `${mac} is a NIC that ${spec.name} reported; \`bootsmith approve ${spec.name}\` lets the machine netboot from it`;

/** The machine with that NIC trusted, or without `mac`, all of them. */
export const trusting = (machine: MachineRecord, mac?: string): MachineRecord => ({
  ...machine,
  nics: machine.nics?.map((nic) => ((mac ?? nic.mac) === nic.mac ? { ...nic, trusted: true } : nic)),
});

/** Whether the machine has shown one of these UUIDs. Undefined if either side has none. */
export function hasUuid(
  { lifecycle: { uuids = [] } }: MachineRecord,
  others: readonly string[] = [],
): boolean | undefined {
  return uuids.length > 0 && others.length > 0 ? uuids.some((uuid) => others.includes(uuid)) : undefined;
}

/** Deletes the machine, with its Runs and its inventory. */
export function deleteMachine(tx: Transaction, machine: MachineRecord): void {
  trimRuns(tx, machine.runs ?? [], 0);
  if (machine.inventory) tx.delete(inventories, machine.inventory.id);
  tx.delete(powers, machine.id);
  tx.delete(machines, machine.id);
}

/** The machine that has a MAC which real hardware has shown, or a person has declared. A pretend one makes way. */
export function realOwnerOf(registry: Registry, tx: Transaction, mac: string): MachineRecord | undefined {
  const owner = tx.find(machines, "mac", mac);
  if (!owner?.simulated) return owner;
  const claim = owner.lifecycle.claim && tx.get(claims, owner.lifecycle.claim.id);
  if (claim) release(registry, tx, claim, { machine: owner.spec.name, replace: true });
  deleteMachine(tx, mustExist(tx.get(machines, owner.id)));
  registry.announce(tx, owner, {
    type: "deleted",
    message: "was a pretend machine, and is dropped for a real one with its MAC",
  });
  return undefined;
}

/** Nobody has said anything about this record, and it says nothing about a disk. */
export const isDisposable = ({ declared, lifecycle, spec }: MachineRecord): boolean =>
  !declared &&
  !spec.hold &&
  lifecycle.approval === "none" &&
  !lifecycle.diskless &&
  !isInUse(lifecycle) &&
  !occupiedBy(lifecycle.failure);

/** Adapters are moved between machines, and some BMCs give every host a virtual NIC with the same made-up MAC. */
function isCoincidence(machine: MachineRecord, owner: MachineRecord, mac: string): boolean {
  const same = hasUuid(machine, owner.lifecycle.uuids);
  if (same !== undefined) return !same;
  const locallyAdministered = (parseInt(mac.slice(0, 2), 16) & 2) !== 0;
  return locallyAdministered && !owner.spec.macs.includes(mac);
}

function join(tx: Transaction, id: string, added: readonly JoinedNic[]): MachineRecord {
  const machine = mustExist(tx.get(machines, id));
  return tx.put(machines, { ...machine, nics: [...(machine.nics ?? []), ...added].slice(0, MAX_JOINED) });
}

/** Makes one record's MACs NICs of another, and drops the rest of it. */
function fold(registry: Registry, tx: Transaction, from: MachineRecord, into: MachineRecord, trusted?: true): void {
  deleteMachine(tx, cancelRun(registry, tx, from, `it is a NIC of ${into.spec.name}`));
  const nics = macsOf(from).map((mac) => ({ mac, trusted }));
  const message = `took over ${from.spec.name}, which is one of its NICs`;
  registry.announce(tx, join(tx, into.id, nics), { type: "nic-joined", message });
}

/** A NIC that the inventory shares with a machine whose record must stay. */
export interface NicConflict {
  readonly mac: string;
  readonly owner: MachineRecord;
}

/**
 * Joins the inventory's NICs to the machine. A false report gains nothing: it can take over only a record that holds
 * nothing, and the NICs that it joins are unproven. `trusted` is for an inventory that an administrator gave.
 */
export function joinNics(
  registry: Registry,
  tx: Transaction,
  id: string,
  { nics = [] }: Inventory,
  trusted?: true,
): NicConflict | undefined {
  const read = (): MachineRecord => mustExist(tx.get(machines, id));
  const macs = [...new Set(nics.flatMap(({ mac }) => mac ?? []))];
  let conflict: NicConflict | undefined;
  if (read().simulated) return undefined;
  for (const mac of macs) {
    const owner = realOwnerOf(registry, tx, mac);
    const retired = tx.get(retiredMacs, mac);
    if (owner?.id === id) {
      if (trusted && isUnproven(owner, mac)) tx.put(machines, trusting(owner, mac));
    } else if (!owner) {
      const machine = join(tx, id, [{ mac, trusted }]);
      if (!macsOf(machine).includes(mac)) continue;
      registry.announce(tx, machine, { type: "nic-joined", message: `has the NIC ${mac}` });
      tx.delete(retiredMacs, mac);
      if (!retired || hasUuid(machine, retired.uuids) === false) continue;
      const why = `its NIC ${mac} belonged to a deleted machine`;
      const stopped = openRunOf(tx, machine)?.forced ? machine : cancelRun(registry, tx, machine, why);
      tx.put(machines, withRetired(stopped, retired));
    } else if (isCoincidence(read(), owner, mac)) {
      const message = `also reports ${mac}, which stays with ${owner.spec.name}: they seem to be different machines`;
      registry.announce(tx, read(), { type: "nic-shared", level: "warn", message });
    } else if (isDisposable(owner) && openRunOf(tx, owner)?.state !== "Running") {
      fold(registry, tx, owner, read(), trusted);
    } else if (!conflict || isInUse(owner.lifecycle)) {
      conflict = { mac, owner };
    }
  }
  return conflict;
}

/** Folds the machine into the one that owns the NIC. False if its own record must stay too. */
export function yieldTo(registry: Registry, tx: Transaction, machine: MachineRecord, { owner }: NicConflict): boolean {
  if (!isDisposable(machine)) return false;
  fold(registry, tx, machine, owner);
  return true;
}
