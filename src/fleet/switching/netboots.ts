// A BMC's boot override lasts for one boot, and a Run may take several.
import { provisions } from "../../resources/steps.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { MachineContext } from "../machine/context.js";
import { machines, powers, runSecrets, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { newOrder } from "./outbox.js";
import { givenPower } from "./settings.js";

/** Names the point that the Run has reached, if the machine is past its firmware and will have to netboot again. */
export function netbootPointOf(reader: Reader, run: RunRecord | undefined): string | undefined {
  const step = run?.state === "Running" ? run.steps[run.step] : undefined;
  const workflow = run && reader.get(runSecrets, run.id)?.plan.workflow;
  if (!run || !step || !workflow || workflow.repeat === "always") return undefined;
  const isNext = step.state === "Pending";
  if (!isNext && !step.session && !step.kernel) return undefined;
  const steps = run.steps.slice(run.step).filter((one) => one.do !== "assert");
  // The discovery OS goes from one of its steps to the next without a reboot.
  const netboots = steps.some(
    (one, at) => (one.do === "boot" && (at > 0 || isNext)) || ["boot", "install"].includes(steps[at - 1]?.do ?? ""),
  );
  const mayBeFollowed = run.cause !== "asked" && !provisions(workflow);
  return netboots || mayBeFollowed ? [run.id, run.step, step.attempts, step.state].join("/") : undefined;
}

/** It is set again at each step, since some BMCs drop an override after a minute. This never changes the power. */
export function armNextNetboot(registry: Registry, tx: Transaction, id: string): void {
  const record = tx.get(powers, id);
  const machine = record && !record.pending ? tx.get(machines, id) : undefined;
  if (!record || machine?.openRun === undefined) return;
  const context = new MachineContext(registry, tx, machine);
  const armed = netbootPointOf(tx, context.openRun);
  if (armed === undefined || armed === record.armed) return;
  // libvirt's order lasts until the domain stops, and the other ways have none.
  const via = givenPower(machine, context)?.power.via;
  if (via === "ipmi" || via === "redfish") tx.put(powers, { ...record, armed, pending: newOrder(registry, "netboot") });
}
