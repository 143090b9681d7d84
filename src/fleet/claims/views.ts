import { describeMismatch } from "../../match/matcher.js";
import type { Claim } from "../../resources/claim.js";
import type { ClaimStatus } from "../../resources/claim-status.js";
import { describePowerFailure } from "../../resources/power-status.js";
import type { RunState } from "../../resources/run-status.js";
import { intendedAddressOf } from "../leases/address.js";
import { describeFailure } from "../machine/next-boot.js";
import { isProvisioned, machines, powers, runs, type ClaimRecord } from "../records/index.js";
import { findMachine, type Registry } from "../registry.js";
import { CompiledClaim } from "../rules/compiled-claim.js";
import { canBind, availabilityOf, suits, type Availability } from "./availability.js";
import type { BoundMachine } from "./built-in.js";
import { boundMachineOf, frozenOf } from "./config.js";

/** How many machines are looked at, and how many named, to say why a claim is Pending. */
const SURVEYED = 300;
const NAMED = 10;

const machinesCount = (count: number): string => `${count} ${count === 1 ? "machine" : "machines"}`;

function whyNot(compiled: CompiledClaim, availability: Availability): string {
  const { machine, facts, reasons, discoverable } = availability;
  if (compiled.hasReleased(machine)) return `${machine.spec.name} was released from it`;
  if (machine.simulated && !compiled.admits(machine)) return `${machine.spec.name} is a pretend machine`;
  const unfit =
    discoverable && compiled.awaitsInventory(machine, facts)
      ? ["has no inventory yet to show that it fits"]
      : compiled.matcher.mismatches(facts).map((mismatch) => `doesn't fit: ${describeMismatch(mismatch)}`);
  return `${machine.spec.name} ${[...reasons, ...unfit].join("; ")}`;
}

/** The claim keeps a machine that has stopped, until somebody says otherwise. */
function failureOf({ claim, machine }: BoundMachine): string | undefined {
  const { failure } = machine.lifecycle;
  const way = `\`bootsmith release ${claim.spec.name} --machine ${machine.spec.name} --replace\` takes another in its place`;
  return failure && `${describeFailure(failure)}; ${way}`;
}

function powerObstacleOf({ reader, claim, machine }: BoundMachine): string | undefined {
  const { pending, failure } = reader.get(powers, machine.id) ?? {};
  return pending?.claim === claim.id && failure ? describePowerFailure(failure) : undefined;
}

function runStateOf({ reader, claim, machine }: BoundMachine): { run?: RunState; obstacle?: string } {
  const { workflow } = claim.spec;
  if (workflow === undefined) return {};
  const { lifecycle, openRun, spec } = machine;
  const { failure, diskless } = lifecycle;
  const [provisioned, done] = [isProvisioned(lifecycle), lifecycle.claim?.done];
  if (failure) return { run: "Failed" };
  if (provisioned && (done ?? workflow) !== workflow) {
    const way = `\`bootsmith reprovision ${spec.name}\` runs "${workflow}" over that`;
    return { run: "Pending", obstacle: `it has the system of workflow "${done ?? ""}": ${way}` };
  }
  if (provisioned || diskless || done === workflow) return { run: "Succeeded" };
  const open = openRun === undefined ? undefined : reader.get(runs, openRun);
  return { run: open?.cause === "claim" ? open.state : "Pending", obstacle: spec.hold ? "it is held" : open?.message };
}

function memberView(bound: BoundMachine): ClaimStatus["machines"][number] {
  const { registry, reader, claim, machine, binding } = bound;
  const { run, obstacle } = runStateOf(bound);
  const frozen = frozenOf(bound);
  const supplied = new Map(binding.supplies.map((supply) => [supply.name, supply]));
  const names = frozen ? [...supplied.keys()] : (claim.spec.providers ?? []).map(({ name }) => name);
  return {
    name: machine.spec.name,
    index: machine.lifecycle.claim?.index ?? 0,
    ip: intendedAddressOf(registry, reader, machine),
    binding: binding.binding,
    ignition: frozen ? "Ready" : binding.config.state === "Failed" ? "Failed" : "Pending",
    run,
    message: failureOf(bound) ?? binding.config.message ?? obstacle ?? powerObstacleOf(bound),
    failure: machine.lifecycle.failure && describeFailure(machine.lifecycle.failure),
    providers: names.map((name) => {
      const { state = "Pending", message } = supplied.get(name) ?? {};
      return { name, state, message };
    }),
  };
}

/** Shows claims as they stand at one moment. All of a page's share one look at the machines. */
export class ClaimViews {
  readonly #registry: Registry;
  #fleet: Availability[] | undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  show(claim: ClaimRecord): Claim & { status: ClaimStatus } {
    const { db } = this.#registry;
    const { spec, phase, members, vacated } = claim;
    const bound = members.flatMap(({ machine }) => boundMachineOf(this.#registry, db, db.get(machines, machine)) ?? []);
    const reasons = phase === "Pending" ? this.#whyPending(new CompiledClaim(claim)) : [];
    if (vacated.length > 0 && phase !== "Released")
      reasons.push(`${machinesCount(vacated.length)} released from it won't be replaced until count changes`);
    return { ...spec, status: { phase, reasons, machines: bound.map(memberView) } };
  }

  #whyPending(compiled: CompiledClaim): string[] {
    const registry = this.#registry;
    const { db } = registry;
    const { id, spec, members, obstacle } = compiled.claim;
    if (obstacle !== undefined) return [obstacle];
    const names = spec.candidates?.slice(0, SURVEYED);
    const found = names?.map((name) => findMachine(db, name));
    const surveyed =
      found?.flatMap((machine) => (machine ? availabilityOf(registry, db, machine) : [])) ??
      (this.#fleet ??= Array.from(db.list(machines, { index: "name", limit: SURVEYED }), (machine) =>
        availabilityOf(registry, db, machine),
      ));
    const distinct = new Map(surveyed.map((availability) => [availability.machine.id, availability])).values();
    const others = [...distinct].filter(({ machine }) => machine.lifecycle.claim?.id !== id);
    const lacking = others.filter((availability) => !canBind(compiled, availability));
    const free = (names ?? surveyed).length < SURVEYED ? others.length - lacking.length : undefined;
    const have = free === undefined ? "too few that fit are" : free === 1 ? "1 that fits is" : `${free} that fit are`;
    // Those that it would take come first, and then those that it could have.
    const closeness = (availability: Availability): number =>
      2 * Number(suits(compiled, availability)) + Number(availability.reasons.length === 0);
    const nearest = lacking
      .map((availability) => ({ availability, rank: closeness(availability) }))
      .sort((a, b) => b.rank - a.rank);
    const unknown = names?.filter((_name, index) => !found?.[index]).map((name) => `no machine is named ${name}`) ?? [];
    const details = [...unknown, ...nearest.slice(0, NAMED).map(({ availability }) => whyNot(compiled, availability))];
    const more = members.length > 0 ? " more" : "";
    return [`it needs ${machinesCount(compiled.shortfall)}${more}, and ${have} available`, ...details.slice(0, NAMED)];
  }
}
