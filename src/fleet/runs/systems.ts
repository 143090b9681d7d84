// The operating systems that a Run needs, and whether this daemon has them yet.
import type { Workflow } from "../../resources/kinds.js";
import { systemsIn } from "../../resources/steps.js";
import type { Reader } from "../../store/table.js";
import { runSecrets, type MachineRecord, type PlannedSystem, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { archOf, systemsOf } from "../render/system.js";
import type { ReleaseStatus } from "../rules/systems.js";

/** One that has its release keeps to that. */
const statusOf = ({ releases }: Registry, machine: MachineRecord, system: PlannedSystem): ReleaseStatus =>
  releases.request(system.os, archOf(machine), system.release?.version ?? system.version);

export function withRelease(registry: Registry, machine: MachineRecord, system: PlannedSystem): PlannedSystem {
  const status = statusOf(registry, machine, system);
  return status.state === "Ready" ? { ...system, release: status.release } : system;
}

/** What the Run must wait for. No machine is booted for a system until all of its files are here and verified. */
export function awaitedRelease(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  run: RunRecord,
  workflow: Workflow,
): string | undefined {
  const left = systemsIn({ steps: workflow.steps.slice(run.step) });
  if (left.length === 0) return undefined;
  const plan = reader.get(runSecrets, run.id)?.plan;
  const systems = plan?.settled ? plan.systems : systemsOf(registry.catalog(reader), machine, workflow, plan?.systems);
  for (const { os: name, version } of left) {
    const system = systems?.find((one) => one.os.name === name && one.version === version);
    if (!system) return `${name} has nothing for ${archOf(machine)}`;
    const status = statusOf(registry, machine, system);
    if (status.state !== "Ready") return `${name} isn't ready: ${status.message}`;
  }
  return undefined;
}
