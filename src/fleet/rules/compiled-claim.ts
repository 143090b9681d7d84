import type { Facts } from "../../match/facts.js";
import { compileMatch, type Matcher } from "../../match/matcher.js";
import { parseMac } from "../../net/mac.js";
import { trustedMacsOf, type ClaimRecord, type MachineRecord } from "../records/index.js";
import { awaitsInventory } from "./hardware.js";

/** Which machines a claim would take, ready for use on a packet's path. */
export class CompiledClaim {
  readonly matcher: Matcher;
  readonly #candidates: ReadonlySet<string> | undefined;

  /** True if the match accepts only pretend machines. */
  readonly #takesSimulated: boolean;

  constructor(readonly claim: ClaimRecord) {
    const { match = {}, candidates } = claim.spec;
    this.matcher = compileMatch(match);
    this.#takesSimulated = this.matcher
      .mismatches((fact) => (fact === "simulated" ? false : undefined))
      .some(({ fact }) => fact === "simulated");
    this.#candidates = candidates && new Set(candidates.flatMap((name) => [name, parseMac(name) ?? name]));
  }

  /** How many machines the claim lacks. */
  get shortfall(): number {
    return shortfallOf(this.claim);
  }

  hasReleased({ id }: MachineRecord): boolean {
    return this.claim.vacated.includes(id) || (this.claim.replaced?.includes(id) ?? false);
  }

  admits(machine: MachineRecord): boolean {
    const candidates = this.#candidates;
    if (this.hasReleased(machine)) return false;
    // A pretend machine never stands in for a real one.
    if (machine.simulated && !this.#takesSimulated) return false;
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
