import { provisions } from "../../resources/steps.js";
import type { Reader } from "../../store/table.js";
import { overwrites } from "../machine/work.js";
import { hasSystem, type MachineRecord, type RunRecord } from "../records/index.js";
import { openRunOf, workflowOf } from "../runs/run.js";

/** A started Run that mustn't simply begin again. It goes on after the records are copied, so it may well have ended. */
export function runUnderWay(reader: Reader, machine: MachineRecord): RunRecord | undefined {
  const run = openRunOf(reader, machine);
  const workflow = run?.state === "Running" ? workflowOf(reader, run) : undefined;
  return workflow?.repeat === "once" && (run?.acted || overwrites(workflow)) ? run : undefined;
}

/** Whether a server that takes over from these records must treat the machine as provisioned. */
export function countsAsProvisioned(reader: Reader, machine: MachineRecord): boolean {
  const run = runUnderWay(reader, machine);
  const { lifecycle } = machine;
  if (run && provisions(workflowOf(reader, run))) return true;
  // What an earlier claim left on the disk would pass for the work of the claim that has the machine now.
  if (lifecycle.diskless || (lifecycle.disk === "leftByClaim" && lifecycle.claim)) return false;
  return hasSystem(lifecycle) || Boolean(lifecycle.release);
}
