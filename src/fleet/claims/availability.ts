import type { Facts } from "../../match/facts.js";
import type { Reader } from "../../store/table.js";
import { isApproved, twinOf } from "../machine/approval.js";
import type { Demand } from "../rules/demand.js";
import { describeHardware, hardwareOf } from "../rules/hardware.js";
import { isQuarantined } from "../records/quarantine.js";
import { claims, runs, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { isDiscoverable } from "../render/discovery.js";

/** A machine as claims see it. */
export interface Prospect {
  readonly machine: MachineRecord;
  readonly facts: Facts;
  /** Why it isn't available, each to follow its name. None if it is. */
  readonly reasons: string[];
  readonly discoverable: boolean;
}

export function prospectOf(registry: Registry, reader: Reader, machine: MachineRecord): Prospect {
  const catalog = registry.catalog(reader);
  const matched = matchRules(reader, machine, catalog);
  const hardware = hardwareOf(machine, matched, catalog);
  const { claim, releasing, openRun, failure } = machine;
  const twin = twinOf(reader, machine);
  const reasons = [
    !isApproved(registry, machine) && "isn't approved",
    twin && `is probably a NIC of ${twin}, and isn't approved`,
    !machine.declared && registry.settings.enrollment === "closed" && "isn't declared, and enrollment is closed",
    !machine.declared && !machine.boot && "was never declared and has never netbooted",
    isQuarantined(reader, machine) && "is quarantined after a restore",
    machine.spec.hold && "is held",
    claim && `is claimed by "${reader.get(claims, claim.id)?.spec.name ?? ""}"`,
    machine.provisioned && "is in use: it is provisioned",
    machine.diskless && "is in use: it runs diskless",
    failure && `has failed: ${failure}`,
    hardware?.state === "Failed" && describeHardware(hardware),
    releasing && `has yet to finish workflow "${releasing.workflow}", which its release asked for`,
    openRun && `is in an open Run of workflow "${reader.get(runs, openRun)?.workflow ?? ""}"`,
  ].filter((reason) => typeof reason === "string");
  return { machine, facts: matched.facts, reasons, discoverable: isDiscoverable(catalog, machine) };
}

/** Nothing is taken to fit merely because its inventory hasn't been taken. */
export const suits = (demand: Demand, { machine, facts, discoverable }: Prospect): boolean =>
  demand.fits(machine, facts) && !(discoverable && demand.awaitsInventory(machine, facts));

export const canBind = (demand: Demand, prospect: Prospect): boolean =>
  prospect.reasons.length === 0 && suits(demand, prospect);
