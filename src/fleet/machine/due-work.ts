import { typeOf } from "../../resources/claim.js";
import { provisions } from "../../resources/steps.js";
import { changed, type Reader } from "../../store/table.js";
import type { Catalog, CompiledRule } from "../rules/catalog.js";
import { awaitsInventory, hardwareOf } from "../rules/hardware.js";
import { claims, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { inventoryOf, type RuleMatches } from "../rules/matches.js";
import { isDiscoverable } from "../render/discovery.js";
import { INVENTORY, overwrites, ruleKey, workflowFor, type Work } from "./work.js";

// The work that rules, hardware profiles and claims have for a machine. `choose` decides whether it may be done.

const isUndecided = (machine: MachineRecord, { facts }: RuleMatches, { matcher }: CompiledRule): boolean =>
  awaitsInventory(machine, matcher, facts);

/** Work that provisions checks the hardware first, and so does any that a rule or a claim would write a disk with. */
export function checked(catalog: Catalog, machine: MachineRecord, matched: RuleMatches, work: Work): Work {
  const workflow = workflowFor(catalog, work);
  if (!workflow || !(work.cause === "asked" || work.cause === "release" ? provisions(workflow) : overwrites(workflow)))
    return work;
  const { hardwareProfile } = matched;
  const unsure = (rule: CompiledRule): boolean =>
    Boolean(rule.hardwareProfile ?? rule.labels) && isUndecided(machine, matched, rule);
  const looksFirst = (catalog.hardwareProfiles.size > 0 && catalog.inquiring.some(unsure)) || undefined;
  return hardwareProfile === undefined && !looksFirst ? work : changed(work, { hardwareProfile, looksFirst });
}

/** The first rule that has work for the machine, after inventory if any that could come before it needs that. */
export function ruleWork(
  catalog: Catalog,
  machine: MachineRecord,
  matched: RuleMatches,
  reserved: boolean,
): Work | undefined {
  const isDue = (name: string, rule?: string): boolean => {
    const workflow = catalog.workflows.get(name);
    if (!workflow) return false;
    // One that ran at every boot would keep the claim's from ever having its turn.
    if (reserved)
      return !overwrites(workflow) && workflow.repeat === "once" && !machine.rulesRun?.includes(ruleKey(rule));
    return workflow.repeat === "always" || !machine.rulesRun?.includes(ruleKey(rule));
  };
  const first = matched.rules.find(({ workflow, name }) => workflow !== undefined && isDue(workflow, name));
  const precedes = (rule: CompiledRule): boolean =>
    !first || catalog.rules.indexOf(rule) <= catalog.rules.indexOf(first);
  const couldMatter = (rule: CompiledRule): boolean =>
    Boolean(rule.labels ?? rule.hardwareProfile) ||
    rule.workflow === undefined ||
    (precedes(rule) && isDue(rule.workflow, rule.name));
  const undecided = (rule: CompiledRule): boolean => isUndecided(machine, matched, rule) && couldMatter(rule);
  if (catalog.inquiring.some(undecided) && isDiscoverable(catalog, machine))
    return { workflow: INVENTORY.name, cause: "inventory" };
  if (first?.workflow)
    return checked(catalog, machine, matched, { workflow: first.workflow, cause: "rule", rule: first.name });
  return isDue("default") ? checked(catalog, machine, matched, { workflow: "default", cause: "default" }) : undefined;
}

/** A machine that is thought to fail its profile is looked at again, so that `retry` finds what was repaired. */
export function hardwareWork(catalog: Catalog, machine: MachineRecord, matched: RuleMatches): Work | undefined {
  const { state, profile } = hardwareOf(machine, matched, catalog) ?? {};
  return (state === "Unknown" || state === "Failed") && isDiscoverable(catalog, machine)
    ? { workflow: INVENTORY.name, cause: "inventory", hardwareProfile: profile }
    : undefined;
}

/** What claims want of a machine: inventory before anything, their workflow after the rules', or only that it be kept. */
interface Interest {
  readonly first?: Work;
  readonly last?: Work;
  readonly reserved?: string;
}

export function interestIn(registry: Registry, reader: Reader, machine: MachineRecord, matched: RuleMatches): Interest {
  const catalog = registry.catalog(reader);
  const inventoryFor = (claim: string | undefined): Work | undefined =>
    claim !== undefined && isDiscoverable(catalog, machine)
      ? { workflow: INVENTORY.name, cause: "inventory", claim }
      : undefined;
  const holder = machine.claim && reader.get(claims, machine.claim.id);
  if (holder) {
    const { name, workflow, providers = [] } = holder.spec;
    const reserved = `it is claimed by "${name}"`;
    if (workflow !== undefined && machine.claim.done === workflow)
      return { reserved: `${reserved}, whose workflow has run` };
    const needsDisks =
      providers.map(typeOf).includes("storage") &&
      machine.inventory?.by !== "agent" &&
      !inventoryOf(reader, machine)?.disks;
    const last = workflow && checked(catalog, machine, matched, { workflow, cause: "claim", claim: name });
    return { first: inventoryFor(needsDisks ? name : undefined), last: last || undefined, reserved };
  }
  // No claim can have a diskless machine, so keeping it from its system would only take it out of service.
  const pending = machine.diskless ? [] : registry.backlog(reader);
  const unsure = pending.find((demand) => demand.awaitsInventory(machine, matched.facts));
  const fitting = pending.find((demand) => demand.fits(machine, matched.facts));
  return {
    first: inventoryFor(unsure?.claim.spec.name),
    reserved: fitting && `it fits claim "${fitting.claim.spec.name}", which is Pending`,
  };
}
