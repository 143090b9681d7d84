import type { Interruptible } from "../../net/slices.js";
import type { Matched, RuleSurvey } from "../../resources/surveys.js";
import type { Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { everyMachine } from "./every-machine.js";

/** Which machines each rule matches, in one pass over the fleet. With `only`, that rule's are all named. */
export function* surveyRules(registry: Registry, limit: number, only?: string): Interruptible<RuleSurvey> {
  const { db } = registry;
  const catalog = registry.catalog(db);
  const items = new Map(
    catalog.rules
      .filter(({ name }) => name === (only ?? name))
      .map(({ name }) => [name, { name, count: 0, machines: new Array<string>() }]),
  );
  const rest: Matched = { count: 0, machines: [] };
  let machines = 0;
  for (const machine of everyMachine(db)) {
    const { rules } = matchRules(db, machine, catalog);
    const tallies: Matched[] = rules.flatMap(({ name }) => items.get(name) ?? []);
    if (!rules.some(({ workflow }) => workflow !== undefined)) tallies.push(rest);
    for (const tally of tallies)
      if (tally.count++ < limit || (only !== undefined && tally !== rest)) tally.machines.push(machine.spec.name);
    machines++;
    yield;
  }
  return { machines, items: [...items.values()], rest };
}
