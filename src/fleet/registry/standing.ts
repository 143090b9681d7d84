import { ouiOf } from "../../facts/mac.js";
import { vendorOf } from "../../facts/vendor.js";
import type { Facts } from "../../match/facts.js";
import type { Catalog, CompiledRule } from "./catalog.js";
import type { MachineRecord } from "./records.js";

/** How the rules see a machine. Nothing here is stored, so a change to a rule acts at once. */
export interface Standing {
  readonly facts: Facts;
  readonly labels: Readonly<Record<string, string>>;
  /** The enabled rules that match, by priority. */
  readonly rules: readonly CompiledRule[];
}

function factsOf({ spec, boot, presence }: MachineRecord, labels: ReadonlyMap<string, string>): Facts {
  const known = new Map<string, ReturnType<Facts>>([
    ["name", spec.name],
    ["mac", spec.macs],
    ["oui", spec.macs.map(ouiOf)],
    ["vendor", spec.macs.flatMap((mac) => vendorOf(mac) ?? [])],
    ["subnet", presence?.subnet],
    ["circuitId", presence?.circuitId],
    ...(Object.entries(boot ?? {}) as [string, string][]),
  ]);
  return (name) => (name.startsWith("labels.") ? labels.get(name.slice("labels.".length)) : known.get(name));
}

export function standingOf(machine: MachineRecord, catalog: Catalog): Standing {
  const labels = new Map(Object.entries(machine.spec.labels ?? {}));
  const facts = factsOf(machine, labels);
  const enabled = catalog.rules.filter((rule) => rule.enabled);
  const matched = new Set<CompiledRule>();
  // Labels come first, so that any rule can match on them. A label never changes once given, so this ends.
  for (let before = -1; matched.size > before;) {
    before = matched.size;
    for (const rule of enabled) {
      if (!rule.labels || matched.has(rule) || !rule.matcher.matches(facts)) continue;
      matched.add(rule);
      for (const [key, value] of Object.entries(rule.labels)) if (!labels.has(key)) labels.set(key, value);
    }
  }
  const rules = enabled.filter((rule) => matched.has(rule) || rule.matcher.matches(facts));
  return { facts, labels: Object.fromEntries(labels), rules };
}

/** `.vars` for a Run of `rule`. Higher priority wins, except that rules for other workflows come below the rest. */
export function varsOf(machine: MachineRecord, { rules }: Standing, rule: string | undefined): Record<string, unknown> {
  const forOthers = (candidate: CompiledRule): number =>
    Number(candidate.workflow !== undefined && candidate.name !== rule);
  const weakestFirst = rules.toSorted((a, b) => forOthers(a) - forOthers(b)).reverse();
  return Object.fromEntries([...weakestFirst, machine.spec].flatMap(({ vars }) => Object.entries(vars ?? {})));
}
