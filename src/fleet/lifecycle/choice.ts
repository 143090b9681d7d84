import type { Workflow } from "../../resources/kinds.js";
import type { Reader } from "../../store/table.js";
import type { MachineRecord } from "../registry/records.js";
import type { Registry } from "../registry/registry.js";
import { standingOf } from "../registry/standing.js";
import { twinOf, vouchedFor } from "./twins.js";

/** What a machine is told when it netboots: to run a step, to poll, or to boot its disk. */
export interface Verdict {
  readonly action: "run" | "wait" | "disk";
  readonly reason: string;
}

export interface Work {
  readonly workflow: Workflow;
  readonly rule?: string;
}

export type Choice = (Verdict & { action: "run" } & Work) | (Verdict & { action: "wait" | "disk" });

/** What `rulesRun` holds for a rule, or for the `default` workflow. No rule can have that name. */
export const ruleKey = (rule: string | undefined): string => rule ?? "(default)";

export function describeWork(workflow: string, rule: string | undefined): string {
  return rule === undefined ? `workflow "${workflow}"` : `workflow "${workflow}" by rule "${rule}"`;
}

export function isApproved(registry: Registry, machine: MachineRecord): boolean {
  return vouchedFor(machine) || registry.settings.enrollment === "open";
}

/** Which workflow a machine should start now. Every way to a wiped disk passes through here. */
export function choose(registry: Registry, reader: Reader, machine: MachineRecord): Choice {
  const { name } = machine.spec;
  const idle = (reason: string): Choice => ({ action: machine.chosen ? "wait" : "disk", reason });
  if (machine.provisioned)
    return { action: "disk", reason: `it is provisioned; \`bootsmith reprovision ${name}\` changes that` };
  if (machine.failure && machine.installed === "probably") {
    const ways = `if it works, declare it with \`provisioned: true\`; \`bootsmith retry ${name}\` installs it again`;
    return { action: "disk", reason: `${machine.failure}. It had its config, so it may have a system: ${ways}` };
  }
  if (machine.failure)
    return { action: "wait", reason: `${machine.failure}; \`bootsmith retry ${name}\` starts again` };
  if (machine.spec.hold) return idle("it is held");
  const approval = `\`bootsmith approve ${name}\``;
  const twin = twinOf(reader, machine);
  if (twin) {
    const reason = `it has the UUID of ${twin}, so it is probably that machine's second NIC; if it isn't, ${approval}`;
    return { action: "disk", reason };
  }

  const catalog = registry.catalog(reader);
  const offers = [...standingOf(machine, catalog).rules, { name: undefined, workflow: "default" }];
  for (const { name: rule, workflow: workflowName } of offers) {
    const workflow = workflowName === undefined ? undefined : catalog.workflows.get(workflowName);
    if (!workflow || (workflow.repeat === "once" && machine.rulesRun?.includes(ruleKey(rule)))) continue;
    if (rule === undefined && registry.networkOf(machine)?.mode === "proxy" && !vouchedFor(machine)) {
      return idle(`no rule matches, and on a proxy network the default workflow needs ${approval}`);
    }
    const work = describeWork(workflow.name, rule);
    if (!isApproved(registry, machine)) return { action: "wait", reason: `${work} needs ${approval}` };
    return { action: "run", reason: work, workflow, rule };
  }
  return idle(machine.rulesRun?.length ? "every rule that matches has run" : "no rule with a workflow matches");
}
