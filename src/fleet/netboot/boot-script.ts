import type { BootFacts } from "../../net/client.js";
import type { NetworkConfig } from "../../resources/config.js";
import { changed } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import type { BootDecision } from "../machine/next-boot.js";
import { isOutsider } from "../machine/context.js";
import { machines, type MachineRecord, type RenderedStep } from "../records/index.js";
import { eventSubjectOf, type Registry } from "../registry.js";
import { dispatch, type StepClient } from "../runs/dispatch.js";
import { isUnproven, unprovenReason } from "../runs/nics.js";
import { mustExist } from "../runs/run.js";
import { CLOSED, isRefusedByEnrollment, isUninstalledOutsider } from "./dhcp-request.js";
import { choose, menuOf } from "./menu.js";
import { isFromMachine, type Requester } from "./requester.js";

/** A boot loader asks what to boot. */
export interface ScriptRequest extends StepClient, Requester {
  /** A Pi 3 tells its serial number only in the names that it asks for. */
  readonly serial?: string;
  /** From a loader that can show a menu: `show` it, or the workflow that was chosen from it. */
  readonly menu?: { readonly show: true } | { readonly choice: string };
}

export interface Menu {
  readonly action: "menu";
  readonly machine: string;
  readonly workflows: readonly string[];
  /** Why the last choice wasn't started. */
  readonly refused?: string;
}

export type Instruction =
  | { readonly action: "refuse"; readonly reason: string }
  | Menu
  | ({
      readonly machine: string;
      readonly boot: BootFacts;
      readonly localBoot: NetworkConfig["localBoot"];
      /** A restart might bring the machine back to this loader, rather than to its disk. */
      readonly mayLoop?: boolean;
    } & BootDecision<{
      readonly token: string;
      readonly rendered: RenderedStep;
    }>);

/** Whoever sits at a machine that may not be ours isn't told of commands that would erase it. */
export const forConsole = (registry: Registry, machine: MachineRecord, reason: string): string =>
  isOutsider(registry, machine) && reason.includes("`bootsmith ") ? "there is nothing for this machine to run" : reason;

async function instruct(registry: Registry, tx: Transaction, request: ScriptRequest): Promise<Instruction> {
  const machine = tx.find(machines, "mac", request.mac);
  const network = machine && registry.networkOf(machine);
  if (isRefusedByEnrollment(registry, machine, request.mac)) return { action: "refuse", reason: CLOSED };
  if (!machine?.boot || !network)
    return { action: "refuse", reason: "no netboot request from this MAC has reached the daemon by DHCP" };
  const localBoot = machine.spec.localBoot ?? network.localBoot;
  if (isUnproven(machine, request.mac)) {
    const reason = forConsole(registry, machine, unprovenReason(machine, request.mac));
    return { machine: machine.spec.name, boot: machine.boot, action: "disk", reason, localBoot };
  }
  if (!isFromMachine(registry, tx, machine, request)) {
    const message = `its boot script was refused to ${request.address}, which isn't its address`;
    tx.afterCommit(() =>
      registry.events.emitThrottled({ ...eventSubjectOf(machine), type: "script-refused", level: "warn", message }),
    );
    return { action: "refuse", reason: `${request.address} isn't this machine's address` };
  }
  const address = network.mode === "proxy" ? request.address : undefined;
  const boot = request.serial === undefined ? machine.boot : { ...machine.boot, serial: request.serial };
  if (!machine.confirmed || address !== machine.address || boot !== machine.boot)
    tx.put(machines, changed(machine, { address, boot, confirmed: true }));

  const current = mustExist(tx.get(machines, machine.id));
  const { menu } = request;
  const workflows = menu ? menuOf(registry, tx, current) : [];
  if (menu && workflows.length > 0) {
    const isChosen = "choice" in menu && workflows.includes(menu.choice);
    const refused = isChosen ? choose(registry, tx, current, menu.choice) : undefined;
    if (!isChosen || refused) return { action: "menu", machine: machine.spec.name, workflows, refused };
  }
  registry.installCandidates.notice(current);

  const about = { machine: machine.spec.name, boot, localBoot };
  const result = await dispatch(registry, tx, machine.id, request);
  const { action, reason } = result;
  if (action === "run")
    return { ...about, action, reason, token: result.secrets.token, rendered: result.secrets.rendered };
  // With its Run still open, DHCP would give it a boot file again. An outsider may have its boot file from another
  // server.
  const open = tx.get(machines, machine.id)?.openRun !== undefined;
  const mayLoop = open || (localBoot === "auto" && isUninstalledOutsider(registry, machine));
  return { ...about, action, reason: forConsole(registry, machine, reason), mayLoop };
}

function putOnTimeline({ boots, events }: Registry, mac: string, instruction: Instruction): void {
  switch (instruction.action) {
    case "refuse": {
      const message = `was refused its boot script: ${instruction.reason}`;
      return events.emitThrottled({ type: "unanswered", mac, message, unlogged: true });
    }
    case "menu":
      return boots.instructed(mac, "waiting", "was shown its menu");
    case "wait":
      return boots.instructed(mac, "waiting", `was told to wait: ${instruction.reason}`);
    case "disk":
      return boots.instructed(mac, "disk", `was told to boot its disk: ${instruction.reason}`);
    case "run": {
      const { profile, task, files } = instruction.rendered;
      const awaits = task ? "agent" : Object.keys(files).length > 0 ? "config" : undefined;
      return boots.instructed(mac, "script", `was told to boot BootProfile "${profile}"`, awaits);
    }
  }
}

/** Tells a boot loader what to do. A step is on disk as started before it is handed out. */
export async function serveBootScript(registry: Registry, request: ScriptRequest): Promise<Instruction> {
  const { mac } = request;
  const instruction = await registry.macQueue.take(mac, () =>
    registry.db.transact((tx) => instruct(registry, tx, request)),
  );
  putOnTimeline(registry, mac, instruction);
  return instruction;
}
