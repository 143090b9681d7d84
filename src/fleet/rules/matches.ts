import type { Inventory } from "../../inventory/inventory.js";
import { inventoryFact, type Facts, type Found } from "../../match/facts.js";
import { ouiOf } from "../../net/mac.js";
import { namesOf, serialEndOf } from "../../net/raspberry-pi.js";
import { vendorOf } from "../../net/vendor.js";
import type { Reader } from "../../store/table.js";
import { inventories, trustedMacsOf, type MachineRecord } from "../records/index.js";
import type { Catalog, CompiledRule } from "./catalog.js";

/** How the rules see a machine. Nothing here is stored, so a change to a rule acts at once. */
export interface RuleMatches {
  readonly facts: Facts;
  readonly labels: Readonly<Record<string, string>>;
  /** The enabled rules that match, by priority. */
  readonly rules: readonly CompiledRule[];
  readonly hardwareProfile: string | undefined;
}

export function inventoryOf(reader: Reader, machine: MachineRecord): Inventory | undefined {
  return machine.inventory && reader.get(inventories, machine.inventory.id)?.inventory;
}

/** A Raspberry Pi has several names, and a short serial number beside its whole one. */
function distinct(...values: (string | undefined)[]): Found {
  const known = [...new Set(values.filter((value): value is string => Boolean(value)))];
  return known.length > 1 ? known : known[0];
}

function factsOf(reader: Reader, machine: MachineRecord, labels: ReadonlyMap<string, string>): Facts {
  const { spec, boot, presence } = machine;
  const macs = trustedMacsOf(machine);
  let ouis: string[] | undefined;
  let vendors: string[] | undefined;
  let inventory: Inventory | undefined;
  const found = (): Inventory | undefined => (inventory ??= inventoryOf(reader, machine));
  return (name) => {
    switch (name) {
      case "name":
        return spec.name;
      case "simulated":
        return machine.simulated ?? false;
      case "mac":
        return macs;
      case "oui":
        return (ouis ??= macs.map(ouiOf));
      case "vendor":
        return (vendors ??= macs.map(vendorOf).filter((vendor) => vendor !== undefined));
      case "subnet":
      case "circuitId":
        return presence?.[name];
      case "firmware":
        return boot?.firmware;
      case "arch":
      case "uuid":
        return boot?.[name] ?? found()?.[name];
      case "model":
        return distinct(boot?.model, ...namesOf(found()?.model ?? boot?.board ?? ""));
      case "serial": {
        const told = boot?.serial ?? spec.serial ?? (boot?.firmware === "rpi" ? serialEndOf(macs[0] ?? "") : undefined);
        return distinct(told, found()?.serial);
      }
      default:
        if (name.startsWith("labels.")) return labels.size > 0 ? labels.get(name.slice("labels.".length)) : undefined;
        return machine.inventory && inventoryFact(found(), name);
    }
  };
}

export function matchRules(reader: Reader, machine: MachineRecord, catalog: Catalog): RuleMatches {
  const labels = new Map(machine.spec.labels && Object.entries(machine.spec.labels));
  const facts = factsOf(reader, machine, labels);
  const matched = new Set<CompiledRule>();
  // Labels come first, so that any rule can match on them. A label never changes once given, so this ends.
  const mayBeGiven = (fact: string): boolean => catalog.givenLabels.has(fact) && facts(fact) === undefined;
  const labelling = catalog.labelling.candidates(facts, mayBeGiven);
  for (let before = -1; matched.size > before;) {
    before = matched.size;
    for (const rule of labelling) {
      if (matched.has(rule) || !rule.matcher.matches(facts)) continue;
      matched.add(rule);
      for (const [key, value] of Object.entries(rule.labels ?? {})) if (!labels.has(key)) labels.set(key, value);
    }
  }
  const rules = catalog.enabled
    .candidates(facts)
    .filter((rule) => (rule.labels ? matched.has(rule) : rule.matcher.matches(facts)));
  const hardwareProfile = machine.spec.hardwareProfile ?? rules.find((rule) => rule.hardwareProfile)?.hardwareProfile;
  return { facts, labels: labels.size > 0 ? Object.fromEntries(labels) : {}, rules, hardwareProfile };
}

/** `.vars` for a Run of `rule`. Higher priority wins, except that rules for other workflows come below the rest. */
export function varsOf(
  machine: MachineRecord,
  { rules }: RuleMatches,
  rule: string | undefined,
): Record<string, unknown> {
  const forOthers = (candidate: CompiledRule): number =>
    Number(candidate.workflow !== undefined && candidate.name !== rule);
  const weakestFirst = rules.toSorted((a, b) => forOthers(a) - forOthers(b)).reverse();
  return Object.fromEntries([...weakestFirst, machine.spec].flatMap(({ vars }) => Object.entries(vars ?? {})));
}
