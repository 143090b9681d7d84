// What people ask of a machine's power.
import { Refusal } from "../../documents/problems.js";
import { titleOf, type Machine } from "../../resources/kinds.js";
import { POWER_DEEDS, type PowerAction, type PowerVerb } from "../../resources/power-status.js";
import { secretOf } from "../../resources/power.js";
import type { Given } from "../../resources/validate.js";
import { equalsStored } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { MachineContext } from "../machine/context.js";
import { configuration, machines, powers, type MachineRecord } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { refusal } from "../runs/ask.js";
import { mustExist } from "../runs/run.js";
import { orderPower } from "../switching/outbox.js";
import { canSwitchOff, SettingsError, targetOf } from "../switching/settings.js";
import { audit, type Caller } from "./audit.js";

/** Puts the order in the outbox, or refuses what can't work. */
export function askPower(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  action: PowerAction,
  by: Caller | undefined,
): void {
  const cannot = (why: string): Refusal => refusal(machine, `can't be ${POWER_DEEDS[action]}: ${why}`);
  const target = targetOf(machine, new MachineContext(registry, tx, machine));
  if (!target) throw cannot(machine.simulated ? "it is a pretend machine" : "neither it nor a Rule gives it `power`");
  if (target instanceof SettingsError) throw cannot(target.message);
  if (action === "reboot" && machine.spec.hold) throw cannot("it is held");
  if ((action === "off" || action === "cycle") && !canSwitchOff(target.settings))
    throw cannot(target.settings.via === "http" ? "its `power` has no `off` request" : "Wake-on-LAN only switches on");
  orderPower(registry, tx, machine, action, by?.name);
}

export function switchPower(registry: Registry, name: string, verb: PowerVerb, by?: Caller): Promise<MachineRecord> {
  return registry.db.transact((tx) => {
    const named = requireMachine(tx, name);
    const machine = named.confirmed ? named : tx.put(machines, { ...named, confirmed: true });
    askPower(registry, tx, machine, verb, by);
    const changes = [{ kind: "Machine", name: machine.spec.name }];
    audit(registry, tx, by, { action: `power ${verb}`, changes, class: verb === "status" ? "read" : "change" });
    return machine;
  });
}

/**
 * Call it after writing declared machines. Only an admin may change `power`, which can send a Secret to any address.
 */
export function notePowerChanges(
  tx: Transaction,
  given: readonly Given<Machine>[],
  before: readonly (Machine | undefined)[],
  mayChange: boolean,
): void {
  given.forEach(({ resource }, index) => {
    const { power, name } = resource;
    const stored = before[index]?.power;
    if (power ? equalsStored(stored, power) : !stored) return;
    if (!mayChange) {
      const message = `the operator token can't change the \`power\` of ${titleOf(resource)}: that needs the admin role`;
      throw new Refusal("forbidden", message);
    }
    const { id } = mustExist(tx.find(machines, "name", name));
    tx.put(powers, { id, secret: secretOf(power), pending: tx.get(powers, id)?.pending });
    // Deleting the Secret must not miss this machine, and the scheduler reads the state afresh.
    tx.put(configuration, { id: "revision" });
  });
}
