// A step that is repeated has a right to the disks that it began to write, and to no other that holds something.
import type { Reader } from "../../store/table.js";
import { runs, type RunRecord, type Target } from "../records/index.js";
import { currentStep, machineOf } from "./run.js";

/** The disks that the step wrote in its earlier attempts, or in the Runs that `retry` repeats. */
function writtenBefore(reader: Reader, run: RunRecord): readonly string[] | undefined {
  const { name, disks } = currentStep(run);
  if (disks || !run.retried) return disks;
  const earlier = (machineOf(reader, run).runs ?? []).flatMap((id) => reader.get(runs, id) ?? []);
  const steps = earlier.flatMap(({ id, workflow, steps }) => (id < run.id && workflow === run.workflow ? steps : []));
  return steps.findLast((step) => step.name === name && step.disks)?.disks;
}

/**
 * Why a target isn't one of those disks. Kernel names change between boots, and people swap disks before they retry.
 */
export function strayDisk(reader: Reader, run: RunRecord, targets: readonly Target[]): string | undefined {
  const before = writtenBefore(reader, run);
  const stray = before && targets.find(({ identity, blank }) => !blank && !before.includes(identity));
  return stray && `${stray.description} isn't the disk that this step began to write, and isn't blank`;
}
