// The work that rules, hardware profiles and claims have for a machine. `nextBoot` decides whether it may be done.
import { isInventoryFact } from "../../match/facts.js";
import { typeOf } from "../../resources/claim.js";
import { provisions } from "../../resources/steps.js";
import { changed } from "../../store/table.js";
import type { MachineRecord } from "../records/index.js";
import { compareRules, type CompiledRule } from "../rules/catalog.js";
import { isDiscoverable } from "../rules/discovery.js";
import { awaitsInventory, hardwareOf } from "../rules/hardware.js";
import type { Site } from "./site.js";
import { INVENTORY, overwrites, ruleKey, workflowFor, type Work } from "./work.js";

/** Whether there is a rule that `matters`, and that inventory may show to match. */
function hasUndecided(machine: MachineRecord, site: Site, matters: (rule: CompiledRule) => boolean): boolean {
  const { inquiring } = site.catalog;
  if (inquiring.items.length === 0 || machine.inventory?.by === "agent") return false;
  const { facts } = site.matched;
  return inquiring
    .candidates(facts, (fact) => isInventoryFact(fact) && facts(fact) === undefined)
    .some((rule) => matters(rule) && awaitsInventory(machine, rule.matcher, facts));
}

/** Adds the hardware check to work that provisions, and to any with which a rule or a claim would write a disk. */
export function checked(machine: MachineRecord, site: Site, work: Work): Work {
  const { catalog } = site;
  const workflow = workflowFor(catalog, work);
  if (!workflow || !(work.cause === "asked" || work.cause === "release" ? provisions(workflow) : overwrites(workflow)))
    return work;
  const { hardwareProfile } = site.matched;
  const mayGiveOne = (rule: CompiledRule): boolean => Boolean(rule.hardwareProfile ?? rule.labels);
  const inventoryFirst = (catalog.hardwareProfiles.size > 0 && hasUndecided(machine, site, mayGiveOne)) || undefined;
  return hardwareProfile === undefined && !inventoryFirst ? work : changed(work, { hardwareProfile, inventoryFirst });
}

/** The first rule that has work for the machine, after inventory if any that could come before it needs that. */
export function ruleWork(machine: MachineRecord, site: Site, reserved: boolean): Work | undefined {
  const { catalog, matched } = site;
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
  if (hasUndecided(machine, site, couldMatter) && isDiscoverable(catalog, machine) && !site.lacksPiImage)
    return { workflow: INVENTORY.name, cause: "inventory" };
  if (first?.workflow) return checked(machine, site, { workflow: first.workflow, cause: "rule", rule: first.name });
  return isDue("default") ? checked(machine, site, { workflow: "default", cause: "default" }) : undefined;
}

/** A machine that is thought to fail its profile is looked at again, so that `retry` finds what was repaired. */
export function hardwareWork(machine: MachineRecord, { catalog, matched }: Site): Work | undefined {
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

export function claimWork(machine: MachineRecord, site: Site): ClaimWork {
  const inventoryFor = (claim: string | undefined): Work | undefined =>
    claim !== undefined && isDiscoverable(site.catalog, machine)
      ? { workflow: INVENTORY.name, cause: "inventory", claim }
      : undefined;
  const { claim, matched } = site;
  if (claim) {
    const { name, workflow, providers = [] } = claim;
    const reserved = `it is claimed by "${name}"`;
    if (workflow !== undefined && machine.lifecycle.claim?.done === workflow)
      return { reserved: `${reserved}, whose workflow has run` };
    const needsDisks =
      providers.map(typeOf).includes("storage") && machine.inventory?.by !== "agent" && !matched.facts("disks");
    const last = workflow === undefined ? undefined : checked(machine, site, { workflow, cause: "claim", claim: name });
    return { first: inventoryFor(needsDisks ? name : undefined), last, reserved };
  }
  const pending = site.pendingClaims;
  const unsure = pending.find((demand) => demand.awaitsInventory(machine, matched.facts));
  const fitting = pending.find((demand) => demand.fits(machine, matched.facts));
  return {
    first: inventoryFor(unsure?.claim.spec.name),
    reserved: fitting && `it fits claim "${fitting.claim.spec.name}", which is Pending`,
  };
}
