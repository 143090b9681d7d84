// The operating systems that a Run needs, and whether this daemon has them yet.
import { platformOf } from "../../net/client.js";
import type { Workflow } from "../../resources/kinds.js";
import { disklessOf, systemsIn } from "../../resources/steps.js";
import type { Reader } from "../../store/table.js";
import { runSecrets, trustedMacsOf, type MachineRecord, type PlannedSystem, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { archOf, systemsOf } from "../render/system.js";
import type { PersistentRoot } from "../rules/roots.js";
import type { ReleaseStatus, Unready } from "../rules/systems.js";

/** `reprovision` is for the rules' work, and isn't used up by a Run that somebody asked for. */
export const resetsRoot = ({ lifecycle }: MachineRecord, { cause }: RunRecord): boolean =>
  lifecycle.consent?.by === "reprovision" && cause !== "asked";

/** The persistent root that the workflow's last step is to boot, or why it can't. */
function rootToBoot(
  registry: Registry,
  machine: MachineRecord,
  run: RunRecord,
  { steps }: Workflow,
): PersistentRoot | string | undefined {
  const step = steps.map(disklessOf).at(-1);
  if (!step?.persistent) return undefined;
  if (registry.db.shared) return "a persistent root is one daemon's file, so it can't be had with etcd";
  const kept = resetsRoot(machine, run) ? undefined : registry.diskless.persistentRootOf(trustedMacsOf(machine));
  const unusable = (why: string): string => `${why}: \`bootsmith reprovision ${machine.spec.name}\` erases it`;
  if (typeof kept === "string") return unusable(kept);
  if (kept && kept.os !== step.os) return unusable(`its persistent root is of ${kept.os}`);
  // It has that owner's files and keys.
  if (kept && kept.claim !== run.claim)
    return unusable(`its persistent root was made for ${kept.claim ? `claim "${kept.claim}"` : "no claim"}`);
  return kept;
}

/** A system that has its release keeps to that, and a persistent root keeps to its image. */
function statusOf(
  { releases }: Registry,
  machine: MachineRecord,
  system: PlannedSystem,
  kept?: PersistentRoot | string,
): ReleaseStatus {
  if (typeof kept === "string") return { state: "Failed", message: kept };
  if (kept?.os !== system.os.name)
    return releases.request(system.os, archOf(machine), system.release?.version ?? system.version);
  return { state: "Ready", release: { version: kept.version, image: { id: kept.image, size: kept.size }, files: {} } };
}

/** The workflow's systems, each with its release if that is here. */
export function plannedSystems(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  run: RunRecord,
  workflow: Workflow,
): PlannedSystem[] {
  const earlier = reader.get(runSecrets, run.id)?.plan.systems;
  return systemsOf(registry.catalog(reader), machine, workflow, earlier).map((system) => {
    const status = statusOf(registry, machine, system, rootToBoot(registry, machine, run, workflow));
    return status.state === "Ready" ? { ...system, release: status.release } : system;
  });
}

/** Why a Run must wait for a system. `preparing` is its name, while the daemon downloads it or makes its initrd. */
interface SystemWait {
  readonly reason: string;
  readonly preparing?: string;
}

const unready = (os: string, { state, message }: Unready): SystemWait => ({
  reason: `${os} isn't ready: ${message}`,
  preparing: state === "Preparing" ? os : undefined,
});

/** What the Run must wait for. No machine is booted for a system until all of its files are here and verified. */
export function awaitedRelease(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  run: RunRecord,
  workflow: Workflow,
): SystemWait | undefined {
  const left = systemsIn({ steps: workflow.steps.slice(run.step) });
  if (left.length === 0) return undefined;
  const plan = reader.get(runSecrets, run.id)?.plan;
  const systems = plan?.settled ? plan.systems : systemsOf(registry.catalog(reader), machine, workflow, plan?.systems);
  for (const { os: name, version } of left) {
    const system = systems?.find((one) => one.os.name === name && one.version === version);
    if (!system) return { reason: `${name} has nothing for ${archOf(machine)}` };
    const status = statusOf(registry, machine, system, rootToBoot(registry, machine, run, workflow));
    if (status.state !== "Ready") return unready(name, status);
    const isRoot = workflow.steps.some((step) => disklessOf(step)?.os === name);
    const lacking = isRoot
      ? registry.diskless.awaited(status.release.image?.id ?? "", platformOf(machine.boot))
      : undefined;
    if (lacking) return unready(name, lacking);
  }
  return undefined;
}
