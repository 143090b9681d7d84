import { platformOf } from "../../net/client.js";
import type { Transaction } from "../../store/transaction.js";
import { waitOrDisk, type BootDecision, type NoStep } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import {
  bootMacOf,
  machines,
  runs,
  runSecrets,
  type RenderedStep,
  type RunRecord,
  type RunSecrets,
} from "../records/index.js";
import { eventSubjectOf, type Registry } from "../registry.js";
import { FatalRenderError, NotReady, RenderError } from "../render/renderer.js";
import { firstWriteOf } from "../render/writes.js";
import { advanceRun } from "./advance.js";
import { guardRun, withoutLook, type GuardDecision } from "./guard.js";
import { prepare, stepsOf } from "./plan.js";
import { currentStep, mustExist, machineOf, openRunOf, previousRun } from "./run.js";
import { strayDisk } from "./same-disk.js";
import { startStep, stopRun } from "./steps.js";
import { awaitedRelease } from "./systems.js";

/** A boot loader or an agent that asks for the machine's next step. */
export interface StepClient {
  /** The daemon as the machine reaches it, such as http://10.0.0.1:8080. */
  readonly server: string;
  /** Why it can't have the step yet, such as a missing file. */
  obstacle(rendered: RenderedStep): Promise<string | undefined>;
  /** What to tell it instead, if the Run's current step isn't for it. It is asked again once the step is `ready`. */
  declines?(run: RunRecord, ready: boolean): NoStep | undefined;
}

export type Dispatched = BootDecision<{ secrets: RunSecrets }>;

const PAUSE_MS = 60_000;
/** Each turn ends or changes a Run, so this is far more than any site needs. */
const MAX_TURNS = 1000;

/** A failure stops no `always` workflow, but a machine that can't pass mustn't spin. */
export const isPausing = (registry: Registry, { ended = 0 }: RunRecord): boolean => registry.clock() - ended < PAUSE_MS;

/** Puts on the Run why it can't go on, where people look for that. */
function notReady(
  registry: Registry,
  tx: Transaction,
  { id }: RunRecord,
  decision: NoStep,
  preparing?: string,
): NoStep {
  const run = mustExist(tx.get(runs, id));
  if (run.ended === undefined && run.message !== decision.reason)
    tx.put(runs, { ...run, message: decision.reason, preparing });
  const event = { type: "not-ready", level: "warn", message: `can't go on yet: ${decision.reason}` } as const;
  const subject = eventSubjectOf(machineOf(tx, run));
  tx.afterCommit(() => registry.events.emitThrottled({ ...subject, ...event }));
  return decision;
}

/** A machine waits for what its step lacks. For its look, it waits only while the discovery OS is being built. */
function blocked(registry: Registry, tx: Transaction, run: RunRecord, obstacle: string): NoStep {
  const machine = machineOf(tx, run);
  const workflow = mustExist(stepsOf(registry, tx, run));
  const looks = run.looks && workflow.steps[run.step]?.do === "inventory";
  const building = registry.discoveryBuilds.status(platformOf(machine.boot))?.state === "Building";
  const decision: NoStep =
    looks && !building
      ? { action: "disk", reason: withoutLook(registry, tx, run, workflow, obstacle) }
      : waitOrDisk(machine, new MachineContext(registry, tx, machine), obstacle);
  return notReady(registry, tx, run, decision);
}

/** The Run's current step, rendered, or why it can't be. */
function render(registry: Registry, tx: Transaction, run: RunRecord, server: string): RunSecrets | RenderError {
  const machine = machineOf(tx, run);
  // U-Boot asks for its config whatever DHCP told it.
  if (machine.boot?.firmware && !machine.boot.arch)
    return new RenderError("its architecture is unknown, so no kernel is sure to run on it");
  const { state, attempts } = currentStep(run);
  const earlier = state === "Running" ? mustExist(tx.get(runSecrets, run.id)) : undefined;
  // The same attempt by way of another daemon, another address or another NIC needs URLs and arguments to suit.
  if (earlier?.server === server && (earlier.mac ?? bootMacOf(machine)) === bootMacOf(machine)) return earlier;
  try {
    const secrets = prepare(registry, tx, machine, { run, attempt: attempts + Number(!earlier), server });
    return { ...secrets, mac: bootMacOf(machine) };
  } catch (error) {
    if (error instanceof RenderError) return error;
    throw error;
  }
}

/** What no waiting would cure. The `install` command's config is the Run's own, so nobody can correct that. */
function whyFatal(tx: Transaction, run: RunRecord, rendering: RunSecrets | RenderError): string | undefined {
  if (rendering instanceof RenderError)
    return rendering instanceof FatalRenderError || (run.install && !(rendering instanceof NotReady))
      ? rendering.message
      : undefined;
  const { target } = rendering.rendered;
  const stray = target && strayDisk(tx, run, [target]);
  return stray && `${stray}; nothing was written`;
}

/** Starts the Run's current step. Undefined if the machine's next boot must be decided again. */
async function takeStep(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  client: StepClient,
): Promise<NoStep | RunSecrets | undefined> {
  const workflow = mustExist(stepsOf(registry, tx, run));
  const follow = (decision: GuardDecision): ReturnType<typeof takeStep> | NoStep | undefined => {
    if ("reason" in decision) return notReady(registry, tx, run, decision);
    return decision.action === "look" ? takeStep(registry, tx, { ...run, looks: true }, client) : undefined;
  };

  // Before anything is rendered, since the look's inventory may be what a template needs.
  const plain = guardRun(registry, tx, run, workflow, firstWriteOf(workflow));
  if (plain.action !== "go") return follow(plain);
  const judged = workflow.steps[run.step]?.do === "assert";
  const last = judged && workflow.repeat === "always" ? previousRun(tx, run) : undefined;
  if (last && currentStep(last).do === "assert" && isPausing(registry, last))
    return { action: "wait", reason: last.message ?? "its workflow has ended" };
  const declined = judged ? undefined : client.declines?.(run, false);
  if (declined) return declined;

  const machine = machineOf(tx, run);
  const awaited = awaitedRelease(registry, tx, machine, run, workflow);
  if (awaited) {
    const decision = waitOrDisk(machine, new MachineContext(registry, tx, machine), awaited.reason);
    return notReady(registry, tx, run, decision, awaited.preparing);
  }
  const secrets = render(registry, tx, run, client.server);
  const fatal = run.state === "Running" ? whyFatal(tx, run, secrets) : undefined;
  if (fatal) {
    stopRun(registry, tx, run, fatal);
    return undefined;
  }
  if (secrets instanceof RenderError) return blocked(registry, tx, run, secrets.message);
  // Only now is it known whether a config partitions.
  const byConfig = guardRun(registry, tx, run, workflow, secrets.plan.firstWrite);
  if (byConfig.action !== "go") return follow(byConfig);
  const obstacle = judged ? undefined : await client.obstacle(secrets.rendered);
  if (obstacle !== undefined) return blocked(registry, tx, run, obstacle);
  const passedOn = judged ? undefined : client.declines?.(run, true);
  if (passedOn) return passedOn;
  if (currentStep(run).state === "Running") return tx.put(runSecrets, secrets);
  startStep(registry, tx, run, secrets);
  if (!judged) return secrets;
  const { ended, message = "its workflow has ended" } = mustExist(tx.get(runs, run.id));
  return ended !== undefined && workflow.repeat === "always" && !machineOf(tx, run).lifecycle.failure
    ? { action: "wait", reason: message }
    : undefined;
}

/** Brings the machine to the next step that it may take, judging the `assert` steps on the way, and starts that. */
export async function dispatch(
  registry: Registry,
  tx: Transaction,
  id: string,
  client: StepClient,
): Promise<Dispatched> {
  for (let turn = 0; turn < MAX_TURNS; turn++) {
    const decision = advanceRun(registry, tx, id, false);
    const taken = decision.action === "run" ? await takeStep(registry, tx, decision.run, client) : decision;
    if (!taken) continue;
    if (!("action" in taken)) return { action: "run", reason: decision.reason, secrets: taken };
    const open = taken.action === "wait" ? openRunOf(tx, mustExist(tx.get(machines, id))) : undefined;
    // The machine has come for its step. That it must wait isn't its silence.
    if (open?.due !== undefined && currentStep(open).state === "Pending") tx.put(runs, { ...open, due: undefined });
    return taken;
  }
  throw new Error("the machine's next step can't be settled");
}
