import { setImmediate as yieldToPackets } from "node:timers/promises";
import type { Leases } from "../leases/leases.js";
import { bindings, claims, configuration, isFree, machines } from "../records/index.js";
import type { Registry } from "../registry.js";
import { availabilityOf } from "./availability.js";
import { bind } from "./bind.js";
import { reconcile } from "./reconcile.js";
import { Search, SLICE } from "./search.js";
import { noteClaimTooLarge, noteConfigTooLarge } from "./too-large.js";

/** Bindings that are rendered in one turn of the event loop, and share a sync. */
const RENDERED_AT_ONCE = 10;

function takeSome<T>(set: Set<T>, count: number): T[] {
  const taken: T[] = [];
  for (const item of set) {
    if (taken.length === count) break;
    taken.push(item);
    set.delete(item);
  }
  return taken;
}

/**
 * Binds Pending claims, oldest first, and keeps their machines' configs up to date. It follows the store's changes and
 * holds nothing that it can't work out again. It binds one claim at a time only to spare retries: the commit's
 * conditions are what keep two claims from one machine.
 */
export class ClaimKeeper {
  readonly #registry: Registry;
  readonly #pool: Leases;
  readonly #stop = new AbortController();
  /** By the version of the claim. */
  #searches = new Map<string, Search>();
  /** Machines that the searches haven't seen as they now are. */
  readonly #changed = new Set<string>();
  /** Machines whose bindings may be out of date. */
  readonly #stale = new Set<string>();
  #unfrozenAreStale = true;
  #allAreStale = false;
  /** Something has changed that the leader, which is another daemon, has to act on. */
  #delegated = false;
  #awaitingLeader: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #last: Promise<void> = Promise.resolve();

  constructor(registry: Registry, pool: Leases) {
    this.#registry = registry;
    this.#pool = pool;
    const { db, election } = registry;
    election.watch(() => {
      this.#searches = new Map();
      this.start();
    });
    election.answerWith(() => this.settled());
    db.watch(machines, (id, machine) => {
      if (this.#searches.size > 0) this.#changed.add(id);
      if (machine?.lifecycle.claim) this.#stale.add(id);
      // Its peers' configs may wait for an address that no lease of ours gives.
      if (machine?.lifecycle.claim && machine.address) this.#unfrozenAreStale = true;
      if (this.#searches.size > 0 || machine?.lifecycle.claim) this.#wake();
    });
    db.watchFault(() => {
      if (!db.fault) this.start();
    });
    db.watchIndex(machines, "ip", () => (this.#unfrozenAreStale = true));
    db.watch(bindings, (id) => {
      this.#stale.add(id);
      this.#wake();
    });
    db.watch(claims, (_id, claim) => {
      for (const { machine } of claim?.members ?? []) this.#stale.add(machine);
    });
    db.watch(configuration, (id) => {
      if (id === "revision" || id === "quarantine") {
        this.#searches = new Map();
        for (const machine of db.owners(machines, "unserved")) this.#stale.add(machine);
      }
      if (id === "claims") for (const machine of db.owners(bindings, "peered")) this.#stale.add(machine);
      this.#unfrozenAreStale = true;
      this.#wake();
    });
  }

  /** Takes up what an earlier daemon, or a failure, left undone. */
  start(): void {
    if (this.#stop.signal.aborted) return;
    this.#allAreStale = true;
    this.#wake();
  }

  /** Looks at everything again, for what no change announces, such as a twin's record going away. */
  refresh(): void {
    this.#searches = new Map();
    this.#unfrozenAreStale = true;
    this.#wake();
  }

  /** Resolves once all that has been committed so far has been acted on. It never rejects: that is tried again later. */
  settled(): Promise<void> {
    const { db, election } = this.#registry;
    if (!election.leads && !this.#stop.signal.aborted) {
      if (this.#delegated || this.#registry.backlog(db).length > 0) this.#awaitingLeader = election.awaitLeader();
      this.#delegated = false;
      return this.#awaitingLeader;
    }
    return this.#next ?? this.#last;
  }

  stop(): Promise<void> {
    this.#stop.abort();
    return this.settled();
  }

  #wake(): void {
    if (!this.#registry.election.leads) {
      // Should this daemon come to lead, it looks at everything afresh.
      for (const work of [this.#searches, this.#changed, this.#stale]) work.clear();
      this.#delegated = true;
      return;
    }
    this.#next ??= this.#last.then(async () => {
      await yieldToPackets();
      this.#last = this.#next ?? this.#last;
      this.#next = undefined;
      try {
        if (!this.#stop.signal.aborted) await this.#bindAll();
        await this.#reconcileAll();
      } catch (error) {
        if (this.#stop.signal.aborted) return;
        this.#searches = new Map();
        if (this.#registry.db.fault) return;
        const message = `claims can't be acted on: ${(error as Error).message}`;
        this.#registry.events.emitThrottled({ type: "error", level: "warn", message });
        setTimeout(() => this.start(), 1000).unref();
      }
    });
  }

  async #bindAll(): Promise<void> {
    const registry = this.#registry;
    const { db } = registry;
    while (registry.election.leads) {
      const known = this.#searches;
      this.#searches = new Map(
        registry
          .backlog(db)
          .map((compiled) => [compiled.claim.version, known.get(compiled.claim.version) ?? new Search(compiled)]),
      );
      // First, so that a machine which has just become free goes to the oldest claim that wants it.
      for (let left = this.#changed.size; left > 0; left -= SLICE) {
        for (const id of takeSome(this.#changed, SLICE)) {
          const machine = db.get(machines, id);
          const availability = machine && isFree(machine) ? availabilityOf(registry, db, machine) : undefined;
          for (const search of this.#searches.values()) search.consider(id, availability);
        }
        if (left > SLICE) await yieldToPackets();
      }
      const search = [...this.#searches.values()].find(({ exhausted }) => !exhausted);
      if (!search) return;
      const { enough } = search;
      await (enough ? this.#bind(search, enough) : search.scan(registry, this.#stop.signal));
      this.#stop.signal.throwIfAborted();
    }
  }

  async #bind(search: Search, ids: readonly string[]): Promise<void> {
    const { compiled } = search;
    try {
      if (!(await bind(this.#registry, this.#pool, compiled, ids))) this.#searches.delete(compiled.claim.version);
    } catch (error) {
      await noteClaimTooLarge(this.#registry, compiled.claim, error);
      search.abandon();
    }
  }

  async #reconcileAll(): Promise<void> {
    const registry = this.#registry;
    if (this.#allAreStale)
      for (const { members } of registry.db.list(claims)) for (const { machine } of members) this.#stale.add(machine);
    this.#allAreStale = false;
    if (this.#unfrozenAreStale) for (const id of registry.db.owners(bindings, "unfrozen")) this.#stale.add(id);
    this.#unfrozenAreStale = false;
    for (let left = this.#stale.size; left > 0; left -= RENDERED_AT_ONCE) {
      this.#stop.signal.throwIfAborted();
      const some = takeSome(this.#stale, RENDERED_AT_ONCE);
      const reconciled = (id: string): Promise<void> =>
        registry.db
          .transact((tx) => reconcile(registry, tx, this.#pool, id))
          .catch((error: unknown) => noteConfigTooLarge(registry, id, error));
      await Promise.all(some.map(reconciled));
      if (left > RENDERED_AT_ONCE) await yieldToPackets();
    }
  }
}
