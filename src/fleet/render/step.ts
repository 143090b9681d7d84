import type { BootProfile, Workflow } from "../../resources/kinds.js";
import type { RenderedStep } from "../records/index.js";
import { renderBoot, variantFor } from "./boot.js";
import type { AttemptContext } from "./data.js";
import { RenderError, type Renderer } from "./renderer.js";

/** What the steps of one workflow are rendered from. */
export interface Script {
  readonly workflow: Workflow;
  readonly profiles: readonly BootProfile[];
  readonly discovery: BootProfile;
  /** The Template that a claim puts in the place of a profile's config. */
  readonly ignition?: string;
}

const NOTHING: RenderedStep = { profile: "", initrd: [], args: "", files: {} };

function profileAt(
  { workflow, profiles }: Script,
  index: number,
  { machine }: AttemptContext,
): BootProfile | undefined {
  const step = workflow.steps[index];
  if (step?.do !== "boot") return undefined;
  const profile = profiles.find(({ name }) => name === step.bootProfile);
  if (!profile) throw new RenderError(`BootProfile "${step.bootProfile}" doesn't exist`);
  return variantFor(profile, machine);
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
  if (!step || step.do === "boot" || step.do === "assert") return NOTHING;
  // A script may put the claim's config where the image that was written looks for it.
  const offered = step.do === "script" && ignition !== undefined && { installIgnition: ignition };
  const place = `${workflow.name} ${step.name ?? step.do}`;
  return renderBoot({ ...variantFor(discovery, context.machine), ...offered }, context, renderer, { step, place });
}

/** Renders the steps from `first` on, for their faults, as far as that can be done with the inventory that there is. */
export function rehearse(script: Script, context: AttemptContext, renderer: Renderer, first: number): RenderedStep[] {
  const { steps } = script.workflow;
  const taking = context.inventory ? -1 : steps.findIndex((step, index) => index >= first && step.do === "inventory");
  return steps
    .slice(first, taking < 0 ? undefined : taking)
    .map((_step, index) => renderStep(script, { ...context, step: first + index }, renderer));
}
