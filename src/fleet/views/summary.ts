import { vendorOf } from "../../net/vendor.js";
import type { MachineSummary } from "../../resources/status.js";
import { addressOf } from "../leases/address.js";
import { Site } from "../machine/site.js";
import { macsOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { hardwareOf } from "../rules/hardware.js";
import { inventoryOf } from "../rules/matches.js";
import { currentStep } from "../runs/run.js";
import { powerView } from "./power.js";
import { stateOf } from "./status.js";

/** A machine in one row. It leaves out what is dear to work out or to send, so that a whole fleet can be listed. */
export function summaryOf(registry: Registry, machine: MachineRecord): MachineSummary {
  const { db, boots } = registry;
  const { spec, boot } = machine;
  const site = new Site(registry, db, machine);
  const { catalog, matched, openRun: run } = site;
  return {
    name: spec.name,
    state: stateOf(machine, site),
    macs: [...macsOf(machine)],
    ip: addressOf(registry, db, machine),
    vendor: spec.macs.map(vendorOf).find(Boolean),
    model: inventoryOf(db, machine)?.model ?? boot?.model,
    reportedHostname: machine.hostname,
    arch: boot?.arch,
    labels: matched.labels,
    claim: site.claim?.name,
    simulated: machine.simulated,
    hardware: hardwareOf(machine, matched, catalog)?.state,
    progress: boots.progressOf(macsOf(machine)),
    power: powerView(registry, machine, site),
    run: run && { workflow: run.workflow, step: run.step + 1, steps: run.steps.length, name: currentStep(run).name },
  };
}
