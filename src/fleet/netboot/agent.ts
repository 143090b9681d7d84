import { neighbourAt } from "../../net/neighbours.js";
import type { Transaction } from "../../store/transaction.js";
import { milliseconds } from "../../text/duration.js";
import { inForce } from "../leases/leases.js";
import type { NoStep } from "../machine/next-boot.js";
import {
  leaseId,
  leases,
  machines,
  runs,
  type MachineRecord,
  type RunRecord,
  type SystemVersion,
  type Task,
} from "../records/index.js";
import type { Registry } from "../registry.js";
import { attemptPath } from "../render/urls.js";
import { dispatch, isPausing, type StepClient } from "../runs/dispatch.js";
import { beginAct } from "../runs/guard.js";
import { isUnproven, unprovenReason } from "../runs/nics.js";
import { upcomingStep } from "../runs/plan.js";
import { currentStep, mustExist, machineOf, mayBeInstalled, openRunOf, previousRun, withStep } from "../runs/run.js";
import { announce, failStep, stepOf } from "../runs/steps.js";
import { forConsole } from "./boot-script.js";
import { attemptOf, CLOSED, isRefusedByEnrollment, recordDhcpRequest } from "./dhcp-request.js";
import { isFromMachine } from "./requester.js";

/** An agent with nothing to do asks for a step. */
export interface Poll extends Pick<StepClient, "server" | "obstacle"> {
  readonly mac: string;
  readonly address: string;
  /** The same for as long as that agent runs. */
  readonly session: string;
}

export type Assignment =
  | { readonly action: "refuse" | "wait" | "reboot"; readonly reason: string }
  | { readonly action: "step"; readonly url: string; readonly task: Task; readonly system?: SystemVersion };

/** A system with its fixed address set by hand has never spoken DHCP. */
function isAtFixedAddress(registry: Registry, tx: Transaction, machine: MachineRecord, { address }: Poll): boolean {
  const lease = machine.spec.ip === address ? tx.get(leases, leaseId(address)) : undefined;
  const another = lease && inForce(lease, registry.clock()) && !machine.spec.macs.includes(lease.mac);
  return machine.spec.ip === address && !another;
}

/**
 * Why the agent can't take the Run's step: it can't boot anything, and an `always` workflow runs once for each boot.
 */
function declines(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  session: string,
  ready: boolean,
): NoStep | undefined {
  const last = previousRun(tx, run);
  const repeats =
    registry.catalog(tx).workflows.get(run.workflow)?.repeat === "always" &&
    last?.steps.some((step) => step.session === session);
  if (repeats && last?.state === "Succeeded")
    return { action: "wait", reason: `workflow "${run.workflow}" has run in this boot` };
  if (repeats && last) {
    const reason = `workflow "${run.workflow}" failed: ${last.message ?? ""}`;
    return { action: isPausing(registry, last) ? "wait" : "disk", reason };
  }
  if (upcomingStep(registry, tx, run)?.do !== "boot") return undefined;
  const { state, name } = currentStep(run);
  if (state === "Running") return { action: "wait", reason: `step ${run.step + 1} (${name}) is under way` };
  // A Raspberry Pi's ROM can't wait for a step's files, so the Pi stays here until they are there.
  if (!ready && machineOf(tx, run).boot?.firmware === "rpi") return undefined;
  return { action: "disk", reason: `step ${run.step + 1} (${name}) needs a netboot` };
}

async function assign(registry: Registry, tx: Transaction, poll: Poll): Promise<Assignment> {
  const { mac, address, session, server } = poll;
  const machine = tx.find(machines, "mac", mac);
  if (isRefusedByEnrollment(registry, machine, mac)) return { action: "refuse", reason: CLOSED };
  if (!machine)
    return { action: "refuse", reason: `${mac} hasn't asked the daemon for an address, and no Machine declares it` };
  if (isUnproven(machine, mac))
    return { action: "reboot", reason: forConsole(registry, machine, unprovenReason(machine, mac)) };
  if (!isFromMachine(registry, tx, machine, poll) && !isAtFixedAddress(registry, tx, machine, poll))
    return { action: "refuse", reason: `${address} isn't this machine's address` };

  const interrupted = openRunOf(tx, machine);
  const earlier = interrupted && currentStep(interrupted);
  if (
    interrupted &&
    earlier?.state === "Running" &&
    (earlier.session ?? session) !== session &&
    !mayBeInstalled(earlier)
  )
    failStep(registry, tx, interrupted, "reboot", "the agent started over before the step ended");

  registry.installCandidates.notice(machine);
  const result = await dispatch(registry, tx, machine.id, {
    ...poll,
    declines: (run, ready) => declines(registry, tx, run, session, ready),
  });
  if (result.action !== "run")
    return {
      action: result.action === "disk" ? "reboot" : "wait",
      reason: forConsole(registry, machine, result.reason),
    };
  const { id, token, rendered } = result.secrets;
  const open = mustExist(tx.get(runs, id));
  const step = currentStep(open);
  const run = step.do === "script" ? beginAct(registry, tx, open) : open;
  if (!run) return { action: "wait", reason: "its Run has ended" };
  if (step.session === undefined) {
    tx.put(runs, {
      ...withStep(run, { session }),
      due: registry.clock() + milliseconds(stepOf(tx, run).timeout),
    });
    announce(registry, tx, run, "step-taken", `the agent took step ${run.step + 1} (${step.name})`);
  }
  return {
    action: "step",
    url: server + attemptPath(token, run.step, step.attempts),
    task: mustExist(rendered.task),
    system: rendered.system,
  };
}

/** A step is on disk as this agent's before the agent hears of it. */
export function pollAgent(registry: Registry, poll: Poll): Promise<Assignment> {
  const { mac, address } = poll;
  return registry.macQueue.take(mac, async () => {
    const network = registry.networkAt(address);
    // Where another server gives out the addresses, a Linux that didn't netboot is first seen here.
    if (network?.mode === "proxy" && !registry.db.find(machines, "mac", mac)?.presence) {
      const origin = registry.settings.addresses.includes(address) ? address : undefined;
      if (origin === undefined && neighbourAt(address) !== mac)
        return { action: "refuse", reason: `${address} isn't known to be this machine's address` };
      const request = { mac, network, origin, discover: true, attempt: attemptOf(registry.db, mac) };
      await recordDhcpRequest(registry, request).saved;
    }
    return registry.db.transact((tx) => assign(registry, tx, poll));
  });
}
