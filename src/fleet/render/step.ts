import { variantFor } from "../../resources/boot-profile.js";
import type { BootProfile, Workflow } from "../../resources/kinds.js";
import { disklessOf, installOf } from "../../resources/steps.js";
import type { MachineRecord, PlannedSystem, RenderedStep } from "../records/index.js";
import type { Catalog } from "../rules/catalog.js";
import { discoveryProfile } from "../rules/discovery.js";
import { renderBoot } from "./boot.js";
import type { AttemptContext } from "./data.js";
import { RenderError, type Renderer } from "./renderer.js";
import { renderDiskless, renderImageInstall, renderSystemBoot, systemsOf } from "./system.js";
import { FieldRenderer, renderTask } from "./task.js";

/** What the steps of one workflow are rendered from. */
export interface Script {
  readonly workflow: Workflow;
  readonly profiles: readonly BootProfile[];
  readonly systems?: readonly PlannedSystem[];
  readonly discovery: BootProfile;
  /** The Template that a claim puts in the place of a profile's config. */
  readonly ignition?: string;
}

/** From today's definitions, for a rendering that is only checked or shown. */
export const scriptOf = (catalog: Catalog, machine: MachineRecord, workflow: Workflow, ignition?: string): Script => ({
  workflow,
  profiles: [...catalog.profiles.values()],
  systems: systemsOf(catalog, machine, workflow),
  discovery: discoveryProfile(catalog, machine.boot),
  ignition,
});

const NOTHING: RenderedStep = { profile: "", initrd: [], args: "", files: {} };

function profileAt(
  { workflow, profiles }: Script,
  index: number,
  { machine }: AttemptContext,
): BootProfile | undefined {
  const step = workflow.steps[index];
  if (step?.do !== "boot" || step.bootProfile === undefined) return undefined;
  const profile = profiles.find(({ name }) => name === step.bootProfile);
  if (!profile) throw new RenderError(`BootProfile "${step.bootProfile}" doesn't exist`);
  return variantFor(profile, machine.boot);
}

/** Of several boot steps, the claim's config is for the last that installs one, else the last that applies one. */
function withClaimConfig(script: Script, profile: BootProfile, context: AttemptContext): BootProfile {
  const { workflow, ignition } = script;
  if (ignition === undefined) return profile;
  const booted = workflow.steps.map((_step, index) => profileAt(script, index, context));
  const last = [
    booted.findLastIndex((other) => other?.installIgnition),
    booted.findLastIndex((other) => other?.ignition),
    booted.findLastIndex(Boolean),
  ].find((index) => index >= 0);
  if (last !== context.step) return profile;
  return profile.installIgnition ? { ...profile, installIgnition: ignition } : { ...profile, ignition };
}

export function renderStep(script: Script, context: AttemptContext, renderer: Renderer): RenderedStep {
  const { workflow, discovery, ignition } = script;
  const profile = profileAt(script, context.step, context);
  if (profile) return renderBoot(withClaimConfig(script, profile, context), context, renderer);
  const step = workflow.steps[context.step];
  if (!step || step.do === "assert") return NOTHING;
  const place = `${workflow.name} ${step.name ?? step.do}`;
  const agentsOs = variantFor(discovery, context.machine.boot);
  if (step.do === "boot" || step.do === "install" || step.do === "diskless") {
    const system = script.systems?.find(({ os, version }) => os.name === step.os && version === step.version);
    if (!system) throw new RenderError(`${step.os ?? ""} has nothing for this machine's architecture`);
    const diskless = disklessOf(step);
    const inputs = { system, discovery: agentsOs, context, renderer, place };
    if (diskless) return renderDiskless(diskless, inputs);
    if (step.do !== "install") return renderSystemBoot(installOf(step), inputs);
    const config = (system.os.configure === "ignition" && ignition) || step.config;
    return renderImageInstall({ ...step, config }, inputs);
  }
  // A script may put the claim's config where the image that was written looks for it.
  const offered = step.do === "script" && ignition !== undefined && { installIgnition: ignition };
  return renderBoot({ ...agentsOs, ...offered }, context, renderer, (data) => ({
    task: renderTask(step, new FieldRenderer(place, data, renderer)),
  }));
}

/** Renders the steps from `first` on, for their faults, as far as that can be done with the inventory that there is. */
export function rehearse(script: Script, context: AttemptContext, renderer: Renderer, first: number): RenderedStep[] {
  const { steps } = script.workflow;
  const taking = context.inventory ? -1 : steps.findIndex((step, index) => index >= first && step.do === "inventory");
  return steps
    .slice(first, taking < 0 ? undefined : taking)
    .map((_step, index) => renderStep(script, { ...context, step: first + index }, renderer));
}
