// What making a claim, or releasing one, would do.
import { Refusal } from "../../documents/problems.js";
import { mapping, type Interruptible } from "../../net/slices.js";
import type { Claim } from "../../resources/claim.js";
import type { Workflow } from "../../resources/kinds.js";
import type { ClaimPreview, ReleasePreview } from "../../resources/surveys.js";
import type { Reader } from "../../store/table.js";
import { availabilityOf, suits } from "../claims/availability.js";
import { hardwareKey } from "../claims/search.js";
import { requireClaim } from "../claims/values.js";
import { mayWrite } from "../machine/may-write.js";
import { overwrites } from "../machine/work.js";
import { hasSystem, machines, runs, uuidOf, type MachineRecord } from "../records/index.js";
import { notFound, findMachine, requireMachine, type Registry } from "../registry.js";
import { CompiledClaim } from "../rules/compiled-claim.js";
import { inventoryOf } from "../rules/matches.js";
import { releasedBy } from "../runs/release.js";
import { everyMachine } from "./every-machine.js";

const NAMED = 10;

/** Its inventory is from before any install, so what was written since comes first. */
function contentsOf(reader: Reader, machine: MachineRecord): string | undefined {
  const { system, lifecycle } = machine;
  if (hasSystem(lifecycle)) {
    if (system) return `${system.os} ${system.version}`;
    return lifecycle.writer ? `what workflow "${lifecycle.writer.workflow}" wrote` : "a system";
  }
  const used = inventoryOf(reader, machine)?.disks?.filter(({ blank }) => blank === false) ?? [];
  return used.map(({ name = "a disk", holds = "data" }) => `${name}: ${holds}`).join("; ") || undefined;
}

const writesUnseen = (machine: MachineRecord, workflow: Workflow, cause: "claim" | "release"): boolean =>
  overwrites(workflow) && mayWrite(machine.lifecycle, { cause }, { workflow, uuid: uuidOf(machine) }).answer === "yes";

/** It goes through the machines as the claim's own search would, but to the end. */
export function* previewClaim(registry: Registry, spec: Claim): Interruptible<ClaimPreview> {
  const { db } = registry;
  const { workflows } = registry.catalog(db);
  const workflow = spec.workflow === undefined ? undefined : workflows.get(spec.workflow);
  if (spec.workflow !== undefined && !workflow) throw notFound("Workflow", spec.workflow, [...workflows.keys()]);
  const unsaved = { id: "", version: "", seed: "", members: [], vacated: [], nextIndex: 0 };
  const compiled = new CompiledClaim({ ...unsaved, spec, phase: "Pending" });
  const preview: ClaimPreview = {
    ...{ machines: 0, fit: 0, available: 0, undecided: 0 },
    ...{ takes: [], unavailable: [], unknown: [] },
  };
  const named = new Map<string, MachineRecord>();
  yield* mapping(spec.candidates ?? [], (name) => {
    const machine = findMachine(db, name);
    return machine ? named.set(machine.id, machine) : preview.unknown.push(name);
  });
  const counted = new Set<string>();
  for (const machine of spec.candidates ? named.values() : everyMachine(db)) {
    yield;
    preview.machines++;
    const availability = availabilityOf(registry, db, machine);
    if (!suits(compiled, availability)) {
      preview.undecided += Number(availability.discoverable && compiled.awaitsInventory(machine, availability.facts));
      continue;
    }
    preview.fit++;
    const { name } = machine.spec;
    const isSecondNic = availability.reasons.length === 0 && counted.has(hardwareKey(machine));
    const reasons = isSecondNic ? ["has the UUID of another that fits"] : availability.reasons;
    if (reasons.length > 0) {
      if (preview.unavailable.length < NAMED) preview.unavailable.push({ name, reasons });
      continue;
    }
    counted.add(hardwareKey(machine));
    if (preview.available++ >= spec.count) continue;
    const erased = workflow !== undefined && writesUnseen(machine, workflow, "claim");
    preview.takes.push({ name, disk: machine.lifecycle.disk, holds: contentsOf(db, machine), erased });
  }
  return preview;
}

export function* previewRelease(registry: Registry, name: string, only?: string): Interruptible<ReleasePreview> {
  const { db } = registry;
  const claim = requireClaim(db, name);
  const released = only === undefined ? undefined : requireMachine(db, only);
  if (released && released.lifecycle.claim?.id !== claim.id)
    throw new Refusal("conflict", `Machine "${released.spec.name}" isn't bound to claim "${name}"`);
  const items: ReleasePreview["items"] = [];
  for (const id of released ? [released.id] : claim.members.map(({ machine }) => machine)) {
    yield;
    const bound = db.get(machines, id);
    if (!bound) continue;
    const machine = releasedBy(claim, bound);
    const { release, disk } = machine.lifecycle;
    const next = release?.onRelease?.workflow;
    const workflow = next === undefined ? undefined : registry.catalog(db).workflows.get(next);
    const written =
      workflow && overwrites(workflow) && (writesUnseen(machine, workflow, "release") ? "erased" : "erasedIfBlank");
    items.push({
      name: machine.spec.name,
      holds: contentsOf(db, bound),
      cancels: bound.openRun && db.get(runs, bound.openRun)?.workflow,
      runs: next,
      disk: written || (disk === "leftByClaim" ? "reusable" : "kept"),
    });
  }
  return { items };
}
