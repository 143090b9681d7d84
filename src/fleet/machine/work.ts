import type { Workflow } from "../../resources/kinds.js";
import { provisions, Step, writesDisk } from "../../resources/steps.js";
import { installsNothing } from "../../resources/system-steps.js";
import { changed } from "../../store/table.js";
import type { MachineRecord, RunRecord } from "../records/index.js";
import type { Catalog } from "../rules/catalog.js";
import { isDiscoverable } from "../rules/discovery.js";

/** What a Run is for. */
export type Work = Pick<
  RunRecord,
  | "workflow"
  | "cause"
  | "rule"
  | "claim"
  | "hardwareProfile"
  | "inventoryFirst"
  | "forced"
  | "forcedFor"
  | "twin"
  | "install"
  | "offered"
  | "retried"
>;

export const TAKE_INVENTORY = Step.parse({ do: "inventory" });
const CHECK_HARDWARE = Step.parse({ do: "assert" });

export const INVENTORY: Workflow = { kind: "Workflow", name: "inventory", repeat: "once", steps: [TAKE_INVENTORY] };

/** `inventory`, the `install` command and a system that installs nothing need no Workflow. */
export function workflowFor(catalog: Catalog, { workflow: name, cause, install }: Work): Workflow | undefined {
  if (cause === "inventory") return INVENTORY;
  const only = (step: Step): Workflow => catalog.runnable({ kind: "Workflow", name, repeat: "once", steps: [step] });
  if (install) return catalog.system(install.step.os) && only(install.step);
  const defined = catalog.workflows.get(name) ?? (name === INVENTORY.name ? INVENTORY : undefined);
  const os = defined || cause !== "asked" ? undefined : catalog.system(name);
  return os && installsNothing(os) ? only(Step.parse({ do: "boot", os: name })) : defined;
}

/** Whether the workflow replaces the machine's system, on its disk or in memory. */
export const overwrites = (workflow: Workflow): boolean => provisions(workflow) || workflow.steps.some(writesDisk);

/** The workflow with the steps that look at the machine before anything is done to it. */
export function withChecks(
  catalog: Catalog,
  machine: MachineRecord,
  workflow: Workflow,
  work: Work & Pick<RunRecord, "looks">,
): Workflow {
  const steps = [...workflow.steps];
  /** Makes sure that the step at `index` is an inventory, if there can be one, and returns the index after that. */
  const inventoryAt = (index: number): number => {
    if (steps[index]?.do !== "inventory" && isDiscoverable(catalog, machine)) steps.splice(index, 0, TAKE_INVENTORY);
    return index + Number(steps[index]?.do === "inventory");
  };
  if (work.hardwareProfile !== undefined) {
    const index = inventoryAt(0);
    const next = steps[index];
    const given = next?.do === "assert" && (next.hardwareProfile ?? work.hardwareProfile) === work.hardwareProfile;
    if (!given) steps.splice(index, 0, CHECK_HARDWARE);
  } else if (work.inventoryFirst) {
    inventoryAt(0);
  } else if (overwrites(workflow) || steps.some((step) => step.do === "assert")) {
    // The discovery OS is up for that step anyway. Its inventory joins the other NICs before there is a system to lose.
    const first = steps.findIndex((step) => step.do !== "boot" || writesDisk(step));
    if (first >= 0) inventoryAt(first);
  }
  if (work.looks) inventoryAt(0);
  return steps.length === workflow.steps.length ? workflow : changed(workflow, { steps });
}

export const isSameWork = (a: Work, b: Work): boolean =>
  a.workflow === b.workflow &&
  a.cause === b.cause &&
  a.rule === b.rule &&
  a.claim === b.claim &&
  a.hardwareProfile === b.hardwareProfile;

/** What `rulesRun` holds for a rule, or for the `default` workflow. No rule can have that name. */
export const ruleKey = (rule: string | undefined): string => rule ?? "(default)";

export function describeWork({
  workflow,
  cause,
  rule,
  claim = "",
  hardwareProfile,
  forced,
  twin,
  offered,
}: Work): string {
  if (cause === "asked")
    return `workflow "${workflow}", as was asked${forced ? ", which may overwrite its system" : ""}`;
  if (cause === "claim") return `workflow "${workflow}" for claim "${claim}"`;
  if (cause === "release") return `workflow "${workflow}", since claim "${claim}" released it`;
  if (cause !== "inventory") return `workflow "${workflow}"${rule === undefined ? "" : ` by rule "${rule}"`}`;
  if (offered) return "inventory, since `bootsmith install` waits for a new machine";
  if (twin !== undefined) return `inventory, to tell it from ${twin}, which has its UUID`;
  return hardwareProfile === undefined
    ? `inventory, which ${claim ? `claim "${claim}"` : "a rule"} needs`
    : `inventory, for hardware profile "${hardwareProfile}"`;
}
