// A Raspberry Pi that is declared by its serial number has no MAC until it netboots. From then on it is like any machine.
import type { BootFacts } from "../../net/client.js";
import { pi3MacOf, serialEndOf } from "../../net/raspberry-pi.js";
import type { Machine } from "../../resources/kinds.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { backwards, machines, retiredMacs, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { deleteMachine, isDisposable, realOwnerOf } from "./nics.js";
import { withRetired } from "./retired.js";
import { cancelRun, openRunOf } from "./run.js";

/** The declaration, with the MACs of the Pi that has its serial number if it gives none itself. */
export function withKnownMacs(reader: Reader, spec: Machine): Machine {
  const { serial, macs } = spec;
  if (serial === undefined || macs.length > 0) return spec;
  const [told] = [...reader.list(machines, { index: "pi", prefix: `${serial}/`, limit: 8 })].filter(
    ({ simulated }) => !simulated,
  );
  const pi3 = reader.find(machines, "mac", pi3MacOf(serial));
  const known = [reader.find(machines, "serial", backwards(serial)), told, pi3?.simulated ? undefined : pi3];
  return { ...spec, macs: known.find((one) => one?.spec.macs.length)?.spec.macs ?? [] };
}

/** The machine that has this MAC, or that is given it now since it was declared with this Pi's serial number. */
export function ownerOf(registry: Registry, tx: Transaction, mac: string, boot?: BootFacts): MachineRecord | undefined {
  const owner = realOwnerOf(registry, tx, mac);
  const end = boot?.firmware === "rpi" ? (boot.serial ?? serialEndOf(mac)) : undefined;
  // The record of a Pi that has only had an address, for the system on its card, says nothing that must be kept.
  if (end === undefined || (owner && !isDisposable(owner))) return owner;
  const [found] = tx.list(machines, { index: "serial", prefix: backwards(end), limit: 1 });
  const declared = found && tx.get(machines, found.id);
  if (!declared || declared.spec.macs.length > 0) return owner;

  if (owner) deleteMachine(tx, cancelRun(registry, tx, owner, `it is ${declared.spec.name}`));
  const machine = tx.put(machines, { ...declared, spec: { ...declared.spec, macs: [mac] } });
  registry.announce(tx, machine, {
    type: "nic-joined",
    message: `is known by its serial number, and has the MAC ${mac}`,
  });
  const retired = tx.get(retiredMacs, mac);
  if (!retired) return machine;
  tx.delete(retiredMacs, mac);
  const why = "it is a machine that was deleted";
  const stopped = openRunOf(tx, machine)?.forced ? machine : cancelRun(registry, tx, machine, why);
  return tx.put(machines, withRetired(stopped, retired));
}
