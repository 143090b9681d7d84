import { setImmediate as yieldToPackets } from "node:timers/promises";
import { machines, NO_UUID, uuidOf, type MachineRecord } from "../records/index.js";
import { findMachine, type Registry } from "../registry.js";
import type { CompiledClaim } from "../rules/compiled-claim.js";
import { canBind, availabilityOf, type Availability } from "./availability.js";

/** How many machines are looked at before DHCP has its turn again. */
export const SLICE = 50;

/** Two records that gave one UUID are probably two NICs, and mustn't count as two machines. */
export function hardwareKey(machine: MachineRecord): string {
  const mayBeNic = machine.lifecycle.approval === "none" && machine.inventory?.by !== "agent";
  return mayBeNic && uuidOf(machine) !== NO_UUID ? uuidOf(machine) : machine.id;
}

/** The machines that a Pending claim could have, kept up to date so that the fleet is gone through once. */
export class Search {
  /** The ids of the machines that fit, each with its `hardwareKey`. */
  readonly #found = new Map<string, string>();
  #begun: boolean;
  #whole = false;
  #abandoned = false;

  /** `begun` is for a caller that goes through the machines itself. */
  constructor(
    readonly compiled: CompiledClaim,
    begun = false,
  ) {
    this.#begun = begun;
  }

  /** As many machines as the claim lacks, or undefined if there aren't that many. */
  get enough(): string[] | undefined {
    const { shortfall } = this.compiled;
    if (this.#found.size < shortfall) return undefined;
    const byKey = new Map<string, string>();
    for (const [id, key] of this.#found) if (!byKey.has(key)) byKey.set(key, id);
    return byKey.size < shortfall ? undefined : [...byKey.values()].slice(0, shortfall);
  }

  /** True if there is nothing to do until a machine changes. */
  get exhausted(): boolean {
    return this.#abandoned || (this.#whole && !this.enough);
  }

  abandon(): void {
    this.#abandoned = true;
  }

  /** `availability` is absent for a machine that is plainly not available. */
  consider(id: string, availability: Availability | undefined): void {
    if (this.#begun && availability && canBind(this.compiled, availability))
      this.#found.set(id, hardwareKey(availability.machine));
    else this.#found.delete(id);
  }

  /** Goes through the candidates, or else the fleet, until there are enough. */
  async scan(registry: Registry, stop: AbortSignal): Promise<void> {
    this.#found.clear();
    this.#begun = true;
    for (const slice of this.#slices(registry)) {
      for (const machine of slice) {
        this.consider(machine.id, availabilityOf(registry, registry.db, machine));
        if (this.enough) return;
      }
      await yieldToPackets(undefined, { signal: stop });
    }
    this.#whole = true;
  }

  *#slices({ db }: Registry): Generator<MachineRecord[]> {
    const { candidates } = this.compiled.claim.spec;
    for (let at = 0; candidates && at < candidates.length; at += SLICE)
      yield candidates.slice(at, at + SLICE).flatMap((name) => findMachine(db, name) ?? []);
    for (let after: string | undefined; !candidates;) {
      const slice = [...db.list(machines, { index: "free", after, limit: SLICE })];
      if (slice.length === 0) return;
      after = slice.at(-1)?.spec.name;
      yield slice;
    }
  }
}
