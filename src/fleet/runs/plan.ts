import { randomBytes } from "node:crypto";
import type { Workflow } from "../../resources/kinds.js";
import { disklessOf, onlyLooks, type Step } from "../../resources/steps.js";
import type { Reader } from "../../store/table.js";
import { boundMachineOf, claimedSubject, frozenOf, whyUnready } from "../claims/config.js";
import { INVENTORY, withChecks, workflowFor } from "../machine/work.js";
import { machines, runSecrets } from "../records/index.js";
import type { Frozen, MachineRecord, Plan, RenderedStep, RunRecord, RunSecrets } from "../records/index.js";
import type { Registry } from "../registry.js";
import { subjectFor, withStandIns, type TemplateSubject } from "../render/data.js";
import { Renderer, withMaskedErrors } from "../render/renderer.js";
import { renderAhead, renderStep, workflowInputsOf } from "../render/step.js";
import { STAND_IN_TOKEN } from "../render/urls.js";
import { firstWriteOf } from "../render/writes.js";
import type { Catalog } from "../rules/catalog.js";
import { discoveryProfile } from "../rules/discovery.js";
import { matchRules, varsOf } from "../rules/matches.js";
import { bootFilesFolder } from "../rules/roots.js";
import { mustExist, openRunOf } from "./run.js";
import { plannedSystems } from "./systems.js";

export interface Attempt {
  readonly run: RunRecord;
  readonly attempt: number;
  /** The daemon as the machine reaches it. */
  readonly server: string;
  /** A stand-in token, for a preview. Masking the real one afterwards would miss it where a template had encoded it. */
  readonly token?: string;
}

/** The Run's workflow with its checks: as it started, or for one that hasn't, as it would now. */
export function stepsOf(registry: Registry, reader: Reader, run: RunRecord): Workflow | undefined {
  const started = reader.get(runSecrets, run.id)?.plan.workflow;
  if (started) return started;
  const catalog = registry.catalog(reader);
  const workflow = workflowFor(catalog, run);
  return workflow && withChecks(catalog, mustExist(reader.get(machines, run.machine)), workflow, run);
}

export const upcomingStep = (registry: Registry, reader: Reader, run: RunRecord): Step | undefined =>
  stepsOf(registry, reader, run)?.steps[run.step];

/** Today's definition of each name, or for one that has been deleted, the one that the Run has. */
function latest<T extends { name: string }>(
  names: readonly string[],
  today: ReadonlyMap<string, T>,
  kept: readonly T[] = [],
): T[] {
  return Array.from(new Set(names), (name) => mustExist(today.get(name) ?? kept.find((old) => old.name === name)));
}

function planFor(catalog: Catalog, workflow: Workflow, vars: Plan["vars"], earlier: Plan | undefined): Plan {
  const booted = workflow.steps.flatMap((step) => (step.do === "boot" ? (step.bootProfile ?? []) : []));
  const asserted = workflow.steps.flatMap((step) => (step.do === "assert" ? (step.hardwareProfile ?? []) : []));
  return {
    workflow,
    settled: false,
    profiles: latest(booted, catalog.profiles, earlier?.profiles),
    hardwareProfiles: latest(asserted, catalog.hardwareProfiles, earlier?.hardwareProfiles),
    templates: [],
    vars,
  };
}

/**
 * Only a claim's Runs, and Runs that somebody asks for, see the claim's values. A claim's Run acts only on a frozen
 * config.
 */
function templateSubjectOf(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  { cause, rule }: RunRecord,
  step: Step,
): { subject: TemplateSubject; frozen?: Frozen } {
  const bound = cause === "claim" || cause === "asked" ? boundMachineOf(registry, reader, machine) : undefined;
  const frozen = bound && cause === "claim" ? frozenOf(bound) : undefined;
  if (bound && cause === "claim" && !frozen && !onlyLooks(step)) throw whyUnready(bound);
  if (bound) return { subject: claimedSubject(bound, frozen), frozen };
  const matched = matchRules(reader, machine, registry.catalog(reader));
  const vars = {
    ...varsOf(machine, matched, rule),
    ...(cause === "release" && machine.lifecycle.release?.onRelease?.vars),
  };
  return { subject: { ...subjectFor(registry, reader, machine, matched), vars } };
}

/**
 * Renders the Run's current step, and throws a RenderError if it can't. The first step that does more than look takes
 * today's definitions and has the later ones rendered too, so that a fault in the last is found before the disk is touched.
 */
export const prepare = (registry: Registry, reader: Reader, machine: MachineRecord, attempt: Attempt): RunSecrets =>
  withMaskedErrors(registry.catalog(reader), () => renderAttempt(registry, reader, machine, attempt));

function renderAttempt(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  { run, attempt, server, token: standIn }: Attempt,
): RunSecrets {
  const catalog = registry.catalog(reader);
  const held = reader.get(runSecrets, run.id);
  const workflow = mustExist(stepsOf(registry, reader, run));
  const current = mustExist(workflow.steps[run.step]);
  const { subject, frozen } = templateSubjectOf(registry, reader, machine, run, current);
  const plan = held?.plan.settled
    ? held.plan
    : {
        ...planFor(catalog, workflow, subject.vars, held?.plan),
        systems: plannedSystems(registry, reader, machine, run, workflow),
      };
  const token = standIn ?? held?.token ?? randomBytes(16).toString("hex");

  const renderer = new Renderer(
    catalog.templates,
    [frozen?.templates ?? [], plan.templates, run.install?.config ?? []].flat(),
  );
  const inputs = { ...plan, discovery: discoveryProfile(catalog, machine.boot), ignition: frozen?.ignition };
  const secrets = run.install?.withoutSecrets ? {} : (standIn ? withStandIns(subject) : subject).secrets;
  const context = { ...subject, secrets, vars: plan.vars, server, token, attempt, step: run.step };
  const rendered = renderStep(inputs, context, renderer);
  if (onlyLooks(current)) return { id: run.id, token, server, plan, rendered };
  if (plan.settled) {
    // A step that follows an inventory couldn't be rendered when the plan was settled.
    const firstWrite = rendered.writes ? Math.min(plan.firstWrite ?? Infinity, run.step) : plan.firstWrite;
    return { id: run.id, token, server, plan: { ...plan, firstWrite }, rendered };
  }
  const firstWrite = firstWriteOf(
    workflow,
    [rendered, ...renderAhead(inputs, context, renderer, run.step + 1)],
    run.step,
  );
  const settled = { ...plan, settled: true, firstWrite, templates: [...renderer.used] };
  return { id: run.id, token, server, plan: settled, rendered };
}

/** Whether a profile, a Template or a var has changed since the Run took them. */
export function isPlanStale(registry: Registry, reader: Reader, machine: MachineRecord, run: RunRecord): boolean {
  const { settled, profiles, templates, vars } = mustExist(reader.get(runSecrets, run.id)).plan;
  if (!settled) return false;
  const catalog = registry.catalog(reader);
  const bound = run.cause === "claim" ? boundMachineOf(registry, reader, machine) : undefined;
  const subject = bound
    ? claimedSubject(bound)
    : templateSubjectOf(registry, reader, machine, run, mustExist(upcomingStep(registry, reader, run))).subject;
  const today = [
    profiles.map(({ name }) => catalog.profiles.get(name)),
    templates.map(({ name }) =>
      name === run.install?.config?.name ? run.install.config : catalog.templates.get(name),
    ),
  ];
  return JSON.stringify([profiles, templates, vars]) !== JSON.stringify([...today, subject.vars]);
}

/** The folder of Raspberry Pi start files that the machine's open Run boots next. */
export function upcomingPiFolder(registry: Registry, machine: MachineRecord): string | undefined {
  const { db } = registry;
  const run = openRunOf(db, machine);
  const workflow = run && stepsOf(registry, db, run);
  const step = run && workflow?.steps.find((next, index) => index >= run.step && next.do !== "assert");
  if (!run || !workflow || !step) return undefined;
  const catalog = registry.catalog(db);
  if (step.do !== "boot") return discoveryProfile(catalog, machine.boot).rpi?.firmware;
  const plan = db.get(runSecrets, run.id)?.plan;
  if (disklessOf(step)) {
    const systems = plan?.settled ? plan.systems : plannedSystems(registry, db, machine, run, workflow);
    const image = systems?.find(({ os }) => os.name === step.os)?.release?.image?.id;
    return image && bootFilesFolder(image, "rpi");
  }
  const profiles = plan?.settled ? plan.profiles : [...catalog.profiles.values()];
  return profiles.find(({ name }) => name === step.bootProfile)?.rpi?.firmware;
}

/** The discovery OS with no step to take, for a machine that has no other place to wait. It may throw a RenderError. */
export function renderWaiting(registry: Registry, machine: MachineRecord, server: string): RenderedStep {
  const { db } = registry;
  const catalog = registry.catalog(db);
  const matched = matchRules(db, machine, catalog);
  const subject = { ...subjectFor(registry, db, machine, matched), vars: varsOf(machine, matched, undefined) };
  const context = { ...withStandIns(subject), server, token: STAND_IN_TOKEN, step: 0, attempt: 1 };
  return renderStep(workflowInputsOf(catalog, machine, INVENTORY), context, new Renderer(catalog.templates));
}
