// `bootsmith install`: one system on one machine, with no Workflow or Rule.
import { Refusal, type Problem } from "../../documents/problems.js";
import { dashed, parseMac } from "../../net/mac.js";
import { atOnce } from "../../net/slices.js";
import { HIDDEN } from "../../resources/hidden-fields.js";
import type { InstallRequest } from "../../resources/install.js";
import { Machine, titleOf } from "../../resources/kinds.js";
import { systemFor, type OperatingSystem } from "../../resources/operating-system.js";
import { Install } from "../../resources/steps.js";
import { configFormatsOf } from "../../resources/system-steps.js";
import { validate } from "../../resources/validate.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { MachineContext } from "../machine/context.js";
import { after } from "../machine/transition.js";
import { workflowFor } from "../machine/work.js";
import { hasSystem, machines, type InstallOrder, type MachineRecord } from "../records/index.js";
import { inQuarantine } from "../records/quarantine.js";
import { notFound, findMachine, requireMachine, type Registry } from "../registry.js";
import { Catalog } from "../rules/catalog.js";
import { ask, refusal, stakeIn } from "../runs/ask.js";
import { mustExist } from "../runs/run.js";
import { makeRoom } from "./apply.js";
import { audit, type Caller } from "./audit.js";
import { declareMachines } from "./machines.js";
import { askPower } from "./power.js";
import { faultOn } from "./trial-render.js";

/** The request is validated as resources with these names, which a site's own can't have. */
const CONFIG = "bootsmith-install.config";
const WORKFLOW = "bootsmith-install";

export function requireSystem(registry: Registry, reader: Reader, name: string): OperatingSystem {
  const catalog = registry.catalog(reader);
  const os = catalog.system(name);
  if (os) return os;
  throw notFound(
    "OperatingSystem",
    name,
    catalog.systems().map((one) => one.name),
  );
}

/** A config's first lines tell cloud-init and Ignition what it is, and so they tell us. */
function templateFor(os: OperatingSystem, body: string): object {
  const [usual, other] = configFormatsOf(os);
  const isOther =
    usual === "butane" ? /^\s*\{(?!\{)/.test(body) : /^(#!|#include|#cloud-boothook|content-type:)/i.test(body);
  return {
    kind: "Template",
    name: CONFIG,
    body,
    format: (isOther && other) || usual,
    literal: /^## *template:/i.test(body),
  };
}

/** Checks the request as `apply` would check a Workflow that says the same. */
export function orderOf(registry: Registry, reader: Reader, request: InstallRequest): InstallOrder {
  const { name, force, config, ...fields } = request;
  const os = requireSystem(registry, reader, request.os);
  const step = { do: "install", ...fields, config: config === undefined ? undefined : CONFIG };
  const documents = [
    { kind: "Workflow", name: WORKFLOW, steps: [step] },
    ...(config === undefined ? [] : [templateFor(os, config)]),
  ];
  const { resources, problems } = validate(documents, registry.catalog(reader).definitions);
  const placed = ({ document, path, message, textLine }: Problem): Problem =>
    document === 1
      ? { path: ["config"], message: textLine ? `line ${textLine}: ${message}` : message }
      : { path: path.slice(2), message };
  if (problems.length > 0) throw Refusal.of(problems.map(placed));
  const template = resources[1]?.resource;
  return { step: Install.parse(step), config: template?.kind === "Template" ? template : undefined };
}

/** Naming a machine for an install declares it, and a MAC that has never been seen will do. */
function declare(registry: Registry, tx: Transaction, given: string, newName: string | undefined): MachineRecord {
  const mac = parseMac(given);
  const known = mac === undefined ? requireMachine(tx, given) : findMachine(tx, given);
  if (known?.simulated) throw refusal(known, "is a pretend machine");
  const spec = known?.spec ?? { kind: "Machine", name: dashed(mac ?? ""), macs: [mac] };
  const name = newName ?? spec.name;
  const namesake = findMachine(tx, name);
  if (namesake && namesake.id !== known?.id)
    throw new Refusal("conflict", `${titleOf(namesake.spec)} is another machine`);
  if (known?.declared && name !== spec.name) throw refusal(known, "is declared, so its name is in your files");
  if (!known?.declared) {
    const parsed = Machine.safeParse({ ...spec, name });
    if (!parsed.success) throw new Refusal("invalid", parsed.error.issues[0]?.message ?? "");
    makeRoom(registry, tx, atOnce(declareMachines(registry, tx, [{ resource: parsed.data }])).added);
  }
  const machine = requireMachine(tx, name);
  // A machine that has another's UUID stays stopped until somebody who has been told of that approves it.
  const approves = !new MachineContext(registry, tx, machine).twin;
  return tx.put(machines, {
    ...(approves ? after(machine, { type: "approved", approval: "approved" }) : machine),
    confirmed: true,
  });
}

export interface Installing {
  readonly machine: MachineRecord;
  /** What the machine would lose, as words that follow its name. Without `force`, nothing has then been changed. */
  readonly stake?: string;
}

/**
 * Risks that `install` asks about and `run` doesn't: `run` leaves a used disk to the look, and takes `reprovision` as
 * consent.
 */
function lesserStakeOf({ lifecycle }: MachineRecord): string | undefined {
  if (lifecycle.disk === "occupied") return "has a disk that isn't blank";
  if (hasSystem(lifecycle)) return "has a system";
  return lifecycle.consent && `had \`${lifecycle.consent.by}\`, so its disks won't be looked at`;
}

function installIn(
  registry: Registry,
  tx: Transaction,
  given: string,
  request: InstallRequest,
  dryRun: boolean,
  by: Caller | undefined,
  reboot: boolean,
): Installing {
  const install = { ...orderOf(registry, tx, request), withoutSecrets: by?.role === "operator" || undefined };
  const machine = declare(registry, tx, given, request.name);
  const context = new MachineContext(registry, tx, machine);
  const { arch } = machine.boot ?? {};
  if (arch && !systemFor(requireSystem(registry, tx, request.os), arch))
    throw refusal(machine, `is ${arch}, for which ${request.os} has nothing`);
  const work = { workflow: `install ${request.os}`, install };
  const workflow = mustExist(workflowFor(context.catalog, { ...work, cause: "asked" }));
  const stake = stakeIn(machine, context, workflow) ?? lesserStakeOf(machine);
  const tried = new Catalog(
    [
      ...context.catalog.definitions.filter(({ kind }) => kind !== "Secret" || !install.withoutSecrets),
      install.config ?? [],
      { ...workflow, name: WORKFLOW, steps: [install.step] },
    ].flat(),
  );
  const fault = faultOn(tx, tried, machine, WORKFLOW);
  if (fault) throw new Refusal("invalid", fault.replace(new RegExp(`[Tt]emplate "${CONFIG}"`), "config"));
  if (stake && !request.force && !dryRun)
    throw refusal(machine, `${stake}: to erase it, confirm the install with \`force\``);
  const free =
    inQuarantine(tx) && request.force ? tx.put(machines, after(machine, { type: "unquarantined" })) : machine;
  const detail = `${request.os}${request.force ? ", forced" : ""}${reboot ? ", reboot" : ""}`;
  const { os: _os, force: _force, config, ...asked } = request;
  const fields = Object.entries({ ...asked, config: config && HIDDEN }).flatMap(([key, after]) =>
    after === undefined ? [] : { path: [key], after },
  );
  audit(registry, tx, by, {
    action: "install",
    detail,
    changes: [{ kind: "Machine", name: machine.spec.name, fields }],
  });
  const opened = ask(registry, tx, free, { ...work, forced: request.force || dryRun });
  if (reboot) askPower(registry, tx, opened, "reboot", by);
  return { machine: opened, stake };
}

export async function install(
  registry: Registry,
  name: string,
  request: InstallRequest,
  dryRun = false,
  by?: Caller,
  reboot = false,
): Promise<Installing> {
  const work = (tx: Transaction): Installing => installIn(registry, tx, name, request, dryRun, by, reboot);
  return dryRun ? registry.db.preview(work) : registry.db.transact(work);
}
