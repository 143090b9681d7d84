// Small changes to one machine that need no file.
import { check, Refusal, type Problem } from "../../documents/problems.js";
import { toNumber } from "../../net/address.js";
import { differences } from "../../resources/differences.js";
import type { EditPreview } from "../../resources/explanation.js";
import { Machine, titleOf } from "../../resources/kinds.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { putClaim } from "../claims/bind.js";
import { claims, machines, type MachineRecord } from "../records/index.js";
import { findMachine, requireMachine, type Registry } from "../registry.js";
import { refusal } from "../runs/ask.js";
import { cancelRun, openRunOf } from "../runs/run.js";
import { overwritesOf } from "../views/planned-install.js";
import { audit, type Caller } from "./audit.js";

export interface MachineEdit {
  readonly name?: string;
  /** A null removes its label. */
  readonly labels?: Readonly<Record<string, string | null>>;
  readonly hold?: boolean;
  /** A null removes its fixed address. */
  readonly ip?: string | null;
}

function edited(
  { spec }: MachineRecord,
  { name = spec.name, labels: changes, hold = spec.hold, ip = spec.ip }: MachineEdit,
): Machine {
  const kept = Object.entries({ ...spec.labels, ...changes }).filter(([, value]) => value !== null);
  const labels = changes ? (kept.length > 0 ? Object.fromEntries(kept) : undefined) : spec.labels;
  const problems: Problem[] = [];
  const checked = check(Machine, { ...spec, name, labels, hold: hold || undefined, ip: ip ?? undefined }, problems);
  if (!checked) throw Refusal.of(problems);
  return checked;
}

function checkAddress(registry: Registry, reader: Reader, machine: MachineRecord, ip: string): void {
  const owner = reader.find(machines, "ip", ip);
  if (owner && owner.id !== machine.id) throw new Refusal("conflict", `${ip} belongs to ${titleOf(owner.spec)}`);
  const network = registry.networkAt(ip);
  if (!network) {
    const served = registry.settings.networks.map(({ subnet }) => subnet.cidr).join(", ");
    throw new Refusal("invalid", `${ip} is in none of the daemon's networks: ${served}`);
  }
  const { first, last, cidr } = network.subnet;
  if (last - first > 1 && [first, last].includes(toNumber(ip)))
    throw new Refusal("invalid", `${ip} is the network or broadcast address of ${cidr}`);
  if (registry.isOurs(ip)) throw new Refusal("conflict", `${ip} is the server's own address`);
}

/**
 * Never approves the machine. Setting a name or an address declares it, so that no file can then adopt it by its MAC.
 */
function putEdit(registry: Registry, tx: Transaction, name: string, edit: MachineEdit, by?: Caller): MachineRecord {
  const machine = requireMachine(tx, name);
  const spec = edited(machine, edit);
  const fields = differences(machine.spec, spec, "viewer");
  const heldByHand = (edit.hold ?? machine.heldByHand) || undefined;
  if (fields.length === 0 && heldByHand === machine.heldByHand) return machine;

  const renamed = spec.name !== machine.spec.name;
  const namesake = renamed ? findMachine(tx, spec.name) : undefined;
  if (namesake && namesake.id !== machine.id)
    throw new Refusal("conflict", `${titleOf(namesake.spec)} is another machine`);
  const readdressed = spec.ip !== machine.spec.ip;
  if (readdressed && spec.ip !== undefined) checkAddress(registry, tx, machine, spec.ip);
  if ((renamed || readdressed) && machine.simulated) throw refusal(machine, "is a pretend machine");
  const claim = renamed && machine.lifecycle.claim && tx.get(claims, machine.lifecycle.claim.id);
  if (claim) putClaim(tx, { ...claim, edits: (claim.edits ?? 0) + 1 });

  const declared = machine.declared || renamed || readdressed || undefined;
  let record: MachineRecord = tx.put(machines, { ...machine, spec, declared, heldByHand, confirmed: true });
  if (spec.hold && !openRunOf(tx, record)?.acted) record = cancelRun(registry, tx, record, "it is held");
  const action = renamed ? "rename" : readdressed ? "address" : edit.labels ? "label" : edit.hold ? "hold" : "unhold";
  audit(registry, tx, by, { action, changes: [{ kind: "Machine", name: machine.spec.name, fields }] });
  const done = {
    rename: `renamed from ${machine.spec.name}`,
    address: spec.ip ? `given the fixed address ${spec.ip}` : "relieved of its fixed address",
    label: "labelled",
    hold: "held",
    unhold: "unheld",
  };
  registry.announce(tx, record, { type: "edited", message: `${done[action]}${by ? ` by ${by.name}` : ""}` });
  return record;
}

export const editMachine = (registry: Registry, name: string, edit: MachineEdit, by?: Caller): Promise<MachineRecord> =>
  registry.changeClaims((tx) => putEdit(registry, tx, name, edit, by));

/** Refuses what `editMachine` would. A name or a label can bring a machine under another rule or claim. */
export function previewEdit(registry: Registry, name: string, edit: MachineEdit): EditPreview {
  const { db } = registry;
  const before = db.preview((tx) => overwritesOf(registry, tx, requireMachine(tx, name)));
  const after = db.preview((tx) => overwritesOf(registry, tx, putEdit(registry, tx, name, edit)));
  return { overwrittenBy: after.find(({ reason }) => !before.some((known) => known.reason === reason))?.workflow };
}

/** A declaration that doesn't mention `hold` leaves one that was set by hand. */
export function withHandHold(reader: Reader, spec: Machine): Machine {
  if (spec.hold !== undefined) return spec;
  const named = reader.find(machines, "name", spec.name);
  const held = named?.heldByHand ?? spec.macs.some((mac) => reader.find(machines, "mac", mac)?.heldByHand);
  return held ? { ...spec, hold: true } : spec;
}
