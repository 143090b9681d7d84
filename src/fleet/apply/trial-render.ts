// Renders what known machines would be served, so that a fault shows when its file is applied and not when one boots.
import type { Problem } from "../../documents/problems.js";
import { abridge } from "../../match/devices.js";
import { compileMatch } from "../../match/matcher.js";
import type { Interruptible } from "../../net/slices.js";
import type { Claim } from "../../resources/claim.js";
import { isDefinition, titleOf, type Workflow } from "../../resources/kinds.js";
import { isIgnition } from "../../resources/template.js";
import type { Given } from "../../resources/validate.js";
import type { Reader } from "../../store/table.js";
import { renderText, UNKNOWN } from "../../template/index.js";
import { isProvisioned, type MachineRecord, type RenderedFile } from "../records/index.js";
import type { AttemptContext } from "../render/data.js";
import { NotReady, Renderer, RenderError } from "../render/renderer.js";
import { renderStep, workflowInputsOf } from "../render/step.js";
import { STAND_IN_TOKEN } from "../render/urls.js";
import type { Catalog, CompiledRule } from "../rules/catalog.js";
import { inventoryOf, matchRules, varsOf } from "../rules/matches.js";
import { possibleMatchesOf } from "../rules/possible-matches.js";

const NAMED = 3;

/** Skips whatever depends on a value that isn't known yet, and so fails only where the real render surely would. */
class TrialRenderer extends Renderer {
  #met = false;
  protected override readonly unknown = { met: () => (this.#met = true) };

  #needsUnknown(place: string, source: string, data: unknown): boolean {
    this.#met = false;
    this.render(renderText, place, source, data);
    return this.#met;
  }

  override file(name: string, data: unknown): RenderedFile {
    const template = this.require(name);
    if (template.literal || !this.#needsUnknown(name, template.body, data)) return super.file(name, data);
    return { body: "{}", spec: isIgnition(template) ? "" : undefined };
  }

  override text(place: string, source: string, data: unknown): string {
    if (this.#needsUnknown(place, source, data)) throw new NotReady();
    return super.text(place, source, data);
  }
}

const unknowns = (keys: readonly string[]): Record<string, unknown> =>
  Object.fromEntries(keys.map((key) => [key, UNKNOWN]));

interface Trial {
  readonly workflow: Workflow;
  /** The claim that gives it, or the rules that would give it alike. */
  readonly by: readonly string[];
  /** The machine is sure to be given it. */
  readonly sure: boolean;
  readonly ignition?: string;
  readonly context: AttemptContext;
}

/**
 * The workflows that the machine may be given. `claim` holds it or names it as a candidate, and `others` choose by a
 * match.
 */
function trialsOf(
  reader: Reader,
  catalog: Catalog,
  machine: MachineRecord,
  claim: Claim | undefined,
  others: readonly Claim[],
): Trial[] {
  const matched = matchRules(reader, machine, catalog);
  const { mayMatch, candidates } = possibleMatchesOf(catalog, machine, matched.facts);
  // A rule that hangs on a first netboot, or on inventory, may yet give a var or a label.
  const undecided = candidates.filter(
    (rule) => (rule.vars ?? rule.labels) && !matched.rules.includes(rule) && mayMatch(rule.matcher),
  );
  const mayCome = (field: "vars" | "labels"): Record<string, unknown> =>
    unknowns(undecided.flatMap((rule) => Object.keys(rule[field] ?? {})));
  const { spec, boot } = machine;
  const frozen = {
    ...unknowns(["arch", "firmware", "uuid", "model", "board", "serial"]),
    ...boot,
    ip: spec.ip ?? UNKNOWN,
    inventory: UNKNOWN,
    labels: { ...mayCome("labels"), ...matched.labels },
  };
  const trial = (name: string | undefined, by: string[], sure: boolean, vars: object, more: object = {}): Trial[] => {
    const workflow = catalog.workflows.get(name ?? "");
    const context: AttemptContext = {
      ...{ machine, frozen, inventory: inventoryOf(reader, machine), address: spec.ip, outsider: false, labels: {} },
      ...{
        vars: { ...mayCome("vars"), ...vars },
        secrets: unknowns([...catalog.secrets.keys()]),
        claims: { all: UNKNOWN },
        ...more,
      },
      ...{ server: "http://192.0.2.1", token: STAND_IN_TOKEN, step: 0, attempt: 1 },
    };
    return workflow ? [{ workflow, by, sure, context }] : [];
  };
  const claimTrial = (one: Claim): Trial[] => {
    const vars = { ...varsOf(machine, matched, undefined), ...one.vars };
    const providers = unknowns(one.providers?.map(({ name }) => name) ?? []);
    const trials = trial(one.workflow, [titleOf(one)], one === claim, vars, { claim: UNKNOWN, providers });
    return trials.map((each) => ({ ...each, ignition: one.ignition }));
  };
  if (claim) return claimTrial(claim);
  // Until it has netbooted, any rule ahead of the first that it surely matches may be its own.
  const possible = candidates.filter((rule) => rule.workflow !== undefined && mayMatch(rule.matcher));
  const first = possible.findIndex((rule) => matched.rules.includes(rule));
  const rules = first < 0 ? [...possible, undefined] : possible.slice(0, first + 1);
  const claimed = others.filter(({ match }) => match && mayMatch(compileMatch(match))).flatMap(claimTrial);
  const sure = rules.length === 1 && claimed.length === 0;
  // The vars of a rule that only may match are unknown, so all such rules of one workflow render the same.
  const alike = new Map<unknown, { rule: CompiledRule | undefined; by: string[] }>();
  for (const rule of rules) {
    const key = rule && matched.rules.includes(rule) ? rule : (rule?.workflow ?? "default");
    const group = alike.get(key) ?? { rule, by: [] };
    if (rule) group.by.push(titleOf(rule));
    alike.set(key, group);
  }
  const ruled = [...alike.values()].flatMap(({ rule, by }) =>
    trial(rule?.workflow ?? "default", by, sure, varsOf(machine, matched, rule?.name)),
  );
  return [...claimed, ...ruled];
}

/** The faults, each with the titles of the resources that have a part in it, the likeliest to hold it first. */
function* faultsOf(
  catalog: Catalog,
  { workflow, by, ignition, context }: Trial,
): Generator<[message: string, parts: string[]]> {
  const inputs = workflowInputsOf(catalog, context.machine, workflow, ignition);
  for (const [step, definition] of workflow.steps.entries()) {
    const renderer = new TrialRenderer(catalog.templates);
    try {
      renderStep(inputs, { ...context, step }, renderer);
    } catch (error) {
      if (!(error instanceof RenderError)) throw error;
      if (error instanceof NotReady) continue;
      const profile =
        definition.do === "boot" ? [titleOf({ kind: "BootProfile", name: definition.bootProfile ?? "" })] : [];
      const templates = [...renderer.used].reverse().map(titleOf);
      yield [error.message, [...templates, ...profile, titleOf(workflow), ...by, titleOf(context.machine.spec)]];
    }
  }
}

/** The first fault that this workflow of the catalog is sure to have on the machine. */
export function faultOn(
  reader: Reader,
  catalog: Catalog,
  machine: MachineRecord,
  workflow: string,
): string | undefined {
  const trials = trialsOf(reader, catalog, machine, { kind: "Claim", name: "", count: 1, workflow }, []);
  return trials.flatMap((trial) => [...faultsOf(catalog, trial)])[0]?.[0];
}

/** Gathers the render faults that the given resources have a part in, one for all the machines that share it. */
export class TrialRenders {
  readonly #claims: Claim[] = [];
  readonly #hasDefinitions: boolean;
  readonly #found = new Map<string, { given: Given; machines: Set<string>; sure: boolean }>();

  constructor(
    private readonly reader: Reader,
    private readonly catalog: Catalog,
    /** By their titles. */
    private readonly given: ReadonlyMap<string, Given>,
  ) {
    for (const { resource } of given.values())
      if (resource.kind === "Claim" && !resource.candidates) this.#claims.push(resource);
    this.#hasDefinitions = [...given.values()].some(({ resource }) => isDefinition(resource));
  }

  /** Yields after each render. With `onlySure`, it leaves out what the machine only may be given. */
  *add(machine: MachineRecord, claim: Claim | undefined, onlySure: boolean): Interruptible<void> {
    const { lifecycle, spec } = machine;
    if (isProvisioned(lifecycle) || spec.hold || spec.provisioned || (lifecycle.release && !lifecycle.consent)) return;
    for (const trial of trialsOf(this.reader, this.catalog, machine, claim, this.#claims)) {
      // Only a render shows which definitions have a part in it, but its claim and its machine are known.
      const mayConcern = this.#hasDefinitions || [...trial.by, titleOf(spec)].some((title) => this.given.has(title));
      if (!mayConcern || (onlySure && !trial.sure)) continue;
      for (const [message, parts] of faultsOf(this.catalog, trial)) {
        const given = parts.flatMap((title) => this.given.get(title) ?? [])[0];
        if (!given) continue;
        const fault = this.#found.get(message) ?? { given, machines: new Set(), sure: false };
        this.#found.set(message, fault);
        fault.machines.add(spec.name);
        fault.sure ||= trial.sure;
      }
      yield;
    }
  }

  get problems(): Problem[] {
    return Array.from(this.#found, ([fault, { given, sure, machines }]) => {
      const [, name, line] = /^template "([^"]*)":(\d+)/.exec(fault) ?? [];
      const isOwn = given.resource.kind === "Template" && given.resource.name === name;
      return {
        ...{ document: given.document, resource: titleOf(given.resource), path: isOwn ? ["body"] : [] },
        textLine: isOwn ? Number(line) : undefined,
        message: `${abridge([...machines], NAMED)} can't be served${sure ? "" : ", if given this"}: ${fault}`,
        stops: sure || undefined,
      };
    });
  }
}
