import { randomBytes } from "node:crypto";
import type { BootProfile } from "../../resources/kinds.js";
import type { Reader } from "../../store/table.js";
import { leaseOf } from "../leases/leases.js";
import {
  grants,
  type Grant,
  type Handout,
  type MachineRecord,
  type Plan,
  type RunRecord,
} from "../registry/records.js";
import type { Registry } from "../registry/registry.js";
import { standingOf, varsOf } from "../registry/standing.js";
import { renderHandout } from "../render/handout.js";
import { Renderer } from "../render/renderer.js";
import { linked, openRunOf } from "./run.js";

/** The address that a machine has or last had, as far as the daemon knows. */
export function addressOf(registry: Registry, reader: Reader, machine: MachineRecord): string | undefined {
  const { presence, spec, address } = machine;
  if (!presence) return spec.ip;
  if (registry.networkOf(machine)?.mode === "proxy") return address ?? spec.ip;
  return leaseOf(reader, presence.mac, presence.subnet)?.ip ?? spec.ip;
}

export interface Attempt {
  readonly run: RunRecord;
  readonly attempt: number;
  /** The daemon as the machine reaches it. */
  readonly server: string;
  /** A stand-in for a preview. Encoding would hide the real one from any later attempt to mask it. */
  readonly token?: string;
}

/**
 * Renders the Run's current step, and throws a RenderError if it can't. A Run that hasn't started takes today's
 * definitions and has every step rendered, so that a fault in the last is found before the first touches the disk.
 */
export function prepare(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  { run, attempt, server, token: standIn }: Attempt,
): Grant {
  const catalog = registry.catalog(reader);
  const standing = standingOf(machine, catalog);
  const held = reader.get(grants, run.id);
  const workflow = held?.plan.workflow ?? linked(catalog.workflows.get(run.workflow));
  const names = new Set(workflow.steps.map((step) => step.bootProfile));
  const profiles = held?.plan.profiles ?? Array.from(names, (name) => linked(catalog.profiles.get(name)));
  const vars = held?.plan.vars ?? varsOf(machine, standing, run.rule);
  const token = standIn ?? held?.token ?? randomBytes(16).toString("hex");

  const kept = (held?.plan.templates ?? []).map((template) => [template.name, template] as const);
  const renderer = new Renderer(held ? new Map([...catalog.templates, ...kept]) : catalog.templates);
  // Until another client's lease on it ends, a machine may lack its fixed address; its config should still name it.
  const address = machine.spec.ip ?? addressOf(registry, reader, machine);
  const render = (step: number): Handout => {
    const profile = linked(profiles.find(({ name }) => name === workflow.steps[step]?.bootProfile));
    const occasion = { machine, address, labels: standing.labels, vars, server, token, step, attempt };
    return renderHandout(profile, occasion, renderer);
  };
  const handout = render(run.step);
  if (held) return { ...held, handout };
  for (let step = 1; step < workflow.steps.length; step++) render(step);
  const plan: Plan = { workflow, profiles, templates: [...renderer.used], vars };
  return { id: run.id, token, plan, handout };
}

/** The profile of the step that the machine's open Run is at. */
export function upcomingProfile(registry: Registry, machine: MachineRecord): BootProfile | undefined {
  const { db } = registry;
  const run = openRunOf(db, machine);
  if (!run) return undefined;
  const catalog = registry.catalog(db);
  const plan = db.get(grants, run.id)?.plan;
  const name = (plan?.workflow ?? catalog.workflows.get(run.workflow))?.steps[run.step]?.bootProfile ?? "";
  return plan ? plan.profiles.find((profile) => profile.name === name) : catalog.profiles.get(name);
}
