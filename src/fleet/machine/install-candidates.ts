import type { Clock } from "../../store/clock.js";
import { hasSystem, type MachineRecord } from "../records/index.js";

/** How long machines are collected after a call of `watch`, which `bootsmith install` makes every second. */
const WATCH_MS = 10_000;
/** Any device can make up MACs, and one person is asked about each. */
const MAX_CANDIDATES = 100;

export interface InstallCandidate {
  /** When the machine came. */
  readonly since: number;
  readonly declined?: boolean;
}

/** The new machines that have netbooted while `bootsmith install` waits for one. They are in this daemon's memory. */
export class InstallCandidates {
  readonly #candidates = new Map<string, InstallCandidate>();
  #until = -Infinity;

  constructor(private readonly clock: Clock) {}

  get #isWatched(): boolean {
    if (this.#until !== -Infinity && this.clock() >= this.#until) this.end();
    return this.#until !== -Infinity;
  }

  /**
   * Collects machines for a while longer. Returns the ids of those that haven't been declined, in the order in which
   * they came.
   */
  watch(declined: readonly string[]): string[] {
    const earlier = this.#isWatched ? [...this.#candidates] : [];
    this.#until = this.clock() + WATCH_MS;
    for (const [id, { since }] of earlier)
      if (declined.includes(id)) this.#candidates.set(id, { since, declined: true });
    return [...this.#candidates].flatMap(([id, candidate]) => (candidate.declined ? [] : id));
  }

  end(): void {
    this.#until = -Infinity;
    this.#candidates.clear();
  }

  /** Call it when a machine netboots, or polls for something to do. */
  notice(machine: MachineRecord): void {
    const isFirst = this.#isWatched && !this.#candidates.has(machine.id) && this.#candidates.size < MAX_CANDIDATES;
    if (isFirst && isNew(machine)) this.#candidates.set(machine.id, { since: this.clock() });
  }

  of(machine: MachineRecord): InstallCandidate | undefined {
    return this.#isWatched && isNew(machine) ? this.#candidates.get(machine.id) : undefined;
  }
}

/** Nobody has declared it, and Bootsmith has done nothing with it. */
function isNew({ declared, simulated, spec, lifecycle }: MachineRecord): boolean {
  return !(declared || simulated || spec.hold || lifecycle.claim || lifecycle.diskless || hasSystem(lifecycle));
}
