import type { Transaction } from "../../store/transaction.js";
import { runSecrets, machines, runs, type RunSecrets, type RenderedStep, type RunRecord } from "../records/index.js";
import { subjectOf, type Registry } from "../registry.js";
import { RenderError } from "../render/renderer.js";
import type { Verdict } from "../machine/next-boot.js";
import { steer } from "./advance.js";
import { prepare, upcomingStep } from "./plan.js";
import { currentStep, linked, openRunOf, previousRun, workflowOf } from "./run.js";
import { startStep } from "./steps.js";

/** A boot loader or an agent that asks for the machine's next step. */
export interface StepClient {
  /** The daemon as the machine reaches it, such as http://10.0.0.1:8080. */
  readonly server: string;
  /** Why it can't have the handout yet, such as a missing file. */
  obstacle(handout: RenderedStep): Promise<string | undefined>;
  /** What to tell it instead, if the Run's current step isn't for it. */
  declines?(run: RunRecord): NoStep | undefined;
}

type NoStep = Verdict & { action: "wait" | "disk" };
export type Dispatch = NoStep | { readonly action: "run"; readonly grant: RunSecrets };

const PAUSE_MS = 60_000;

/** A failure stops no `always` workflow, but a machine that can't pass mustn't spin. */
export const isPausing = (registry: Registry, { ended = 0 }: RunRecord): boolean => registry.clock() - ended < PAUSE_MS;

/** The grant for the Run's current step, which is started by it, or why there can't be one yet. */
async function grantStep(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  client: StepClient,
): Promise<RunSecrets | string> {
  const machine = linked(tx.get(machines, run.machine));
  const step = currentStep(run);
  // U-Boot asks for its config whatever DHCP told it.
  if (machine.boot?.firmware && !machine.boot.arch)
    return "its architecture is unknown, so no kernel is sure to run on it";
  try {
    const again = step.state === "Running";
    const attempt = { run, attempt: step.attempts + Number(!again), server: client.server };
    const held = again ? linked(tx.get(runSecrets, run.id)) : undefined;
    // The same attempt by way of another daemon, or another address, needs URLs that lead there.
    const grant = held?.server === client.server ? held : prepare(registry, tx, machine, attempt);
    if (again) tx.put(runSecrets, grant);
    const obstacle =
      grant.plan.workflow.steps[run.step]?.do === "assert" ? undefined : await client.obstacle(grant.handout);
    if (obstacle === undefined && !again) startStep(registry, tx, run, grant);
    return obstacle ?? grant;
  } catch (error) {
    if (error instanceof RenderError) return error.message;
    throw error;
  }
}

async function nextStep(registry: Registry, tx: Transaction, id: string, client: StepClient): Promise<Dispatch> {
  for (;;) {
    const course = steer(registry, tx, id, false);
    if (course.action !== "run") return course;
    const { run } = course;
    const judged = upcomingStep(registry, tx, run)?.do === "assert";
    const last =
      judged && registry.catalog(tx).workflows.get(run.workflow)?.repeat === "always" && previousRun(tx, run);
    if (last && currentStep(last).do === "assert" && isPausing(registry, last))
      return { action: "wait", reason: last.message ?? "its workflow has ended" };
    const declined = judged ? undefined : client.declines?.(run);
    if (declined) return declined;
    const grant = await grantStep(registry, tx, run, client);
    if (typeof grant === "string") {
      if (run.message !== grant) tx.put(runs, { ...run, message: grant });
      const happening = { type: "not-ready", level: "warn", message: `can't go on yet: ${grant}` } as const;
      const subject = subjectOf(linked(tx.get(machines, id)));
      tx.afterCommit(() => registry.events.emitSparingly({ ...subject, ...happening }));
      return { action: "wait", reason: grant };
    }
    if (!judged) return { action: "run", grant };
    const { ended, message = "its workflow has ended" } = linked(tx.get(runs, run.id));
    if (ended !== undefined && workflowOf(tx, run).repeat === "always") return { action: "wait", reason: message };
  }
}

/** Brings the machine to the next step that it can take, judging the `assert` steps on the way, and starts that. */
export async function dispatch(registry: Registry, tx: Transaction, id: string, client: StepClient): Promise<Dispatch> {
  const result = await nextStep(registry, tx, id, client);
  const open = result.action === "wait" ? openRunOf(tx, linked(tx.get(machines, id))) : undefined;
  // The machine has come for its step. That it must wait isn't its silence.
  if (open?.due !== undefined && currentStep(open).state === "Pending") tx.put(runs, { ...open, due: undefined });
  return result;
}
