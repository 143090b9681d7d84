import type { Facts } from "../../match/facts.js";
import { compileMatch, describeMismatch, type Matcher } from "../../match/matcher.js";
import type { HardwareProfile } from "../../resources/kinds.js";
import type { HardwareStatus } from "../../resources/status.js";
import type { MachineRecord } from "../records/index.js";
import type { Catalog } from "./catalog.js";
import type { RuleMatches } from "./matches.js";

/** True if taking inventory could change the answer. What the agent itself couldn't find stays unknown. */
export function awaitsInventory(machine: MachineRecord, matcher: Matcher, facts: Facts): boolean {
  return machine.inventory?.by !== "agent" && matcher.needsInventory(facts);
}

const compiled = new WeakMap<HardwareProfile, Matcher>();

function matcherOf(profile: HardwareProfile): Matcher {
  const matcher = compiled.get(profile) ?? compileMatch(profile.expect);
  compiled.set(profile, matcher);
  return matcher;
}

export function judge(profile: HardwareProfile, facts: Facts): HardwareStatus {
  const { name, enforce } = profile;
  const mismatches = matcherOf(profile).mismatches(facts);
  const state = mismatches.length === 0 ? "Passed" : enforce === "fail" ? "Failed" : "Warning";
  return { profile: name, state, mismatches };
}

/** Undefined if the machine has no hardware profile. */
export function hardwareOf(machine: MachineRecord, matched: RuleMatches, catalog: Catalog): HardwareStatus | undefined {
  const profile = catalog.hardwareProfiles.get(matched.hardwareProfile ?? "");
  if (!profile) return undefined;
  return awaitsInventory(machine, matcherOf(profile), matched.facts)
    ? { profile: profile.name, state: "Unknown", mismatches: [] }
    : judge(profile, matched.facts);
}

export function checksOf(matched: RuleMatches, catalog: Catalog): ReturnType<Matcher["checks"]> | undefined {
  const profile = catalog.hardwareProfiles.get(matched.hardwareProfile ?? "");
  return profile && matcherOf(profile).checks(matched.facts);
}

/** The result, as words that follow the machine's name. */
export function describeHardware({ profile, state, mismatches }: HardwareStatus): string {
  if (state === "Passed") return `passes hardware profile "${profile}"`;
  if (state === "Unknown") return `lacks the inventory that hardware profile "${profile}" needs`;
  const verb = state === "Failed" ? "fails" : "differs from";
  return `${verb} hardware profile "${profile}": ${mismatches.map(describeMismatch).join("; ")}`;
}
