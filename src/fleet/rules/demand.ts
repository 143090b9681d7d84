import { parseMac } from "../../net/mac.js";
import type { Facts } from "../../match/facts.js";
import { compileMatch, type Matcher } from "../../match/matcher.js";
import { awaitsInventory } from "./hardware.js";
import { trustedMacsOf, type ClaimRecord, type MachineRecord } from "../records/index.js";

/** Which machines a claim would take, ready for use on a packet's path. */
export class Demand {
  readonly matcher: Matcher;
  readonly #candidates: ReadonlySet<string> | undefined;

  constructor(readonly claim: ClaimRecord) {
    const { match = {}, candidates } = claim.spec;
    this.matcher = compileMatch(match);
    this.#candidates = candidates && new Set(candidates.flatMap((name) => [name, parseMac(name) ?? name]));
  }

  /** How many machines it lacks. */
  get shortfall(): number {
    return shortfallOf(this.claim);
  }

  admits(machine: MachineRecord): boolean {
    const candidates = this.#candidates;
    if (this.claim.vacated.includes(machine.id)) return false;
    return (
      !candidates || candidates.has(machine.spec.name) || trustedMacsOf(machine).some((mac) => candidates.has(mac))
    );
  }

  awaitsInventory(machine: MachineRecord, facts: Facts): boolean {
    return this.admits(machine) && awaitsInventory(machine, this.matcher, facts);
  }

  fits(machine: MachineRecord, facts: Facts): boolean {
    return this.admits(machine) && this.matcher.matches(facts);
  }
}

export const shortfallOf = ({ spec, vacated, members }: ClaimRecord): number =>
  spec.count - vacated.length - members.length;
