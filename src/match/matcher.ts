import { didYouMean } from "../text/spelling.js";
import { compileCondition, isMap, type Complain, type Condition, type Need, type Path } from "./condition.js";
import { abridge } from "./devices.js";
import { FACT_NAMES, factType, isInventoryFact, isKnown } from "./facts.js";
import type { Facts, FactType, Found, Item, Scalar } from "./facts.js";

export interface Mismatch {
  readonly fact: string;
  readonly expected: string;
  /** Absent if the fact is unknown. */
  readonly found?: string;
}

export interface Matcher {
  /** True if it has a condition on a fact that inventory gives. */
  readonly usesInventory: boolean;
  /** Some of what must hold for it to match, in a form that can be looked up. */
  readonly requirements: readonly { readonly fact: string; readonly needs: readonly Need[] }[];
  matches(facts: Facts): boolean;
  /** Every condition that fails; none if it matches. */
  mismatches(facts: Facts): Mismatch[];
  /** Every condition, with what was found. */
  checks(facts: Facts): (Mismatch & { readonly holds: boolean })[];
  /**
   * True if the answer depends on an unknown inventory fact, and every other condition holds. `matches` may be true
   * meanwhile, by `exists: false`. If inventory leaves the fact unknown, this stays true.
   */
  needsInventory(facts: Facts): boolean;
}

interface Clause {
  readonly fact: string;
  readonly type: FactType;
  readonly condition: Condition;
  readonly fromInventory: boolean;
  readonly sizes: readonly number[];
}

const GROUPS = new Map([
  ["labels", "{ pool: ci }"],
  ["cpu", "{ cores: 4 }"],
  ["bios", "{ version: 1.2.3 }"],
]);

/** `cpu: { cores: 4 }` is another way to write `cpu.cores: 4`. */
function flatten(match: Record<string, unknown>): [fact: string, source: unknown, path: Path][] {
  return Object.entries(match).flatMap(([fact, source]): [string, unknown, Path][] =>
    GROUPS.has(fact) && isMap(source) && Object.keys(source).length > 0
      ? Object.entries(source).map(([key, inner]) => [`${fact}.${key}`, inner, [fact, key]])
      : [[fact, source, [fact]]],
  );
}

function whyNoFact(name: string): string {
  const example = GROUPS.get(name);
  if (example) return `must hold at least one key and its value, as in ${example}`;
  const [, list, key] = /^(disks|nics|pci|cpu\.flags)\.(\w+)$/.exec(name) ?? [];
  if (list && key) {
    const condition = factType(list)?.fields?.has(key) ? `where: { ${key}: ... }` : `${key}: ...`;
    return `isn't a fact. Write { ${list}: { ${condition} } }`;
  }
  return `isn't a fact.${didYouMean(name, FACT_NAMES) || ` There are: ${FACT_NAMES.join(", ")}.`}`;
}

function describeFound(found: NonNullable<Found>, { type, condition: { selects }, sizes }: Clause): string {
  const show = (value: Item): string => type.show?.(value, sizes) ?? (value as Scalar).toString();
  if (typeof found !== "object") return show(found);
  if (!type.list) return found.map(show).join(", ");
  if (found.length === 0) return "empty";
  // Those that don't fit come first, because a long list is cut short.
  const [fitting, others] = selects ? [found.filter(selects), found.filter((item) => !selects(item))] : [found, []];
  const count = selects ? `${fitting.length} of ${found.length}` : found.length;
  return `${count} [${abridge([...others, ...fitting].map(show))}]`;
}

function compared(found: Found, clause: Clause): Mismatch {
  const { fact, type, condition } = clause;
  return { fact, expected: condition.expected, ...(isKnown(found, type) && { found: describeFound(found, clause) }) };
}

/** Reports each fault in `match` to `complain`. A match with a fault matches nothing. */
export function compileMatch(match: Record<string, unknown>, complain: Complain = () => undefined): Matcher {
  let sound = true;
  const fault: Complain = (path, message) => {
    sound = false;
    complain(path, message);
  };
  const clauses = flatten(match).flatMap(([fact, source, path]): Clause[] => {
    const type = factType(fact);
    if (!type) {
      fault(path, whyNoFact(fact));
      return [];
    }
    const sizes: number[] = [];
    const condition = compileCondition(source, type, { path, complain: fault, sizes });
    return [{ fact, type, condition, sizes, fromInventory: isInventoryFact(fact) }];
  });
  const usesInventory = clauses.some((clause) => clause.fromInventory);
  return {
    usesInventory,
    requirements: clauses.flatMap(({ fact, type, condition: { needs } }) =>
      needs && !type.list ? { fact, needs } : [],
    ),
    matches(facts) {
      for (const { fact, condition } of clauses) if (!condition.holds(facts(fact))) return false;
      return sound;
    },
    mismatches: (facts) =>
      clauses.flatMap((clause) => {
        const found = facts(clause.fact);
        return clause.condition.holds(found) ? [] : compared(found, clause);
      }),
    checks: (facts) =>
      clauses.map((clause) => {
        const found = facts(clause.fact);
        return { ...compared(found, clause), holds: clause.condition.holds(found) };
      }),
    needsInventory(facts) {
      if (!sound || !usesInventory) return false;
      let lacking = false;
      for (const { fact, condition, fromInventory } of clauses) {
        const found = facts(fact);
        if (fromInventory && found === undefined) lacking = true;
        else if (!condition.holds(found)) return false;
      }
      return lacking;
    },
  };
}

export function describeMismatch({ fact, expected, found }: Mismatch): string {
  return `${fact} is ${found ?? "unknown"}, expected ${expected}`;
}
