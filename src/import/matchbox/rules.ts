import { join } from "node:path";
import { parseArch } from "../../net/client.js";
import { Unconvertible, type ImportResults } from "../results.js";
import { BootConverter, customLabels, SecondStage, type Site } from "./boot.js";
import { MatchboxFolder, type Group, type ReadText } from "./folder.js";
import { hostsIn, IDENTITY, type Request } from "./urls.js";

const PRIORITY_STEP = 10;

/** A Rule to write, for the machines that Matchbox gave to one group. */
interface PlannedRule {
  readonly group: Group;
  readonly name: string;
  readonly selector: ReadonlyMap<string, string>;
  /** Absent if no rule can take the group's place. */
  readonly boots?: { readonly workflow: string; readonly vars: Record<string, unknown> };
}

function conditionOf([key, value]: [string, string]): [string, string] {
  // Matchbox's `arch` is iPXE's own architecture, which is i386 under any BIOS.
  if (key === "arch") return value === "i386" ? ["firmware", "bios"] : [key, parseArch(value) ?? value];
  if (key === "hostname") return ["name", value];
  return [["mac", "uuid", "serial"].includes(key) ? key : `labels.${key}`, value];
}

/** The groups that Matchbox might choose for a request from a machine of `first`, up to one that is sure to match. */
function answering(groups: readonly Group[], first: Group, { labels, identity }: Request): Group[] {
  const fits = ([key, value]: [string, string]): boolean =>
    IDENTITY.includes(key)
      ? identity.includes(key) && (first.selector.get(key) ?? value) === value
      : labels.get(key) === value;
  const found = groups.filter(
    (group) => customLabels(group).length > 0 && group !== first && [...group.selector].every(fits),
  );
  const sure = found.findIndex(({ selector }) =>
    [...selector.keys()].every((key) => !IDENTITY.includes(key) || first.selector.has(key)),
  );
  return found.slice(0, sure < 0 ? undefined : sure + 1);
}

/** One rule for the group, or for an installer, one for each config that it may install. Those go into `installed`. */
function plan(site: Site, groups: readonly Group[], group: Group, installed: Set<Group>): PlannedRule[] {
  const planned = (second?: Group): PlannedRule => {
    const boot = new BootConverter(site, group, second);
    const own = [...(second?.selector ?? [])].filter(([key]) => IDENTITY.includes(key));
    const selector = new Map([...group.selector, ...own]);
    const name = second && selector.size > group.selector.size ? second.id : group.id;
    try {
      return { group, name, selector, boots: { workflow: boot.convert(), vars: boot.vars } };
    } catch (error) {
      if (!(error instanceof Unconvertible)) throw error;
      site.results.note((second ?? group).origin, `the group isn't carried over: ${error.message}`);
      return { group, name, selector };
    }
  };
  try {
    return [planned()];
  } catch (error) {
    if (!(error instanceof SecondStage)) throw error;
    const seconds = answering(groups, group, error.request);
    for (const second of seconds) installed.add(second);
    // Matchbox passes over labels that no group selects.
    if (seconds.length === 0) return [planned(group)];
    const rules = seconds.map(planned);
    if (rules.some(({ selector }) => selector.size === group.selector.size)) return rules;
    site.results.note(
      group.origin,
      "it is carried over only for the machines that have a group for their second stage",
    );
    return [...rules, { group, name: group.id, selector: group.selector }];
  }
}

const overlap = (a: PlannedRule, b: PlannedRule): boolean =>
  [...a.selector].every(([key, value]) => (b.selector.get(key) ?? value) === value);

/** Why each rule of one set, given in order of precedence, must be switched off. */
function reasonsAgainst(rules: readonly PlannedRule[]): Map<PlannedRule, string> {
  const reasons = new Map<PlannedRule, string>();
  // Rules that are missing or off. Their machines fall through to lower rules, which Matchbox never gave them.
  const gaps: PlannedRule[] = [];
  for (const rule of rules) {
    const gap = gaps.find((higher) => overlap(higher, rule));
    if (!rule.selector.has("mac"))
      reasons.set(
        rule,
        "it has no MAC, and could boot machines that have a system. Declare those with `provisioned: true`, and then enable it",
      );
    else if (gap)
      reasons.set(
        rule,
        `the group "${gap.name}" outranks it, may match the same machine, and has no rule that is on. Enable it if that machine is to boot this`,
      );
    if (!rule.boots || reasons.has(rule)) gaps.push(rule);
  }
  return reasons;
}

function addRule(
  { group, name, selector, boots }: PlannedRule,
  priority: number,
  why: string | undefined,
  results: ImportResults,
): void {
  const match = Object.fromEntries(Array.from(selector, conditionOf));
  const labels = Object.keys(match).filter((fact) => fact.startsWith("labels."));
  const fields = {
    priority,
    enabled: why === undefined ? undefined : false,
    match,
    workflow: boots?.workflow,
    vars: Object.keys(boots?.vars ?? {}).length > 0 ? boots?.vars : undefined,
  };
  const given = results.add("Rule", name, fields, group.origin, why && `Switched off, since ${why}.`);
  if (why) results.note(group.origin, `Rule "${given}" has \`enabled: false\`, since ${why}`);
  if (labels.length > 0)
    results.note(group.origin, `Matchbox had ${labels.join(" and ")} from a URL. Here, give the machines that label`);
  if (selector.has("serial"))
    results.note(group.origin, "a serial number comes from inventory, which needs the discovery OS");
  if (selector.has("hostname"))
    results.note(group.origin, "the hostname is matched against a Machine's name, so declare one");
}

function hostsOf(folder: MatchboxFolder, groups: readonly Group[]): Set<string> {
  const argsOf = ({ profile }: Group): readonly string[] => {
    try {
      return folder.profile(profile).args;
    } catch (error) {
      if (error instanceof Unconvertible) return [];
      throw error;
    }
  };
  return new Set(groups.flatMap(argsOf).flatMap(hostsIn));
}

/** `path` is the data folder, `root`, or one set of groups in it. */
export function readMatchbox(root: string, path: string, readText: ReadText, results: ImportResults): void {
  const folder = new MatchboxFolder(root, readText, results);
  const sets = folder.groupSets(path);
  const site = { folder, results, hosts: hostsOf(folder, sets.flat()), verdicts: new Map<string, string>() };
  const all = sets.flatMap((groups) => {
    const installed = new Set<Group>();
    // Whether a group with labels is a second stage is known only once the others have been read.
    const plans = new Map<Group, PlannedRule[]>();
    for (const group of groups.toSorted((a, b) => customLabels(a).length - customLabels(b).length))
      if (!installed.has(group)) plans.set(group, plan(site, groups, group, installed));
    const rules = groups.flatMap((group) => plans.get(group) ?? []);
    const reasons = reasonsAgainst(rules);
    return rules.filter(({ boots }) => boots).map((rule) => ({ rule, why: reasons.get(rule) }));
  });
  all.forEach(({ rule, why }, index) => addRule(rule, (all.length - index) * PRIORITY_STEP, why, results));
  for (const { selector, origin } of sets.flat()) {
    const mac = selector.get("mac");
    if (mac !== undefined) results.addMachine({ macs: [mac] }, origin, "implied");
  }
  folder.noteUnused();
  results.note({ file: join(root, "assets") }, "files aren't copied: serve with this folder as --assets");
}
