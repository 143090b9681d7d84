// Warnings of what would keep machines from booting resources that are valid.
import type { Problem } from "../../documents/problems.js";
import { parseMac } from "../../net/mac.js";
import { inSlices, mapping, slices } from "../../net/slices.js";
import { isDefinition, titleOf, type Definition, type Machine } from "../../resources/kinds.js";
import { filesOf, referencesOf } from "../../resources/references.js";
import { problemIn, type Given } from "../../resources/validate.js";
import type { Entry } from "../../store/contract.js";
import { Reader } from "../../store/table.js";
import { newMachine } from "../machine/transition.js";
import { claims, definitionId, machines, type MachineRecord } from "../records/index.js";
import { Catalog } from "../rules/catalog.js";
import { matchRules } from "../rules/matches.js";
import { ruleObstacles, workflowObstacle } from "./platforms.js";
import { TrialRenders } from "./trial-render.js";

/** How many machines are tried. Each takes a render, and a fault seldom misses the first thousand. */
const MACHINES_TRIED = 1000;
/**
 * A machine that has never netbooted may need a render for each workflow. Past this many, only workflows that a machine
 * is sure to get are tried.
 */
const RENDERS = 5000;

/** What a daemon has already. Without it, the given resources are the whole site. */
export interface Existing {
  readonly reader: Reader;
  readonly definitions: readonly Definition[];
  hasAsset?(path: string): Promise<boolean>;
}

class NoRecords extends Reader {
  protected entry(): undefined {
    return undefined;
  }

  protected entries(): Iterable<[string, Entry]> {
    return [];
  }
}

async function missingFiles(given: readonly Given[], catalog: Catalog, existing: Existing): Promise<Problem[]> {
  const downloads = catalog.definitions.flatMap((one) => (one.kind === "Asset" ? one.path : []));
  // A path may go through an ISO.
  const isComing = (path: string): boolean => downloads.some((file) => `${path}/`.startsWith(`${file}/`));
  const warnings: Problem[] = [];
  for (const one of given)
    for (const [field, path] of filesOf(one.resource))
      if (!isComing(path) && (await existing.hasAsset?.(path)) === false)
        warnings.push(problemIn(one, field, `${path} isn't in the assets folder, and no Asset downloads it`));
  return warnings;
}

/** The declared machines as they will be, and then the others that a changed definition may concern. */
function* machinesToTry(given: readonly Given[], reader: Reader): Generator<MachineRecord> {
  const declared = given.flatMap(({ resource }): Machine | never[] => (resource.kind === "Machine" ? resource : []));
  const seen = new Set<string>();
  for (const spec of declared) {
    const stored = reader.find(machines, "name", spec.name) ?? reader.find(machines, "mac", spec.macs[0] ?? "");
    if (stored) seen.add(stored.id);
    yield stored ? { ...stored, spec } : newMachine(spec.name, spec);
  }
  if (declared.length === given.length) return;
  for (const machine of [...reader.list(machines, { limit: MACHINES_TRIED })])
    if (!seen.has(machine.id) && (machine.declared || machine.boot)) yield machine;
}

export async function readinessWarnings(
  given: readonly Given[],
  existing: Existing = { reader: new NoRecords(), definitions: [] },
): Promise<Problem[]> {
  const { reader } = existing;
  const byTitle = new Map<string, Given>();
  await inSlices(mapping(given, (one) => byTitle.set(titleOf(one.resource), one)));
  const pause = slices();
  const resources = given.map(({ resource }) => resource);
  const defined = resources.filter(isDefinition);
  const catalog = new Catalog([
    ...new Map([...existing.definitions, ...defined].map((one) => [definitionId(one), one])).values(),
  ]);
  await pause();
  const warnings = await missingFiles(given, catalog, existing);
  await pause();

  /** The given resource to blame for a rule: itself, or what it leads to. */
  const blamed = (rule: Definition): Given | undefined => {
    const workflow = rule.kind === "Rule" ? catalog.workflows.get(rule.workflow ?? "") : undefined;
    const parts = [rule, ...referencesOf(rule), ...(workflow ? referencesOf(workflow) : [])];
    return parts.flatMap((part) => byTitle.get(titleOf(part)) ?? [])[0];
  };
  const told = new Set<string>();
  const warn = (rule: Definition, field: string, message: string): void => {
    const one = told.has(`${rule.name} ${field}`) ? undefined : blamed(rule);
    told.add(`${rule.name} ${field}`);
    if (one?.resource.kind === "Rule") warnings.push(problemIn(one, [field], message));
    else if (one) warnings.push(problemIn(one, [], `the ${field} of ${titleOf(rule)} ${message}`));
  };
  for (const rule of defined.length > 0 ? catalog.enabled.items.filter(blamed) : []) {
    for (const [field, message] of ruleObstacles(catalog, rule)) warn(rule, field, message);
    await pause();
  }

  const candidates = new Map(
    resources.flatMap((one) =>
      one.kind === "Claim" ? (one.candidates ?? []).map((name) => [parseMac(name) ?? name, one] as const) : [],
    ),
  );
  const renders = new TrialRenders(reader, catalog, byTitle);
  let [tried, rendered] = [0, 0];
  for (const machine of machinesToTry(given, reader)) {
    const { spec, lifecycle, boot } = machine;
    const holder = lifecycle.claim && reader.get(claims, lifecycle.claim.id)?.spec;
    const changed = holder && byTitle.get(titleOf(holder))?.resource;
    const wanting = [spec.name, ...spec.macs].flatMap((name) => candidates.get(name) ?? [])[0];
    const claim = changed?.kind === "Claim" ? changed : (holder ?? wanting);
    for (const rendering = renders.add(machine, claim, rendered >= RENDERS); !rendering.next().done; rendered++)
      await pause();

    const rule =
      boot?.firmware && !claim ? matchRules(reader, machine, catalog).rules.find((one) => one.workflow) : undefined;
    const workflow = catalog.workflows.get(rule?.workflow ?? "");
    const obstacle = boot && workflow && lifecycle.disk !== "installed" && workflowObstacle(catalog, workflow, boot);
    if (rule && obstacle) warn(rule, "workflow", `can't work on ${spec.name}, which this rule matches: ${obstacle}`);
    if (++tried === MACHINES_TRIED) break;
    await pause();
  }
  return [...warnings, ...renders.problems];
}
