import type { Matcher } from "../../match/matcher.js";
import type { Provision } from "../../resources/applied.js";
import { provisions } from "../../resources/steps.js";
import type { Transaction } from "../../store/transaction.js";
import { availabilityOf, canBind } from "../claims/availability.js";
import { mayWrite } from "../machine/may-write.js";
import { nextBoot } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import { after } from "../machine/transition.js";
import { overwrites, ruleKey, workflowFor, type Work } from "../machine/work.js";
import { claims, isProvisioned, uuidOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { firstWriteOf } from "../render/writes.js";
import type { Catalog } from "../rules/catalog.js";
import { hardwareOf } from "../rules/hardware.js";
import { matchRules } from "../rules/matches.js";
import { endRun, mustExist, openRunOf, workflowOf } from "../runs/run.js";
import { possibleMatchesOf } from "../rules/possible-matches.js";

export interface PlannedInstall extends Omit<Provision, "already"> {
  /** False if the install depends on facts that aren't known yet. */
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
  return endRun(registry, tx, run, repeats ? "Cancelled" : "Succeeded");
}

/** What may overwrite the disk once more is known of the machine, or its Run is out of the way. The likeliest is first. */
function* laterInstallsOf(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  busy: boolean,
): Generator<Work & { by: string }> {
  const catalog = registry.catalog(tx);
  const { facts } = matchRules(tx, machine, catalog);
  const { mayMatch, candidates } = possibleMatchesOf(catalog, machine, facts);
  // What fits an idle machine as it is known would have been chosen or bound by now.
  const mayCome = (matcher: Matcher): boolean => (busy || !matcher.matches(facts)) && mayMatch(matcher);
  const claim = machine.lifecycle.claim && tx.get(claims, machine.lifecycle.claim.id)?.spec;
  if (claim && writes(catalog, claim.workflow))
    yield { workflow: claim.workflow, cause: "claim", by: `for claim "${claim.name}"` };
  for (const compiled of new MachineContext(registry, tx, machine).pendingClaims) {
    const { name, workflow } = compiled.claim.spec;
    if (writes(catalog, workflow) && compiled.admits(machine) && mayCome(compiled.matcher))
      yield { workflow, cause: "claim", by: `for claim "${name}", if it fits` };
  }
  const ruled = !claim && (!machine.lifecycle.release || machine.lifecycle.consent?.by === "reprovision");
  const isDue = (workflow: string | undefined, rule?: string): workflow is string =>
    ruled &&
    writes(catalog, workflow) &&
    (catalog.workflows.get(workflow)?.repeat === "always" || !machine.lifecycle.rulesRun?.includes(ruleKey(rule)));
  for (const { name, workflow, matcher } of candidates) {
    if (!isDue(workflow, name) || !mayCome(matcher)) continue;
    yield { workflow, cause: "rule", by: `by rule "${name}", if it fits` };
    if (matcher.matches(facts)) return;
  }
  if (busy && isDue("default")) yield { workflow: "default", cause: "default", by: "if no rule fits" };
}

function isBarred(machine: MachineRecord, context: MachineContext): boolean {
  const { spec, lifecycle } = machine;
  const { failure, claim, release } = lifecycle;
  const unfit = hardwareOf(machine, context.matched, context.catalog)?.state === "Failed";
  return Boolean(
    spec.hold ||
    failure ||
    claim ||
    release?.onRelease ||
    unfit ||
    context.twin ||
    context.quarantined ||
    !context.approved,
  );
}

/** True if the work has no right to the disk unless it is blank. */
function needsLook(machine: MachineRecord, { catalog }: MachineContext, work: Work): true | undefined {
  const workflow = mustExist(workflowFor(catalog, work));
  const { answer } = mayWrite(machine.lifecycle, work, { workflow, uuid: uuidOf(machine) });
  return (answer === "look" && firstWriteOf(workflow) !== undefined) || undefined;
}

/** Each workflow that may overwrite the machine's disk at its next netboot. `tx` must be one that is thrown away. */
function* plannedInstallsOf(registry: Registry, tx: Transaction, stored: MachineRecord): Generator<PlannedInstall> {
  const machine = afterRun(registry, tx, stored);
  if (!machine) return;
  const context = new MachineContext(registry, tx, machine);
  const planned = (work: Work, reason: string, certain: boolean): PlannedInstall => {
    const ifBlank = needsLook(machine, context, work);
    return { machine: machine.spec.name, workflow: work.workflow, reason, ifBlank, certain };
  };
  const choice = nextBoot(machine, context);
  const work = choice.action === "run" ? choice.work : undefined;
  if (work && work.cause !== "inventory" && writes(registry.catalog(tx), work.workflow)) {
    yield planned(work, choice.reason, true);
    return;
  }
  if (isProvisioned(machine.lifecycle)) return;
  // One that has no work is in danger only if nothing but the lack of a match keeps work from it.
  if (!work && isBarred(machine, context)) return;
  // What only looks at the machine is followed, in the same boot, by whatever else is due.
  for (const next of laterInstallsOf(registry, tx, machine, work !== undefined || stored.openRun !== undefined))
    yield planned(next, `${work ? `${choice.reason}, and then ` : ""}workflow "${next.workflow}" ${next.by}`, false);
}

/** The install that is likeliest to overwrite the machine's disk. `tx` must be one that is thrown away. */
export function plannedInstallOf(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
): PlannedInstall | undefined {
  const [first] = plannedInstallsOf(registry, tx, machine);
  return first;
}

/**
 * Every install that may write the machine's disks without a look, with those of the Pending claims that it fits. `tx` must
 * be one that is thrown away.
 */
export function overwritesOf(registry: Registry, tx: Transaction, machine: MachineRecord): PlannedInstall[] {
  const { pendingClaims, catalog } = new MachineContext(registry, tx, machine);
  const availability = availabilityOf(registry, tx, machine);
  const asClaimed = pendingClaims
    .filter((compiled) => canBind(compiled, availability))
    .map(({ claim: { id } }) => after(machine, { type: "claimed", claim: { id, index: 0 } }));
  return [machine, ...asClaimed]
    .flatMap((one) => [...plannedInstallsOf(registry, tx, one)])
    .filter(({ workflow: name, ifBlank }) => {
      const workflow = catalog.workflows.get(name);
      // One that runs from memory needs no look either.
      return !ifBlank && workflow && (workflow.overwrite || firstWriteOf(workflow) !== undefined);
    });
}
