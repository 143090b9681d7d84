// The work that rules, hardware profiles and claims have for a machine. `nextBoot` decides whether it may be done.
import { isInventoryFact } from "../../match/facts.js";
import { typeOf } from "../../resources/claim.js";
import { provisions } from "../../resources/steps.js";
import { changed } from "../../store/table.js";
import type { MachineRecord } from "../records/index.js";
import { compareRules, type CompiledRule } from "../rules/catalog.js";
import { isDiscoverable } from "../rules/discovery.js";
import { awaitsInventory, hardwareOf } from "../rules/hardware.js";
import type { MachineContext } from "./context.js";
import { INVENTORY, overwrites, ruleKey, workflowFor, type Work } from "./work.js";

/** Whether there is a rule that `matters`, and that inventory may show to match. */
function hasUndecided(
  machine: MachineRecord,
  context: MachineContext,
  matters: (rule: CompiledRule) => boolean,
): boolean {
  const { inquiring } = context.catalog;
  if (inquiring.items.length === 0 || machine.inventory?.by === "agent") return false;
  const { facts } = context.matched;
  return inquiring
    .candidates(facts, (fact) => isInventoryFact(fact) && facts(fact) === undefined)
    .some((rule) => matters(rule) && awaitsInventory(machine, rule.matcher, facts));
}

/** Adds the hardware check to work that provisions, and to any with which a rule or a claim would write a disk. */
export function checked(machine: MachineRecord, context: MachineContext, work: Work): Work {
  const { catalog } = context;
  const workflow = workflowFor(catalog, work);
  if (!workflow || !(work.cause === "asked" || work.cause === "release" ? provisions(workflow) : overwrites(workflow)))
    return work;
  const { hardwareProfile } = context.matched;
  const mayGiveOne = (rule: CompiledRule): boolean => Boolean(rule.hardwareProfile ?? rule.labels);
  const inventoryFirst = (catalog.hardwareProfiles.size > 0 && hasUndecided(machine, context, mayGiveOne)) || undefined;
  return hardwareProfile === undefined && !inventoryFirst ? work : changed(work, { hardwareProfile, inventoryFirst });
}

/** The first rule that has work for the machine, after inventory if any that could come before it needs that. */
export function ruleWork(machine: MachineRecord, context: MachineContext, reserved: boolean): Work | undefined {
  const { catalog, matched } = context;
  const isDue = (name: string, rule?: string): boolean => {
    const workflow = catalog.workflows.get(name);
    if (!workflow) return false;
    const hasRun = machine.lifecycle.rulesRun?.includes(ruleKey(rule));
    // A workflow that ran at every boot would keep the claim's from ever running.
    if (reserved) return !overwrites(workflow) && workflow.repeat === "once" && !hasRun;
    return workflow.repeat === "always" || !hasRun;
  };
  const first = matched.rules.find(({ workflow, name }) => workflow !== undefined && isDue(workflow, name));
  const precedes = (rule: CompiledRule): boolean => !first || compareRules(rule, first) <= 0;
  const couldMatter = (rule: CompiledRule): boolean =>
    Boolean(rule.labels ?? rule.hardwareProfile) ||
    rule.workflow === undefined ||
    (precedes(rule) && isDue(rule.workflow, rule.name));
  // A Pi with boot files of its own mustn't stop for a rule that is probably meant for PCs.
  if (hasUndecided(machine, context, couldMatter) && isDiscoverable(catalog, machine) && !context.lacksPiImage)
    return { workflow: INVENTORY.name, cause: "inventory" };
  if (first?.workflow) return checked(machine, context, { workflow: first.workflow, cause: "rule", rule: first.name });
  return isDue("default") ? checked(machine, context, { workflow: "default", cause: "default" }) : undefined;
}

/** A machine that is thought to fail its profile is looked at again, so that `retry` finds what was repaired. */
export function hardwareWork(machine: MachineRecord, { catalog, matched }: MachineContext): Work | undefined {
  const { state, profile } = hardwareOf(machine, matched, catalog) ?? {};
  return (state === "Unknown" || state === "Failed") && isDiscoverable(catalog, machine)
    ? { workflow: INVENTORY.name, cause: "inventory", hardwareProfile: profile }
    : undefined;
}

/**
 * What claims want of a machine: `first` is inventory, `last` their workflow, which runs after the rules', and
 * `reserved` says why the rules may not install it.
 */
interface ClaimWork {
  readonly first?: Work;
  readonly last?: Work;
  readonly reserved?: string;
}

export function claimWork(machine: MachineRecord, context: MachineContext): ClaimWork {
  const inventoryFor = (claim: string | undefined): Work | undefined =>
    claim !== undefined && isDiscoverable(context.catalog, machine)
      ? { workflow: INVENTORY.name, cause: "inventory", claim }
      : undefined;
  const { claim, matched } = context;
  if (claim) {
    const { name, workflow, providers = [] } = claim;
    const reserved = `it is claimed by "${name}"`;
    if (workflow !== undefined && machine.lifecycle.claim?.done === workflow)
      return { reserved: `${reserved}, whose workflow has run` };
    const needsDisks =
      providers.map(typeOf).includes("storage") && machine.inventory?.by !== "agent" && !matched.facts("disks");
    const last =
      workflow === undefined ? undefined : checked(machine, context, { workflow, cause: "claim", claim: name });
    return { first: inventoryFor(needsDisks ? name : undefined), last, reserved };
  }
  const pending = context.pendingClaims;
  const unsure = pending.find((compiled) => compiled.awaitsInventory(machine, matched.facts));
  const fitting = pending.find((compiled) => compiled.fits(machine, matched.facts));
  return {
    first: inventoryFor(unsure?.claim.spec.name),
    reserved: fitting && `it fits claim "${fitting.claim.spec.name}", which is Pending`,
  };
}
