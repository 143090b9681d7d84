import type { Reader } from "../../store/table.js";
import { isApproved, twinOf, vouchedFor } from "./approval.js";
import type { Catalog } from "../rules/catalog.js";
import { isQuarantined } from "../records/quarantine.js";
import { isSpokenFor, runs, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import { checked, hardwareWork, interestIn, ruleWork } from "./due-work.js";
import { describeWork, overwrites, workflowFor, type Work } from "./work.js";

/** What a machine is told when it netboots: to run a step, to poll, or to boot its disk. */
export interface Verdict {
  readonly action: "run" | "wait" | "disk";
  readonly reason: string;
}

export type Choice = (Verdict & { action: "run"; work: Work }) | (Verdict & { action: "wait" | "disk" });

/** The work of an open Run that somebody asked for, unless its workflow has since become more than they agreed to. */
function askedWork(reader: Reader, catalog: Catalog, machine: MachineRecord): Work | undefined {
  const run = machine.openRun === undefined ? undefined : reader.get(runs, machine.openRun);
  const workflow = run?.cause === "asked" ? workflowFor(catalog, run) : undefined;
  if (!run || !workflow || machine.spec.hold) return undefined;
  if (overwrites(workflow) && (isSpokenFor(machine) || isQuarantined(reader, machine)) && !run.forced) return undefined;
  const work = { workflow: run.workflow, cause: run.cause, forced: run.forced };
  return checked(catalog, machine, matchRules(reader, machine, catalog), work);
}

const approvalOf = ({ spec }: MachineRecord): string => `\`bootsmith approve ${spec.name}\``;

const idle = (machine: MachineRecord, reason: string): Choice => ({
  action: machine.chosen && !machine.released ? "wait" : "disk",
  reason,
});

/** Why the rules may not touch the machine. */
function barrier(reader: Reader, machine: MachineRecord): Choice | undefined {
  const { name } = machine.spec;
  if (machine.provisioned) {
    const again = `\`bootsmith retry ${name}\` runs it again${machine.rerun?.forced ? ", over the system" : ""}`;
    const failure = machine.failure === undefined ? "" : `${machine.failure}; ${again}; `;
    return { action: "disk", reason: `${failure}it is provisioned; \`bootsmith reprovision ${name}\` changes that` };
  }
  if (machine.failure && machine.installed === "probably") {
    const ways = `if it works, declare it with \`provisioned: true\`; \`bootsmith retry ${name}\` installs it again`;
    return { action: "disk", reason: `${machine.failure}. It had its config, so it may have a system: ${ways}` };
  }
  if (machine.failure)
    return { action: "wait", reason: `${machine.failure}; \`bootsmith retry ${name}\` starts again` };
  if (machine.spec.hold) return idle(machine, "it is held");
  const twin = twinOf(reader, machine);
  if (!twin) return undefined;
  const reason = `it has the UUID of ${twin}, so it is probably that machine's second NIC; if it isn't, ${approvalOf(machine)}`;
  return { action: "disk", reason };
}

function nextWork(registry: Registry, reader: Reader, machine: MachineRecord): Work | Choice {
  const catalog = registry.catalog(reader);
  const matched = matchRules(reader, machine, catalog);
  if (machine.releasing) {
    const { workflow, claim } = machine.releasing;
    return checked(catalog, machine, matched, { workflow, cause: "release", claim });
  }
  const { first, last, reserved } = interestIn(registry, reader, machine, matched);
  if (first) return first;
  if (machine.released) {
    const way = `\`bootsmith reprovision ${machine.spec.name}\` hands it back to the rules`;
    return last ?? idle(machine, (machine.claim && reserved) ?? `a claim released it, and another may have it; ${way}`);
  }
  const offered = ruleWork(catalog, machine, matched, reserved !== undefined);
  const shared = offered?.cause === "default" && registry.networkOf(machine)?.mode === "proxy" && !vouchedFor(machine);
  const work = (shared ? undefined : offered) ?? last ?? hardwareWork(catalog, machine, matched);
  if (work) return work;
  if (reserved !== undefined) {
    const approval = isApproved(registry, machine) ? "" : `, and needs ${approvalOf(machine)}`;
    return { action: "wait", reason: reserved + approval };
  }
  if (shared)
    return idle(machine, `no rule matches, and on a proxy network the default workflow needs ${approvalOf(machine)}`);
  return idle(
    machine,
    machine.rulesRun?.length ? "every rule that matches has run" : "no rule with a workflow matches",
  );
}

/** A machine that was diskless before a restore goes on as it was. */
const staysDiskless = (catalog: Catalog, machine: MachineRecord, work: Work): boolean =>
  Boolean(machine.diskless) && (work.cause === "inventory" || workflowFor(catalog, work)?.repeat === "always");

/** Which workflow a machine should start now. Every way to a wiped disk passes through here. */
export function choose(registry: Registry, reader: Reader, machine: MachineRecord): Choice {
  const asked = askedWork(reader, registry.catalog(reader), machine);
  if (asked) return { action: "run", reason: describeWork(asked), work: asked };
  const work = barrier(reader, machine) ?? nextWork(registry, reader, machine);
  if ("action" in work) return work;
  const reason = describeWork(work);
  if (isQuarantined(reader, machine) && !staysDiskless(registry.catalog(reader), machine, work)) {
    const ways = `if it was, declare it with \`provisioned: true\`; ${approvalOf(machine)} starts ${reason}`;
    return {
      action: "disk",
      reason: `it is quarantined, since it may have been installed after the backup that was restored: ${ways}`,
    };
  }
  return isApproved(registry, machine)
    ? { action: "run", reason, work }
    : { action: "wait", reason: `${reason} needs ${approvalOf(machine)}` };
}
