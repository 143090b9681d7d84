import { isInventoryFact, type Facts } from "../../match/facts.js";
import type { Matcher, Mismatch } from "../../match/matcher.js";
import type { MachineRecord } from "../records/index.js";
import type { Catalog, CompiledRule } from "./catalog.js";

/** What a netboot tells of a machine. */
const BOOT_FACTS = new Set(["arch", "firmware", "subnet", "circuitId", "uuid", "model", "serial"]);

function isToCome(machine: MachineRecord, facts: Facts, fact: string): boolean {
  if (BOOT_FACTS.has(fact) && !machine.boot?.firmware) {
    // An installed system's lease doesn't say where its firmware will ask.
    if (fact === "subnet" || fact === "circuitId" || facts(fact) === undefined) return true;
  }
  return isInventoryFact(fact) && machine.inventory?.by !== "agent" && facts(fact) === undefined;
}

interface PossibleMatches {
  /** Whether a match holds, or may once the machine has netbooted and its inventory has been taken. */
  readonly mayMatch: (matcher: Matcher) => boolean;
  /** In priority order: every enabled rule that may match, and perhaps some that can't. */
  readonly candidates: readonly CompiledRule[];
}

export function possibleMatchesOf(catalog: Catalog, machine: MachineRecord, facts: Facts): PossibleMatches {
  const isOpen = (fact: string): boolean =>
    isToCome(machine, facts, fact) || (catalog.givenLabels.has(fact) && facts(fact) === undefined);
  const labelling = new Set<CompiledRule>();
  const mayBeLabelled = (matcher: Matcher, { fact, found }: Mismatch): boolean =>
    fact.startsWith("labels.") &&
    found === undefined &&
    [...labelling].some(({ labels }) => {
      const supposed: Facts = (name) => (name === fact ? labels?.[fact.slice("labels.".length)] : facts(name));
      return matcher.mismatches(supposed).every((mismatch) => mismatch.fact !== fact);
    });
  const mayMatch = (matcher: Matcher): boolean =>
    matcher.mismatches(facts).every((one) => isToCome(machine, facts, one.fact) || mayBeLabelled(matcher, one));
  // A rule that may match may give a label, by which another may.
  const givers = catalog.labelling.candidates(facts, isOpen);
  for (let before = -1; labelling.size > before;) {
    before = labelling.size;
    for (const rule of givers) if (!labelling.has(rule) && mayMatch(rule.matcher)) labelling.add(rule);
  }
  return { mayMatch, candidates: catalog.enabled.candidates(facts, isOpen) };
}
