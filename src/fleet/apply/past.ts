// Takes up the `past` that `export` gives machines and claims.
import { Refusal } from "../../documents/problems.js";
import type { Claim } from "../../resources/claim.js";
import { titleOf } from "../../resources/kinds.js";
import type { ClaimPast, MachinePast } from "../../resources/past.js";
import { problemIn, type Given } from "../../resources/validate.js";
import type { Transaction } from "../../store/transaction.js";
import { freshBinding, newSeed } from "../claims/bind.js";
import { fingerprint } from "../claims/config.js";
import { after } from "../machine/transition.js";
import { bindings, inventories, machines, type ClaimRecord, type MachineRecord } from "../records/index.js";
import { findMachine, type Registry } from "../registry.js";
import { joinNics } from "../runs/nics.js";
import { cancelRun, openRunOf } from "../runs/run.js";

export const isNewPast = (machine: MachineRecord | undefined, past: MachinePast): boolean =>
  machine?.resumed !== fingerprint(past);

/** Adds a machine's `past` to its record. It takes nothing away. */
export function resumeMachine(registry: Registry, tx: Transaction, written: MachineRecord, past: MachinePast): void {
  const { id } = written;
  const idle = openRunOf(tx, written)?.acted ? written : cancelRun(registry, tx, written, "its past was applied");
  const inventory = !idle.inventory && past.inventory && tx.put(inventories, { id, inventory: past.inventory });
  const machine: MachineRecord = {
    ...after(idle, { type: "imported", past }),
    ...(past.netbooted && { boot: { ...past.netbooted, ...idle.boot } }),
    ...(inventory && { inventory: { id, by: "api", taken: registry.clock(), version: 1 } }),
    ...(past.heldByHand && idle.spec.hold && { heldByHand: true }),
    resumed: fingerprint(past),
  };
  tx.put(machines, machine);
  if (past.nics) joinNics(registry, tx, id, { nics: past.nics.map((mac) => ({ mac })) });
}

export function holdsAsBefore(tx: Transaction, { members }: ClaimRecord, past: ClaimPast): boolean {
  const before = past.machines ?? [];
  const held = new Map(members.map(({ index, machine }) => [index, machine]));
  return (
    held.size === before.length && before.every(({ name, index }) => held.get(index) === findMachine(tx, name)?.id)
  );
}

/** Gives a claim that has never had machines the ones that it had elsewhere, although they are in use. */
export function resumeClaim(tx: Transaction, claim: ClaimRecord, given: Given<Claim>): ClaimRecord {
  const { released, machines: held = [], vacated = [], replaced, nextIndex = 0 } = given.resource.past ?? {};
  if (released) return { ...claim, phase: "Released", seed: "" };
  const members = held.map(({ name, index, address, done, ownsSystem }, at) => {
    const refusal = (field: string, message: string): Refusal =>
      Refusal.of([problemIn(given, ["past", "machines", at, field], message)]);
    const machine = findMachine(tx, name);
    if (!machine) throw refusal("name", `Machine "${name}" doesn't exist: apply the whole export at once`);
    if (machine.lifecycle.claim) throw refusal("name", `${titleOf(machine.spec)} is claimed already`);
    const holder = address && tx.find(machines, "ip", address.ip);
    if (holder && holder.id !== machine.id)
      throw refusal("address", `${address.ip} belongs to ${titleOf(holder.spec)}`);
    tx.put(machines, after(machine, { type: "claimed", claim: { id: claim.id, index, address, done }, ownsSystem }));
    tx.put(bindings, freshBinding({ id: machine.id, seed: newSeed() }));
    return { machine: machine.id, index };
  });
  return {
    ...claim,
    members,
    nextIndex: Math.max(nextIndex, ...members.map(({ index }) => index + 1)),
    // One that has been deleted since still keeps its place empty.
    vacated: vacated.map((name) => findMachine(tx, name)?.id ?? name),
    replaced: replaced?.flatMap((name) => findMachine(tx, name)?.id ?? []),
  };
}
