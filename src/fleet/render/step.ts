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
export interface WorkflowInputs {
  readonly workflow: Workflow;
  readonly profiles: readonly BootProfile[];
  readonly systems?: readonly PlannedSystem[];
  readonly discovery: BootProfile;
  /** The Template that a claim puts in the place of a profile's config. */
  readonly ignition?: string;
}

/** From today's definitions, for a rendering that is only checked or shown. */
export const workflowInputsOf = (
  catalog: Catalog,
  machine: MachineRecord,
  workflow: Workflow,
  ignition?: string,
): WorkflowInputs => ({
  workflow,
  profiles: [...catalog.profiles.values()],
  systems: systemsOf(catalog, machine, workflow),
  discovery: discoveryProfile(catalog, machine.boot),
  ignition,
});

const NOTHING: RenderedStep = { profile: "", initrd: [], args: "", files: {} };

function profileAt(
  { workflow, profiles }: WorkflowInputs,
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
function withClaimConfig(workflowInputs: WorkflowInputs, profile: BootProfile, context: AttemptContext): BootProfile {
  const { workflow, ignition } = workflowInputs;
  if (ignition === undefined) return profile;
  const booted = workflow.steps.map((_step, index) => profileAt(workflowInputs, index, context));
  const last = [
    booted.findLastIndex((other) => other?.installIgnition),
    booted.findLastIndex((other) => other?.ignition),
    booted.findLastIndex(Boolean),
  ].find((index) => index >= 0);
  if (last !== context.step) return profile;
  return profile.installIgnition ? { ...profile, installIgnition: ignition } : { ...profile, ignition };
}

export function renderStep(workflowInputs: WorkflowInputs, context: AttemptContext, renderer: Renderer): RenderedStep {
  const { workflow, discovery, ignition } = workflowInputs;
  const profile = profileAt(workflowInputs, context.step, context);
  if (profile) return renderBoot(withClaimConfig(workflowInputs, profile, context), context, renderer);
  const step = workflow.steps[context.step];
  if (!step || step.do === "assert") return NOTHING;
  const place = `${workflow.name} ${step.name ?? step.do}`;
  const discoveryVariant = variantFor(discovery, context.machine.boot);
  if (step.do === "boot" || step.do === "install" || step.do === "diskless") {
    const system = workflowInputs.systems?.find(({ os, version }) => os.name === step.os && version === step.version);
    if (!system) throw new RenderError(`${step.os ?? ""} has nothing for this machine's architecture`);
    const diskless = disklessOf(step);
    const inputs = { system, discovery: discoveryVariant, context, renderer, place };
    if (diskless) return renderDiskless(diskless, inputs);
    if (step.do !== "install") return renderSystemBoot(installOf(step), inputs);
    const config = (system.os.configure === "ignition" && ignition) || step.config;
    return renderImageInstall({ ...step, config }, inputs);
  }
  // A script may put the claim's config where the image that was written looks for it.
  const offered = step.do === "script" && ignition !== undefined && { installIgnition: ignition };
  return renderBoot({ ...discoveryVariant, ...offered }, context, renderer, (data) => ({
    task: renderTask(step, new FieldRenderer(place, data, renderer)),
  }));
}

/** Renders the steps from `first` on, for their faults, as far as that can be done with the inventory that there is. */
export function renderAhead(
  workflowInputs: WorkflowInputs,
  context: AttemptContext,
  renderer: Renderer,
  first: number,
): RenderedStep[] {
  const { steps } = workflowInputs.workflow;
  const taking = context.inventory ? -1 : steps.findIndex((step, index) => index >= first && step.do === "inventory");
  return steps
    .slice(first, taking < 0 ? undefined : taking)
    .map((_step, index) => renderStep(workflowInputs, { ...context, step: first + index }, renderer));
}
