import { dashed, isUnicast, parseMac } from "../../net/mac.js";
import type { Assumptions, Explanation } from "../../resources/explanation.js";
import { onlyLooks } from "../../resources/steps.js";
import { newId } from "../../store/database.js";
import type { Transaction } from "../../store/transaction.js";
import { overwritesOf } from "./planned-install.js";
import { availabilityOf } from "../claims/availability.js";
import type { Leases } from "../leases/leases.js";
import { MachineContext } from "../machine/context.js";
import { after, newMachine } from "../machine/transition.js";
import { bootMacOf, machines, macsOf, retiredMacs, type MachineRecord, type RunRecord } from "../records/index.js";
import { findMachine, requireMachine, type Registry } from "../registry.js";
import { RenderError } from "../render/renderer.js";
import { checksOf, describeHardware, hardwareOf } from "../rules/hardware.js";
import type { StepClient } from "../runs/dispatch.js";
import { prepare } from "../runs/plan.js";
import { withRetired } from "../runs/retired.js";
import { currentStep, mustExist, machineOf, openRunOf } from "../runs/run.js";
import { forecast, type BootFiles, type Forecast } from "./forecast.js";
import { powerProblem, powerView } from "./power.js";

/** The stored record, or the one that a MAC would be given. */
function recordFor(tx: Transaction, name: string): MachineRecord {
  const mac = parseMac(name);
  if (mac === undefined || !isUnicast(mac) || findMachine(tx, name)) return requireMachine(tx, name);
  const machine = newMachine(newId(), { kind: "Machine", name: dashed(mac), macs: [mac] });
  const retired = tx.get(retiredMacs, mac);
  return retired ? withRetired(machine, retired) : machine;
}

function rulesFor({ catalog, matched }: MachineContext): Explanation["rules"] {
  return catalog.rules.map((rule) => {
    const { name, workflow, enabled } = rule;
    const mismatches = matched.rules.includes(rule) ? [] : rule.matcher.mismatches(matched.facts);
    return { name, workflow, enabled, matches: mismatches.length === 0, mismatches };
  });
}

function riskyActions({ lifecycle }: MachineRecord, { quarantined, twin }: MachineContext): Explanation["risky"] {
  const { failure, disk, consent } = lifecycle;
  // Either action lifts a quarantine.
  const risky: Explanation["risky"] = quarantined || twin ? ["approve"] : [];
  if (failure && (quarantined || disk === "probablyInstalled" || consent || failure.rerun?.forced)) risky.push("retry");
  return risky;
}

/** The workflow that would write without a look, if nothing stopped the machine. `tx` must be one that is thrown away. */
function overwriterIfResumed(registry: Registry, tx: Transaction, stored: MachineRecord): string | undefined {
  const { failure } = stored.lifecycle;
  const { workflows } = registry.catalog(tx);
  if (failure?.rerun && workflows.get(failure.rerun.workflow)?.overwrite) return failure.rerun.workflow;
  const approved = after(stored, { type: "approved", approval: "approved" });
  const cleared = failure ? after(approved, { type: "retried" }) : approved;
  const resumed = tx.put(machines, { ...cleared, spec: { ...stored.spec, hold: undefined } });
  return overwritesOf(registry, tx, resumed)[0]?.workflow;
}

/** What would stop the step that follows the look, unless the look's inventory may cure it. */
async function problemAfterLook(
  registry: Registry,
  tx: Transaction,
  run: RunRecord,
  client: StepClient,
): Promise<string | undefined> {
  const step = run.steps.findIndex((next) => !onlyLooks(next));
  if (!run.looks || run.state !== "Running" || step <= run.step) return undefined;
  const attempt = { run: { ...run, step }, attempt: 1, server: client.server };
  try {
    return await client.obstacle(prepare(registry, tx, machineOf(tx, run), attempt).rendered);
  } catch (error) {
    if (!(error instanceof RenderError)) throw error;
    return /inventory/.test(error.message) ? undefined : error.message;
  }
}

async function planOf(
  registry: Registry,
  tx: Transaction,
  { machine, nextBoot, served }: Forecast,
  files: BootFiles,
  leases: Leases,
): Promise<{ plan?: Explanation["plan"]; problems: (string | undefined)[] }> {
  if (!served) return { problems: [nextBoot.reason] };
  const { network, order, client } = served;
  const { file, problem } = await files.loader(machine, order);
  const problems = [
    network.mode === "authoritative" ? leases.whyNone(network, bootMacOf(machine)) : undefined,
    problem,
  ];
  if (order.action !== "run") return { problems };
  const run = openRunOf(tx, mustExist(tx.get(machines, machine.id)));
  const plan = run && { workflow: run.workflow, steps: run.steps.map(({ name }) => name), loader: file };
  const obstacle =
    run && nextBoot.action === "run" ? await problemAfterLook(registry, tx, run, client) : nextBoot.reason;
  return { plan, problems: [...problems, obstacle] };
}

/** What a machine, or a MAC that has never been seen, would do if it netbooted now, and why. Nothing is changed. */
export function explain(
  registry: Registry,
  name: string,
  given: Assumptions,
  files: BootFiles,
  leases: Leases,
): Promise<Explanation> {
  return registry.db.preview(async (tx) => {
    const stored = recordFor(tx, name);
    const known = tx.get(machines, stored.id) !== undefined;
    const context = new MachineContext(registry, tx, stored);
    const hardware = hardwareOf(stored, context.matched, context.catalog);
    const { reasons } = availabilityOf(registry, tx, stored);
    const open = context.openRun;
    const running = open?.state === "Running" ? { workflow: open.workflow, step: currentStep(open).name } : undefined;
    const risky = riskyActions(stored, context);
    const overwrittenBy = registry.db.preview((other) => overwriterIfResumed(registry, other, stored));
    const [power, powerFault] = [powerView(registry, stored, context), powerProblem(registry, stored, context)];

    const boot = await forecast(registry, tx, stored, files, given);
    const { plan, problems: obstacles } = await planOf(registry, tx, boot, files, leases);
    registry.boots.findStalls();
    const progress = registry.boots.progressOf(macsOf(stored));
    const problems = [
      ...registry.health.faults.map(({ message }) => message),
      powerFault,
      progress?.stall && `it ${progress.stall}`,
      hardware?.state === "Failed" ? `it ${describeHardware(hardware)}` : undefined,
      ...obstacles,
    ].filter((problem) => problem !== undefined);
    const { assumed, nextBoot } = boot;
    const rules = rulesFor(new MachineContext(registry, tx, boot.machine));
    return {
      ...{ machine: stored.spec.name, known, assumed, running, risky, nextBoot, plan, problems, progress, hardware },
      ...{
        overwrittenBy,
        power,
        rules,
        checks: checksOf(context.matched, context.catalog),
        available: reasons.length === 0,
        reasons,
        events: registry.events.timelines.of(registry.db, macsOf(stored)),
      },
    };
  });
}
