import { didYouMean } from "../../text/spelling.js";
import { Refusal } from "../../documents/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { freshBinding } from "../claims/bind.js";
import { isApproved, twinOf } from "../machine/approval.js";
import { inQuarantine, isQuarantined } from "../records/quarantine.js";
import { bindings, machines, type MachineRecord } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { trusting } from "../runs/nics.js";
import { checked } from "../machine/due-work.js";
import { cancelRun, endToken, linked, mayHaveSystem, NO_FAILURE, openRun, openRunOf } from "../runs/run.js";
import { stopRun } from "../runs/steps.js";
import { overwrites, workflowFor, type Work } from "../machine/work.js";

type Action = (
  machine: MachineRecord,
  registry: Registry,
  tx: Transaction,
) => { changed: MachineRecord; message: string };

/** Why overwriting the machine's disk takes --force, to follow its name. */
function stakeOf(tx: Transaction, machine: MachineRecord): string | undefined {
  if (mayHaveSystem(tx, machine)) return machine.claim ? "is claimed" : "has a system";
  return isQuarantined(tx, machine) ? "is quarantined, so it may have a system newer than the backup" : undefined;
}

/** Opens a Run that no rule chose, and returns the machine as it then is. */
function ask(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  asked: Pick<Work, "workflow" | "forced">,
): MachineRecord {
  const catalog = registry.catalog(tx);
  const work = { ...asked, cause: "asked" } as const;
  const workflow = workflowFor(catalog, work);
  if (!workflow) {
    const hint = didYouMean(asked.workflow, catalog.workflows.keys());
    throw new Refusal("missing", `Workflow "${asked.workflow}" doesn't exist.${hint}`);
  }
  const { name, hold } = machine.spec;
  const refusal = (why: string): Refusal => new Refusal("conflict", `Machine "${name}" ${why}`);
  const open = openRunOf(tx, machine);
  if (hold) throw refusal("is held");
  if (!isApproved(registry, machine) || twinOf(tx, machine)) throw refusal(`needs \`bootsmith approve ${name}\` first`);
  if (open?.state === "Running")
    throw refusal(`is running workflow "${open.workflow}": wait for that, or \`bootsmith cancel ${name}\``);
  const stake = overwrites(workflow) ? stakeOf(tx, machine) : undefined;
  if (stake && !asked.forced)
    throw refusal(`${stake}, and workflow "${workflow.name}" may overwrite it: to run it all the same, use --force`);
  const free = cancelRun(registry, tx, machine, `workflow "${workflow.name}" was asked for`);
  const forced = Boolean(stake) || undefined;
  openRun(registry, tx, free, checked(catalog, free, matchRules(tx, free, catalog), { ...work, forced }));
  return tx.put(machines, { ...linked(tx.get(machines, machine.id)), confirmed: true });
}

const approve: Action = (machine) => ({ changed: { ...trusting(machine), approved: true }, message: "approved" });

const retry: Action = (machine, registry, tx) => {
  const { name } = machine.spec;
  if (!machine.failure) {
    const hint = machine.provisioned ? `; to install it again, use \`bootsmith reprovision ${name}\`` : "";
    throw new Refusal("conflict", `Machine "${name}" hasn't failed${hint}`);
  }
  const cleared = tx.put(machines, { ...machine, ...NO_FAILURE });
  const { rerun } = machine;
  // Its values stay. Its config is made again, since a corrected Template may be what the retry is for.
  const binding = rerun ? undefined : tx.get(bindings, machine.id);
  if (binding) tx.put(bindings, { ...binding, frozen: undefined, config: { state: "Pending" } });
  const again = rerun && workflowFor(registry.catalog(tx), { ...rerun, cause: "asked" });
  const changed = again ? ask(registry, tx, cleared, rerun) : cleared;
  return { changed, message: "cleared to try again" };
};

const reprovision: Action = (machine, registry, tx) => {
  const binding = tx.get(bindings, machine.id);
  if (binding) tx.put(bindings, freshBinding(binding));
  const stopped = cancelRun(registry, tx, machine, "the machine is to be reprovisioned");
  // Or its last system could go on fetching a config whose values have been dropped.
  if (binding && stopped.grant !== undefined) endToken(tx, stopped.grant);
  return {
    changed: {
      ...stopped,
      ...NO_FAILURE,
      provisioned: undefined,
      diskless: undefined,
      released: undefined,
      rulesRun: undefined,
      claim: machine.claim && { ...machine.claim, done: undefined, ownsSystem: undefined },
    },
    message: `handed back to ${binding ? "its claim" : "the rules"}, which may overwrite its disk at its next netboot`,
  };
};

/** A started Run fails, which stops the machine: were it only cancelled, the rules would start it again at once. */
const cancel: Action = (machine, registry, tx) => {
  const { name } = machine.spec;
  const run = openRunOf(tx, machine);
  if (machine.releasing && run?.cause !== "asked") {
    const changed = { ...cancelRun(registry, tx, machine, "somebody cancelled it"), releasing: undefined };
    return { changed, message: `workflow "${machine.releasing.workflow}", which its release asked for, was cancelled` };
  }
  if (!run) throw new Refusal("conflict", `Machine "${name}" has no open Run`);
  if (run.cause === "asked" && !run.acted) cancelRun(registry, tx, machine, "somebody cancelled it");
  else if (run.state === "Running") stopRun(registry, tx, run, "somebody cancelled it");
  else
    throw new Refusal(
      "conflict",
      `Machine "${name}" would be given that Run again: change its rule or claim, or hold the machine`,
    );
  return {
    changed: linked(tx.get(machines, machine.id)),
    message: `its Run of workflow "${run.workflow}" was cancelled`,
  };
};

const ACTIONS = { approve, retry, reprovision, cancel };
export type ActionName = keyof typeof ACTIONS;
export const ACTION_NAMES = Object.keys(ACTIONS) as ActionName[];

export function act(registry: Registry, action: ActionName, name: string): Promise<MachineRecord> {
  return registry.db.transact((tx) => {
    // Before the action, or the quarantine would refuse the Run that a `retry` asks for again.
    const cleared = action !== "cancel" && inQuarantine(tx) ? { cleared: true } : {};
    const { changed, message } = ACTIONS[action]({ ...requireMachine(tx, name), ...cleared }, registry, tx);
    registry.announce(tx, changed, { type: action, message });
    return tx.put(machines, { ...changed, ...cleared, confirmed: true });
  });
}

export function runWorkflow(
  registry: Registry,
  name: string,
  workflow: string,
  force: boolean,
): Promise<MachineRecord> {
  return registry.db.transact((tx) => ask(registry, tx, requireMachine(tx, name), { workflow, forced: force }));
}
