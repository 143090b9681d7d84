import type { Reader } from "../../store/table.js";
import type { Site } from "../machine/site.js";
import type { MachineRecord, PowerOrder } from "../records/index.js";
import { netbootPointOf } from "./netboots.js";

/** An order may wait for its turn, a dead BMC or a stopped daemon, and meanwhile lose its point. Returns why it has. */
export function whyMoot(
  reader: Reader,
  order: PowerOrder,
  machine: MachineRecord,
  { openRun }: Site,
  isCutting: boolean,
): string | undefined {
  const { spec, lifecycle, lastSeen = 0 } = machine;
  if (order.action === "netboot") return netbootPointOf(reader, openRun) ? undefined : "its Run has gone on";
  if (order.action === "on" && lastSeen > (order.parked ?? Infinity)) return "it has been running since";
  if (order.claim !== undefined && lifecycle.claim?.id !== order.claim) return "its claim has released it";
  if (order.action !== "reboot" && order.claim === undefined) return undefined;
  if (spec.hold) return "it is held";
  if (order.action !== "reboot") return undefined;
  // A machine that polls takes its Run within seconds, and must not lose its power in the middle of it.
  // If it has all the same, it needs the netboot more than ever.
  if (openRun?.state === "Running") return isCutting || !order.cut ? "it has netbooted by itself" : undefined;
  const waits = openRun?.cause === "asked" || (lifecycle.consent && !lifecycle.failure);
  return waits ? undefined : "what it was to be rebooted for has ended";
}
