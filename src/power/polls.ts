// Which machines are due to have their power state read.
import { MachineContext } from "../fleet/machine/context.js";
import { audits, configuration, machines, powers, type MachineRecord } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { SettingsError, targetOf } from "../fleet/switching/settings.js";

const POLL_MS = 300_000;
/** How many machines are looked at before DHCP has its turn again. */
const SLICE = 20;
/** A Rule may come to match a machine that one of these audited actions changes. */
const RELABELLING = ["apply", "label", "rename", "approve"];

/** Goes through the fleet every few minutes, and at once when settings may have changed. */
export class Polls {
  /** The devices of the machines that wait for their poll, by the machines' ids. */
  readonly waiting = new Map<string, string>();
  /** The settings that each machine has been polled with since `#since`. */
  readonly #polled = new Map<string, string>();
  #since = -Infinity;
  #isStale = true;
  #round: { after?: string } | undefined;

  constructor(private readonly registry: Registry) {
    registry.db.watch(configuration, (id) => (this.#isStale ||= id === "revision"));
    registry.db.watch(audits, (_id, entry) => (this.#isStale ||= RELABELLING.includes(entry?.action ?? "")));
    registry.election.watch(() => (this.#since = -Infinity));
  }

  /** Looks at the next few machines, and returns the ids of those that have `power`. */
  advance(): string[] {
    const { db, clock } = this.registry;
    if (!this.#round && clock() - this.#since >= POLL_MS) {
      this.#polled.clear();
      this.#since = clock();
      this.#isStale = true;
    }
    if (!this.#round && this.#isStale) {
      this.#isStale = false;
      if (db.count(powers) > 0 || this.registry.catalog(db).rules.some(({ power }) => power)) this.#round = {};
    }
    if (!this.#round) return [];
    const slice = [...db.list(machines, { after: this.#round.after, limit: SLICE })];
    this.#round = slice.length < SLICE ? undefined : { after: slice.at(-1)?.id };
    return slice.filter((machine) => this.#consider(machine)).map(({ id }) => id);
  }

  get isUnderWay(): boolean {
    return this.#round !== undefined;
  }

  #consider(machine: MachineRecord): boolean {
    const { registry } = this;
    const { id, declared, lifecycle } = machine;
    const record = registry.db.get(powers, id);
    // Any device can make up MACs, and a Rule may match them all.
    if (!record && !declared && lifecycle.approval === "none") return false;
    const target = targetOf(machine, new MachineContext(registry, registry.db, machine));
    if (!target && !record) return false;
    const isUsable = target && !(target instanceof SettingsError);
    const version = isUsable ? target.version : (target?.message ?? "");
    if (this.#polled.get(id) !== version || !(record?.state ?? record?.failure))
      this.waiting.set(id, isUsable ? target.device : id);
    this.#polled.set(id, version);
    return true;
  }
}
