import type { Matcher } from "../../match/matcher.js";
import type { Provision } from "../../resources/status.js";
import { provisions } from "../../resources/steps.js";
import type { Transaction } from "../../store/transaction.js";
import { prospectOf } from "../claims/availability.js";
import { choose } from "../machine/next-boot.js";
import { endRun, linked, openRunOf, workflowOf } from "../runs/run.js";
import { overwrites, ruleKey, workflowFor } from "../machine/work.js";
import type { Catalog } from "../rules/catalog.js";
import { claims, machines, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { mayMatchFor } from "./undecided.js";

export interface PlannedInstall extends Omit<Provision, "already"> {
  /** False if it hangs on facts that aren't known yet. */
  readonly certain: boolean;
}

function writes(catalog: Catalog, name: string | undefined): name is string {
  const workflow = name === undefined ? undefined : workflowFor(catalog, { workflow: name, cause: "rule" });
  return workflow !== undefined && overwrites(workflow);
}

/** The machine once a Run that has acted, and so goes on whatever is applied, is over. Undefined if that installs it. */
function afterRun(registry: Registry, tx: Transaction, machine: MachineRecord): MachineRecord | undefined {
  const run = openRunOf(tx, machine);
  if (!run?.acted) return machine;
  const workflow = workflowOf(tx, run);
  const repeats = workflow.repeat === "always" && run.cause !== "release";
  if (!repeats && run.cause !== "release" && provisions(workflow)) return undefined;
  // Success would make it diskless, and so keep claims from it, but a netboot may end the Run before that.
  endRun(registry, tx, run, repeats ? "Cancelled" : "Succeeded");
  return linked(tx.get(machines, machine.id));
}

/** What may overwrite the disk once more is known of the machine, or its Run is out of the way. */
function sequelFor(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  busy: boolean,
): { workflow: string; by: string } | undefined {
  const catalog = registry.catalog(tx);
  const { facts } = matchRules(tx, machine, catalog);
  const mayMatch = mayMatchFor(catalog, machine, facts);
  // What fits an idle machine as it is known would have been chosen or bound by now.
  const mayCome = (matcher: Matcher): boolean => (busy || !matcher.matches(facts)) && mayMatch(matcher);
  const claim = machine.claim && tx.get(claims, machine.claim.id)?.spec;
  const wanted = (machine.diskless ? [] : registry.backlog(tx)).find(
    (demand) => writes(catalog, demand.claim.spec.workflow) && demand.admits(machine) && mayCome(demand.matcher),
  )?.claim.spec;
  const ruled = !claim && !machine.released;
  const isDue = (workflow: string | undefined, rule?: string): boolean =>
    ruled &&
    writes(catalog, workflow) &&
    (catalog.workflows.get(workflow)?.repeat === "always" || !machine.rulesRun?.includes(ruleKey(rule)));
  const rule = catalog.enabled.find(({ name, workflow, matcher }) => isDue(workflow, name) && mayCome(matcher));
  return [
    { workflow: claim?.workflow, by: `for claim "${claim?.name ?? ""}"` },
    { workflow: wanted?.workflow, by: `for claim "${wanted?.name ?? ""}", if it fits` },
    { workflow: rule?.workflow, by: `by rule "${rule?.name ?? ""}", if it fits` },
    { workflow: busy && isDue("default") ? "default" : undefined, by: "if no rule fits" },
  ].find((next): next is { workflow: string; by: string } => writes(catalog, next.workflow));
}

/** The workflow that may overwrite the machine's disk at its next netboot. `tx` must be one that is thrown away. */
export function plannedInstallOf(
  registry: Registry,
  tx: Transaction,
  stored: MachineRecord,
): PlannedInstall | undefined {
  const machine = afterRun(registry, tx, stored);
  if (!machine) return undefined;
  const { name } = machine.spec;
  const choice = choose(registry, tx, machine);
  const work = choice.action === "run" ? choice.work : undefined;
  if (work && work.cause !== "inventory" && writes(registry.catalog(tx), work.workflow))
    return { machine: name, workflow: work.workflow, reason: choice.reason, certain: true };
  if (machine.provisioned) return undefined;
  // One that has no work is in danger only if nothing but the lack of a match keeps work from it.
  const unbarred = { ...machine, openRun: undefined, diskless: undefined };
  if (!work && prospectOf(registry, tx, unbarred).reasons.length > 0) return undefined;
  // What only looks at the machine is followed, in the same boot, by whatever else is due.
  const next = sequelFor(registry, tx, machine, work !== undefined || stored.openRun !== undefined);
  if (!next) return undefined;
  const reason = `${work ? `${choice.reason}, and then ` : ""}workflow "${next.workflow}" ${next.by}`;
  return { machine: name, workflow: next.workflow, reason, certain: false };
}
