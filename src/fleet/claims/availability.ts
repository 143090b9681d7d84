import type { Facts } from "../../match/facts.js";
import type { Reader } from "../../store/table.js";
import { describeFailure } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import { isProvisioned, occupiedBy, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import type { CompiledClaim } from "../rules/compiled-claim.js";
import { isDiscoverable } from "../rules/discovery.js";
import { describeHardware, hardwareOf } from "../rules/hardware.js";

/** A machine as claims see it. */
export interface Availability {
  readonly machine: MachineRecord;
  readonly facts: Facts;
  /** Why the machine isn't available, as words that follow its name. Empty if it is. */
  readonly reasons: string[];
  readonly discoverable: boolean;
}

export function availabilityOf(registry: Registry, reader: Reader, machine: MachineRecord): Availability {
  const { catalog, matched, twin, approved, outsider, quarantined, claim, openRun } = new MachineContext(
    registry,
    reader,
    machine,
  );
  const hardware = hardwareOf(machine, matched, catalog);
  const { release, failure, diskless } = machine.lifecycle;
  const reasons = [
    !approved && "isn't approved",
    approved && outsider && "is on a proxy network, and nobody has declared or approved it",
    twin && `is probably a NIC of ${twin.name}, and isn't approved`,
    !machine.declared && registry.settings.enrollment === "closed" && "isn't declared, and enrollment is closed",
    !machine.declared && !machine.boot && "was never declared and has never netbooted",
    quarantined && "is quarantined after a restore",
    machine.spec.hold && "is held",
    claim && `is claimed by "${claim.name}"`,
    isProvisioned(machine.lifecycle) && "is in use: it is provisioned",
    diskless && "is in use: it runs diskless",
    failure && (occupiedBy(failure)?.message.replace(/^it /, "") ?? `has failed: ${describeFailure(failure)}`),
    hardware?.state === "Failed" && describeHardware(hardware),
    release?.onRelease && `has yet to finish workflow "${release.onRelease.workflow}", which its release asked for`,
    openRun && `is in an open Run of workflow "${openRun.workflow}"`,
  ].filter((reason) => typeof reason === "string");
  return { machine, facts: matched.facts, reasons, discoverable: isDiscoverable(catalog, machine) };
}

/** Whether the machine fits the claim. One whose inventory is still needed to tell doesn't. */
export const suits = (compiled: CompiledClaim, { machine, facts, discoverable }: Availability): boolean =>
  compiled.fits(machine, facts) && !(discoverable && compiled.awaitsInventory(machine, facts));

export const canBind = (compiled: CompiledClaim, availability: Availability): boolean =>
  availability.reasons.length === 0 && suits(compiled, availability);
