import { vendorOf } from "../../net/vendor.js";
import { describePowerFailure } from "../../resources/power-status.js";
import type { MachineSummary } from "../../resources/status.js";
import { addressOf } from "../leases/address.js";
import { describeFailure } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import { macsOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { archOf } from "../render/system.js";
import { describeHardware, hardwareOf } from "../rules/hardware.js";
import { inventoryOf } from "../rules/matches.js";
import { currentStep } from "../runs/run.js";
import { powerView } from "./power.js";
import { addressesOf } from "./presence.js";
import { consentOf, stateOf } from "./status.js";

/** A Run's message is as old as its machine's last request, and a download goes on without the machine. */
function obstacleOf(
  { releases }: Registry,
  machine: MachineRecord,
  { catalog, openRun }: MachineContext,
): Pick<MachineSummary, "problem" | "awaitsSystem"> {
  const { message, preparing } = openRun ?? {};
  const os = message === undefined || preparing === undefined ? undefined : catalog.system(preparing);
  if (!os) return { problem: message };
  const downloads = releases.describe(os)?.downloads.filter(({ arch }) => arch === archOf(machine)) ?? [];
  if (downloads.some(({ state }) => state === "Preparing")) return { awaitsSystem: true };
  const failed = downloads.find(({ state }) => state === "Failed");
  return { problem: failed?.message };
}

/** A machine in one row. It leaves out what is dear to work out or to send, so that a whole fleet can be listed. */
export function summaryOf(
  registry: Registry,
  machine: MachineRecord,
  sites: ReadonlyMap<string, string>,
): MachineSummary {
  const { db, boots } = registry;
  const { spec, boot } = machine;
  const context = new MachineContext(registry, db, machine);
  const { catalog, matched, openRun: run } = context;
  const hardware = hardwareOf(machine, matched, catalog);
  const progress = boots.progressOf(macsOf(machine));
  const power = powerView(registry, machine, context);
  // While a Run that somebody asked for is open, the failure before it is beside the point.
  const failure = run ? undefined : machine.lifecycle.failure;
  const obstacle = obstacleOf(registry, machine, context);
  return {
    name: spec.name,
    hostname: spec.hostname,
    hold: spec.hold,
    site: machine.declared ? sites.get(spec.name) : undefined,
    consent: consentOf(machine, context),
    problem:
      (failure && describeFailure(failure)) ??
      obstacle.problem ??
      (power?.failure && describePowerFailure(power.failure)) ??
      (progress?.stall && `it ${progress.stall}`) ??
      (hardware?.state === "Failed" ? `it ${describeHardware(hardware)}` : undefined),
    awaitsSystem: obstacle.awaitsSystem,
    addresses: addressesOf(registry, machine),
    state: stateOf(machine, context),
    macs: [...macsOf(machine)],
    ip: addressOf(registry, db, machine),
    vendor: spec.macs.map(vendorOf).find(Boolean),
    model: inventoryOf(db, machine)?.model ?? boot?.model,
    reportedHostname: machine.hostname,
    arch: boot?.arch,
    labels: matched.labels,
    claim: context.claim?.name,
    simulated: machine.simulated,
    hardware: hardware?.state,
    progress,
    power,
    run: run && { workflow: run.workflow, step: run.step + 1, steps: run.steps.length, name: currentStep(run).name },
  };
}
