import { createHash } from "node:crypto";
import { Template } from "../../resources/template.js";
import type { Reader } from "../../store/table.js";
import { bindings, claims, isProvisioned, runs, runSecrets } from "../records/index.js";
import type { Frozen, MachineRecord, RenderedStep } from "../records/index.js";
import type { Registry } from "../registry.js";
import { renderBoot } from "../render/boot.js";
import { ClaimData } from "../render/claims.js";
import { machineData, subjectFor, withStandIns, type AttemptContext, type TemplateSubject } from "../render/data.js";
import { NotReady, Renderer, RenderError, withMaskedErrors } from "../render/renderer.js";
import { renderAhead, workflowInputsOf } from "../render/step.js";
import { STAND_IN_TOKEN } from "../render/urls.js";
import { matchRules, varsOf } from "../rules/matches.js";
import type { BoundMachine } from "./built-in.js";

export function boundMachineOf(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord | undefined,
): BoundMachine | undefined {
  const claim = machine?.lifecycle.claim && reader.get(claims, machine.lifecycle.claim.id);
  const binding = claim && reader.get(bindings, machine.id);
  return binding && { registry, reader, claim, machine, binding };
}

export const fingerprint = (...parts: unknown[]): string =>
  createHash("sha256").update(JSON.stringify(parts)).digest("base64url").slice(0, 22);

const digests = new WeakMap<Template, string>();

function digestOf(template: Template | undefined): string | undefined {
  if (template && !digests.has(template)) digests.set(template, fingerprint(template));
  return template && digests.get(template);
}

/** A hash of all that a config is made from, except its providers' values and other machines. */
function configKey({ registry, reader, claim, machine }: BoundMachine, templates: readonly Template[]): string {
  const { workflow: name = "", ignition, providers, vars } = claim.spec;
  const catalog = registry.catalog(reader);
  const workflow = catalog.workflows.get(name);
  const profiles = workflow?.steps.map((step) => step.do === "boot" && catalog.profiles.get(step.bootProfile ?? ""));
  const matched = matchRules(reader, machine, catalog);
  const own = [
    machine.spec.name,
    machine.spec.hostname,
    machine.spec.macs,
    matched.labels,
    varsOf(machine, matched, undefined),
  ];
  const bodies = templates.map((template) => digestOf(catalog.templates.get(template.name)));
  return fingerprint(workflow, profiles, ignition, providers, vars, own, bodies, machine.inventory?.version);
}

/** Undefined unless the claim is Bound, since a config can't be made again from one that isn't. */
function membershipOf(reader: Reader, name: string): string | undefined {
  const claim = reader.find(claims, "name", name);
  return claim?.phase === "Bound"
    ? `${claim.id}/${claim.nextIndex}/${claim.members.length}/${claim.edits ?? 0}`
    : undefined;
}

function isCurrent(bound: BoundMachine, { key, templates, memberships = {} }: Frozen): boolean {
  const samePeers = Object.entries(memberships).every(
    ([name, was]) => (membershipOf(bound.reader, name) ?? was) === was,
  );
  return samePeers && key === configKey(bound, templates);
}

/** The config, if it is frozen and either is up to date or has been used. */
export function frozenOf(bound: BoundMachine): Frozen | undefined {
  const { reader, claim, machine, binding } = bound;
  const run = machine.openRun === undefined ? undefined : reader.get(runs, machine.openRun);
  const inUse = run?.cause === "claim" && reader.get(runSecrets, run.id)?.plan.settled;
  const used =
    inUse || isProvisioned(machine.lifecycle) || (machine.lifecycle.claim?.done ?? "") === claim.spec.workflow;
  return binding.frozen && (used || isCurrent(bound, binding.frozen)) ? binding.frozen : undefined;
}

/** Why the config isn't frozen, to follow "can't go on yet". */
export function whyUnready({ binding: { config } }: BoundMachine): RenderError {
  const { state, message = "its claim's config is being made" } = config;
  return state === "Failed" ? new RenderError(message) : new NotReady(message);
}

/** What templates see on a claimed machine: what was frozen, and for the rest, how things are now. */
export function claimedSubject(bound: BoundMachine, frozen?: Frozen): TemplateSubject {
  const { registry, reader, claim, machine, binding } = bound;
  const data = new ClaimData(registry, reader, frozen?.peers);
  const matched = matchRules(reader, machine, registry.catalog(reader));
  const values = binding.supplies.flatMap(({ name, values }) => (values ? [[name, values] as const] : []));
  return {
    ...subjectFor(registry, reader, machine, matched),
    frozen: frozen?.machine,
    vars: frozen?.vars ?? { ...varsOf(machine, matched, undefined), ...claim.spec.vars },
    claims: data,
    claim: data.own(claim, machine.lifecycle.claim?.index ?? 0),
    providers: Object.fromEntries(values),
  };
}

/** Renders all that the claim's workflow would serve, with stand-ins in the URLs. Returns the last step first. */
function render(
  bound: BoundMachine,
  subject: TemplateSubject,
  renderer: Renderer,
  ignition: string | undefined,
  server: string,
): RenderedStep[] {
  const catalog = bound.registry.catalog(bound.reader);
  const workflow = catalog.workflows.get(bound.claim.spec.workflow ?? "");
  const context: AttemptContext = { ...subject, server, token: STAND_IN_TOKEN, step: 0, attempt: 1 };
  const inputs = workflow && workflowInputsOf(catalog, bound.machine, workflow, ignition);
  // With no inventory, rendering ahead ends at the step that takes it, and a leading one is taken before any config is needed.
  const first = workflow?.steps.findIndex((step) => step.do !== "inventory" && step.do !== "assert") ?? 0;
  const steps = inputs ? renderAhead(inputs, context, renderer, Math.max(first, 0)) : [];
  const served = [...renderer.used].some(({ name }) => name === ignition);
  if (ignition === undefined || served) return steps.reverse();
  return [renderBoot({ kind: "BootProfile", name: "", ignition }, context, renderer)];
}

/** Throws a RenderError unless everything renders and is valid. Only URLs are left to fill in later. */
export function freeze(bound: BoundMachine): Frozen {
  const { registry, reader, claim } = bound;
  const subject = claimedSubject(bound);
  const renderer = new Renderer(registry.catalog(reader).templates);
  const server = `http://${registry.settings.addresses[0] ?? ""}`;
  withMaskedErrors(registry.catalog(reader), () => render(bound, subject, renderer, claim.spec.ignition, server));
  const machine = machineData(subject);
  const { ignition } = claim.spec;
  const [templates, { peers }] = [[...renderer.used], subject.claims];
  const memberships = Object.fromEntries(peers.map(([name]) => [name, membershipOf(reader, name) ?? ""]));
  return { key: configKey(bound, templates), ignition, templates, machine, vars: subject.vars, peers, memberships };
}

/** The frozen steps, as `render` shows them. */
export function frozenSteps(bound: BoundMachine, server: string): RenderedStep[] {
  const frozen = frozenOf(bound);
  if (!frozen) throw whyUnready(bound);
  const renderer = new Renderer(bound.registry.catalog(bound.reader).templates, frozen.templates);
  return render(bound, withStandIns(claimedSubject(bound, frozen)), renderer, frozen.ignition, server);
}
