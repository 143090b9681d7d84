import type { Inventory } from "../../inventory/inventory.js";
import type { Firmware } from "../../net/client.js";
import { writesDisk } from "../../resources/steps.js";
import type { Transaction } from "../../store/transaction.js";
import { printable } from "../../telemetry/events.js";
import { runs, SHORT_LOG_BYTES, type RenderedStep, type Target, type Task } from "../records/index.js";
import type { Registry } from "../registry.js";
import { beginAct } from "../runs/guard.js";
import { takeInventory, withLook } from "../runs/inventory.js";
import { masked } from "../rules/masks.js";
import { appendLog, bytesKept, shortenLogs } from "../runs/logs.js";
import { currentStep, machineOf, withStep } from "../runs/run.js";
import { strayDisk } from "../runs/same-disk.js";
import { announce, failStep, succeedStep, type Login } from "../runs/steps.js";
import { targetsOf, type WritingTask } from "./disks.js";
import { runWithToken, type RunAccess } from "./downloads.js";

/** The attempt that a report's URL names. */
export interface AttemptRef {
  readonly token: string;
  /** Counted from 0. */
  readonly step: number;
  readonly attempt: number;
}

/** `refused` is for a report that doesn't fit its attempt as that stands. Only `accepted` changes the Run. */
export interface ReportResult {
  readonly result: "accepted" | "duplicate" | "refused" | "unknown";
  readonly text: string;
}

export const ACCEPTED: ReportResult = { result: "accepted", text: "accepted" };
export const refused = (why: string): ReportResult => ({ result: "refused", text: `${why}; nothing changed` });
export const UNKNOWN: ReportResult = { result: "unknown", text: "this token is unknown, or has ended" };
const LATE = refused("that attempt isn't under way");

/**
 * Calls `act` only if the attempt is under way. `means` is how this report ends an attempt, so that a repeat is
 * recognised.
 */
export function duringAttempt(
  registry: Registry,
  { token, step: index, attempt }: AttemptRef,
  means: "success" | "failure" | undefined,
  act: (tx: Transaction, access: RunAccess) => ReportResult | Promise<ReportResult>,
): Promise<ReportResult> {
  return registry.db.transact((tx): ReportResult | Promise<ReportResult> => {
    const access = runWithToken(registry, token, tx);
    if (!access) return UNKNOWN;
    const step = access.run.steps[index];
    if (step?.attempts !== attempt || attempt === 0 || step.state === "Cancelled") return LATE;
    if (step.do !== "boot" && step.session === undefined) return refused("no agent has taken that step");
    if (step.state === "Running") return act(tx, access);
    const ended = step.state === "Succeeded" ? "success" : "failure";
    return ended === means ? { result: "duplicate", text: "duplicate" } : LATE;
  });
}

/** `login` is used only if the caller is the system that the step installed. */
export function reportDone(registry: Registry, to: AttemptRef, login: Login): Promise<ReportResult> {
  return duringAttempt(registry, to, "success", (tx, { run }) => {
    const step = currentStep(run);
    if (step.do === "inventory") return refused("an inventory step ends with its inventory");
    if (writesDisk(step) && !step.resolved) return refused("that step hasn't been given a disk");
    succeedStep(registry, tx, step.do === "boot" ? run : withStep(run, { exitCode: 0 }), undefined, login);
    return ACCEPTED;
  });
}

export function reportFailure(
  registry: Registry,
  to: AttemptRef,
  message: string,
  exitCode?: number,
): Promise<ReportResult> {
  return duringAttempt(registry, to, "failure", (tx, { run }) => {
    const detail = printable(masked(registry.catalog(tx), message.replaceAll(to.token, "TOKEN")));
    const what = exitCode === undefined ? "the machine reported a failure" : `it exited with ${exitCode}`;
    failStep(registry, tx, withStep(run, { exitCode }), "report", `${what}${detail && `: ${detail}`}`);
    return ACCEPTED;
  });
}

export async function reportLog(
  registry: Registry,
  to: AttemptRef,
  offset: number,
  chunk: Buffer,
): Promise<ReportResult> {
  const answer = await duringAttempt(registry, to, undefined, (tx, { run }) => {
    appendLog(tx, run, { chunk, offset, token: to.token, catalog: registry.catalog(tx) }, bytesKept(registry));
    return ACCEPTED;
  });
  if (offset + chunk.length > SHORT_LOG_BYTES) await shortenLogs(registry);
  return answer;
}

export function reportInventory(registry: Registry, to: AttemptRef, inventory: Inventory): Promise<ReportResult> {
  return duringAttempt(registry, to, "success", (tx, { run }) => {
    if (currentStep(run).do !== "inventory") return refused("that step doesn't take inventory");
    takeInventory(registry, tx, run, inventory);
    return ACCEPTED;
  });
}

const writes = (task: Task | undefined): task is WritingTask => task !== undefined && writesDisk(task);

/** Says why the step's image can't go on that disk. The fleet can't read the image, so its caller supplies this. */
export type ImageCheck = (rendered: RenderedStep, target: Target, firmware?: Firmware) => Promise<string | undefined>;

/**
 * Chooses the disks to write from the inventory just sent. The start of the write is durable before the answer leaves.
 */
export function chooseDisks(
  registry: Registry,
  to: AttemptRef,
  inventory: Inventory,
  checkImage: ImageCheck,
): Promise<ReportResult> {
  return duringAttempt(registry, to, undefined, async (tx, { run: open, secrets: { rendered } }) => {
    const { task } = rendered;
    if (!writes(task)) return refused("that step writes no disk");
    const chosen = targetsOf(inventory, task);
    const only = task.do === "install" && typeof chosen !== "string" ? chosen[0] : undefined;
    const stray = typeof chosen === "string" ? undefined : strayDisk(tx, open, chosen);
    const targets = (only && (await checkImage(rendered, only, machineOf(tx, open).boot?.firmware))) ?? stray ?? chosen;
    if (typeof targets === "string") {
      const why = `${targets}; nothing was written`;
      failStep(registry, tx, open, "report", why);
      return { result: "refused", text: why };
    }
    if (!currentStep(open).resolved) {
      const fresh = withLook(registry, tx, open, inventory);
      // A report that proves nothing doesn't overrule the look with which this step was just handed out.
      const run = beginAct(registry, tx, fresh.look?.result === "unproven" && !open.acted ? open : fresh);
      if (!run) return { result: "refused", text: `${tx.get(runs, open.id)?.message ?? ""}; this step ends here` };
      tx.put(
        runs,
        withStep(run, { resolved: true, diskSize: only?.size, disks: targets.map(({ identity }) => identity) }),
      );
      const listed = targets.map(({ description }) => description).join(", ") || "no disk";
      announce(registry, tx, run, "disk", `${task.do === "wipe" ? "wipes" : "writes an image to"} ${listed}`);
    }
    return {
      result: "accepted",
      text: [...targets.map(({ size, path }) => `${size ?? "-"} ${path}`), "end"].join("\n"),
    };
  });
}
