import { didYouMean } from "../facts/spelling.js";
import { compileCondition, isMap, type Complain, type Condition, type Path } from "./condition.js";
import { FACT_NAMES, factType, type Facts, type FactType } from "./facts.js";

export interface Mismatch {
  readonly fact: string;
  readonly expected: string;
  /** Absent if the fact is unknown. */
  readonly found?: string;
}

export interface Matcher {
  matches(facts: Facts): boolean;
  /** Every condition that fails; none if it matches. */
  mismatches(facts: Facts): Mismatch[];
}

interface Clause {
  readonly fact: string;
  readonly type: FactType;
  readonly condition: Condition;
}

/** `labels: { pool: ci }` is another way to write `labels.pool: ci`. */
function flatten(match: Record<string, unknown>): [fact: string, source: unknown, path: Path][] {
  return Object.entries(match).flatMap(([fact, source]): [string, unknown, Path][] =>
    fact === "labels" && isMap(source) && Object.keys(source).length > 0
      ? Object.entries(source).map(([key, inner]) => [`labels.${key}`, inner, [fact, key]])
      : [[fact, source, [fact]]],
  );
}

const valuesOf = (facts: Facts, fact: string): readonly string[] => [facts(fact) ?? []].flat();

function holds({ fact, type, condition }: Clause, facts: Facts): boolean {
  // MACs and OUIs are stored in their canonical spelling.
  const found = valuesOf(facts, fact);
  return condition.holds(type.bytes ? found : found.map((text) => type.canonical(text) ?? text));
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
    if (type) return [{ fact, type, condition: compileCondition(source, type, path, fault) }];
    if (fact === "labels") fault(path, "must hold at least one key and its value, as in { pool: ci }");
    else fault(path, `isn't a fact.${didYouMean(fact, FACT_NAMES) || ` There are: ${FACT_NAMES.join(", ")}.`}`);
    return [];
  });
  return {
    matches: (facts) => sound && clauses.every((clause) => holds(clause, facts)),
    mismatches: (facts) =>
      clauses
        .filter((clause) => !holds(clause, facts))
        .map(({ fact, condition }) => {
          const found = valuesOf(facts, fact);
          return { fact, expected: condition.expected, ...(found.length > 0 && { found: found.join(", ") }) };
        }),
  };
}

export function describeMismatch({ fact, expected, found }: Mismatch): string {
  return `${fact} is ${found ?? "unknown"}, expected ${expected}`;
}
