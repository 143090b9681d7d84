import type { Reader } from "../../store/table.js";
import type { MachineContext } from "../machine/context.js";
import type { MachineRecord, PowerOrder } from "../records/index.js";
import { netbootPointOf } from "./netboots.js";

const RESEND_MINUTES = 10;

/**
 * After a crash, a machine that is on may never have had its `off`, or somebody may have switched it on since. Soon after,
 * the first is likely and `off` is sent again. After a long outage it isn't. Returns why not.
 */
export function whyNotOffAgain({ offSent }: PowerOrder, now: number): string | undefined {
  if (offSent === undefined || now - offSent <= RESEND_MINUTES * 60_000) return undefined;
  return `\`off\` was sent over ${RESEND_MINUTES} minutes ago, and somebody may have switched it on since`;
}

/** True if the machine was seen on the network while an order to switch it on was parked. */
export const hasRunSince = ({ action, parked = Infinity }: PowerOrder, { lastSeen = 0 }: MachineRecord): boolean =>
  action === "on" && lastSeen > parked;

/** An order may wait for its turn, a dead BMC or a stopped daemon, and meanwhile lose its purpose. Returns why it has. */
export function whyObsolete(
  reader: Reader,
  order: PowerOrder,
  machine: MachineRecord,
  { openRun }: MachineContext,
  isCutting: boolean,
): string | undefined {
  const { spec, lifecycle } = machine;
  if (order.action === "netboot") return netbootPointOf(reader, openRun) ? undefined : "its Run has gone on";
  if (hasRunSince(order, machine)) return "it has been running since";
  if (order.claim !== undefined && lifecycle.claim?.id !== order.claim) return "its claim has released it";
  if (spec.hold && (order.action === "reboot" || order.claim !== undefined)) return "it is held";
  if (order.action !== "reboot") return undefined;
  // A machine in the discovery OS takes its Run within seconds, and must not lose its power in the middle of it.
  // If its power has been cut already, the reboot goes on, since the Run needs the netboot.
  if (openRun?.state === "Running") return isCutting || !order.cut ? "it has netbooted by itself" : undefined;
  const waits = openRun?.cause === "asked" || (lifecycle.consent && !lifecycle.failure);
  return waits ? undefined : "what it was to be rebooted for has ended";
}
