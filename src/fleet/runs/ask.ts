// Runs that somebody asks for by name: with `run`, with `install`, or from a machine's menu.
import { Refusal } from "../../documents/problems.js";
import type { Workflow } from "../../resources/kinds.js";
import type { Transaction } from "../../store/transaction.js";
import { didYouMean } from "../../text/spelling.js";
import { checked } from "../machine/due-work.js";
import { hardwareMeant } from "../machine/may-write.js";
import { whyForce } from "../machine/next-boot.js";
import { MachineContext } from "../machine/context.js";
import { overwrites, workflowFor, type Work } from "../machine/work.js";
import { occupiedBy, uuidOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { firstWriteOf } from "../render/writes.js";
import { cancelRun, machineOf, openRun } from "./run.js";

export const refusal = ({ spec }: MachineRecord, why: string): Refusal =>
  new Refusal("conflict", `Machine "${spec.name}" ${why}`);

/** A boot step's config may partition, which isn't known until it is rendered. */
const mayNeedForce = (workflow: Workflow): boolean =>
  overwrites(workflow) || workflow.steps.some((step) => step.do === "boot" && step.bootProfile !== undefined);

/** What the workflow could cost the machine, to follow its name. */
export function stakeIn(machine: MachineRecord, context: MachineContext, workflow: Workflow): string | undefined {
  if (occupiedBy(machine.lifecycle.failure) && firstWriteOf(workflow) !== undefined) return "is Occupied";
  return overwrites(workflow) ? whyForce(machine, context) : undefined;
}

/** Opens a Run that no rule chose, and returns the machine as it then is. If it refuses, it has changed nothing. */
export function ask(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  asked: Pick<Work, "workflow" | "forced" | "install" | "retried">,
): MachineRecord {
  const context = new MachineContext(registry, tx, machine);
  const work = { ...asked, cause: "asked" } as const;
  const workflow = workflowFor(context.catalog, work);
  if (!workflow) {
    const { workflow: name, install } = asked;
    const hint = context.catalog.system(name)
      ? ` \`bootsmith install ${name}\` installs that system.`
      : didYouMean(name, context.catalog.workflows.keys());
    const absent = install ? `OperatingSystem "${install.step.os}"` : `Workflow "${name}"`;
    throw new Refusal("missing", `${absent} doesn't exist.${hint}`);
  }
  const { name, hold } = machine.spec;
  const open = context.openRun;
  if (hold) throw refusal(machine, "is held");
  if (!context.approved || context.twin) throw refusal(machine, `needs \`bootsmith approve ${name}\` first`);
  // The inventory that shows it to whoever installs it gives way.
  if (open?.state === "Running" && !open.offered)
    throw refusal(machine, `is running workflow "${open.workflow}": wait for that, or \`bootsmith cancel ${name}\``);
  const stake = stakeIn(machine, context, workflow);
  const way = asked.install ? `give \`bootsmith install ${asked.install.step.os} ${name}\` again` : "use --force";
  if (stake && !asked.forced)
    throw refusal(
      machine,
      `${stake}, and workflow "${workflow.name}" may overwrite it: to run it all the same, ${way}`,
    );
  const free = cancelRun(registry, tx, machine, `workflow "${workflow.name}" was asked for`);
  const forced = (asked.forced && mayNeedForce(workflow)) || undefined;
  const forcedFor = forced && hardwareMeant(free.lifecycle, uuidOf(free));
  return machineOf(tx, openRun(registry, tx, free, checked(free, context, { ...work, forced, forcedFor })));
}
