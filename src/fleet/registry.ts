import { LeaderElection } from "../cluster/leader-election.js";
import { Refusal } from "../documents/problems.js";
import { contains } from "../net/address.js";
import { parseMac } from "../net/mac.js";
import type { Config } from "../resources/config.js";
import type { AssetStatus } from "../resources/server-status.js";
import type { Clock } from "../store/clock.js";
import type { Database } from "../store/database.js";
import { KeyedQueue } from "../store/keyed-queue.js";
import type { Reader } from "../store/table.js";
import type { Transaction } from "../store/transaction.js";
import { BootTracker } from "../telemetry/boots.js";
import type { Events, NewEvent } from "../telemetry/events.js";
import { Health } from "../telemetry/health.js";
import { Metrics } from "../telemetry/metrics.js";
import { didYouMean } from "../text/spelling.js";
import type { Network } from "./leases/networks.js";
import { InstallCandidates } from "./machine/install-candidates.js";
import { claims, configuration, definitions, machines, type MachineRecord } from "./records/index.js";
import { evict, strangers, type Place } from "./records/strangers.js";
import { Catalog } from "./rules/catalog.js";
import { CompiledClaim } from "./rules/compiled-claim.js";
import { NO_DISCOVERY_BUILDS, type DiscoveryBuilds } from "./rules/discovery.js";
import { NO_DISKLESS, type Diskless } from "./rules/roots.js";
import { NO_RELEASES, type Releases } from "./rules/systems.js";

export interface Settings {
  readonly enrollment: Config["enrollment"];
  readonly limits: Config["limits"];
  readonly networks: readonly Network[];
  /** The daemon's own addresses, which no client may be given. */
  readonly addresses: readonly string[];
}

/** The records, and what every part of the fleet needs to work on them. */
export class Registry {
  readonly macQueue = new KeyedQueue();
  /**
   * The state of each Asset's download, by name. It isn't stored, since daemons that share a store each have their own
   * assets folder.
   */
  readonly assetStatuses = new Map<string, AssetStatus>();
  discoveryBuilds: DiscoveryBuilds = NO_DISCOVERY_BUILDS;
  diskless: Diskless = NO_DISKLESS;
  releases: Releases = NO_RELEASES;
  /** Whether a file is in the assets folder. Undefined where there is none to ask. */
  hasAsset: ((path: string) => Promise<boolean>) | undefined;
  readonly health: Health;
  readonly election: LeaderElection;
  readonly boots: BootTracker;
  readonly installCandidates: InstallCandidates;
  readonly metrics: Metrics;
  readonly started: number;
  #catalog = { revision: NaN, catalog: new Catalog([]) };
  #backlog = { revision: NaN, compiledClaims: [] as CompiledClaim[] };
  readonly #supposed = new WeakMap<Reader, { catalog: Catalog; backlog: readonly CompiledClaim[] }>();
  readonly #claimQueue = new KeyedQueue();
  #machines: number;
  /** MACs whose registration is in flight, and whether each adds to the count. */
  readonly #arriving = new Map<string, boolean>();
  #growth = 0;
  #lastEvicted: Place = {};

  constructor(
    readonly db: Database,
    readonly clock: Clock,
    readonly events: Events,
    readonly settings: Settings,
  ) {
    this.health = new Health(events);
    this.election = new LeaderElection(db, clock, events, settings);
    this.boots = new BootTracker(events, clock);
    this.installCandidates = new InstallCandidates(clock);
    this.metrics = new Metrics(db, events);
    db.watchFault(() => (db.fault ? this.health.fail("the store", db.fault) : this.health.recover("the store")));
    this.started = clock();
    this.#machines = db.count(machines);
    db.watch(machines, (_id, record, existed) => (this.#machines += Number(record !== undefined) - Number(existed)));
  }

  /** The definitions. If `reader` is a transaction, it will conflict with any change to them. */
  catalog(reader: Reader): Catalog {
    const supposed = this.#supposed.get(reader);
    if (supposed) return supposed.catalog;
    const revision = reader.revision(configuration, "revision") ?? 0;
    if (revision !== this.#catalog.revision) {
      const resources = Array.from(this.db.list(definitions), ({ resource }) => resource);
      this.#catalog = { revision: this.db.revision(configuration, "revision") ?? 0, catalog: new Catalog(resources) };
    }
    return this.#catalog.catalog;
  }

  /** The Pending claims, oldest first. If `reader` is a transaction, it will conflict with any change to a claim. */
  backlog(reader: Reader): readonly CompiledClaim[] {
    const supposed = this.#supposed.get(reader);
    if (supposed) return supposed.backlog;
    if ((reader.revision(configuration, "claims") ?? 0) !== this.#backlog.revision) {
      const known = new Map(this.#backlog.compiledClaims.map((compiled) => [compiled.claim.version, compiled]));
      const pending = this.db.list(claims, { index: "pending" });
      const compiledClaims = Array.from(pending, (claim) => known.get(claim.version) ?? new CompiledClaim(claim));
      this.#backlog = { revision: this.db.revision(configuration, "claims") ?? 0, compiledClaims };
    }
    return this.#backlog.compiledClaims;
  }

  /** For a dry run: what is read through `tx` from now on is as if these had been committed. */
  suppose(tx: Transaction, catalog: Catalog, backlog: readonly CompiledClaim[]): void {
    this.#supposed.set(tx, { catalog, backlog });
  }

  /** Every write of a claim changes one record, so they take turns rather than fail each other. */
  changeClaims<R>(work: (tx: Transaction) => R | Promise<R>): Promise<R> {
    return this.inClaimsTurn(() => this.db.transact(work));
  }

  inClaimsTurn<R>(change: () => Promise<R>): Promise<R> {
    return this.#claimQueue.take("", change);
  }

  /** The network on which the machine was last seen, if it is still served. */
  networkOf({ presence }: MachineRecord): Network | undefined {
    return this.settings.networks.find(({ subnet }) => subnet.cidr === presence?.subnet);
  }

  networkAt(address: string): Network | undefined {
    return this.settings.networks.find(({ subnet }) => contains(subnet, address));
  }

  /** True for an address of this daemon, or of a running one that shares its store. */
  isOurs(address: string): boolean {
    return this.settings.addresses.includes(address) || this.election.isPeer(address);
  }

  get size(): number {
    return this.#machines;
  }

  /** How many more machines fit under the limit. */
  get room(): number {
    return this.settings.limits.machines - this.#machines - this.#growth;
  }

  /** Makes room for a new MAC, at the limit by dropping a stranger's record. Call `arrived` after. */
  admit(tx: Transaction, mac: string): boolean {
    this.arrived(mac);
    const grows = this.room > 0;
    if (!grows) {
      // Start after the strangers that commits in flight are already dropping.
      const [oldest] = strangers(tx, this.#lastEvicted);
      if (!oldest) return false;
      evict(tx, oldest);
    }
    this.#arriving.set(mac, grows);
    this.#growth += Number(grows);
    return true;
  }

  arrived(mac: string): void {
    if (this.#arriving.get(mac)) this.#growth--;
    this.#arriving.delete(mac);
    if (this.#arriving.size === 0) this.#lastEvicted = {};
  }

  /** Emits an event about a machine once `tx` is durable. */
  announce(tx: Transaction, about: MachineRecord, { type, level, message, run }: NewEvent): void {
    const { machine, mac } = eventSubjectOf(about);
    tx.afterCommit(() => this.events.emit({ type, level, message, machine, mac, run }));
  }
}

/** The fields that say which machine an event is about. */
export function eventSubjectOf({ spec, presence }: MachineRecord): Pick<NewEvent, "machine" | "mac"> {
  return { machine: spec.name, mac: presence?.mac ?? spec.macs[0] };
}

/** By its name, or by one of its MACs in any spelling. */
export function findMachine(reader: Reader, name: string): MachineRecord | undefined {
  const mac = parseMac(name);
  return reader.find(machines, "name", name) ?? (mac === undefined ? undefined : reader.find(machines, "mac", mac));
}

export function requireMachine(reader: Reader, name: string): MachineRecord {
  const machine = findMachine(reader, name);
  if (machine) return machine;
  const similar = reader.list(machines, { index: "name", prefix: name.slice(0, 1).toLowerCase(), limit: 1000 });
  throw notFound(
    "Machine",
    name,
    Array.from(similar, ({ spec }) => spec.name),
  );
}

/** The error for a name that doesn't exist. A MAC gets no suggestion: one that is a digit away is another machine's. */
export function notFound(kind: string, name: string, others: readonly string[]): Refusal {
  const hint = parseMac(name) === undefined ? didYouMean(name, others) : "";
  return new Refusal("missing", `${kind} "${name}" doesn't exist${hint && `.${hint}`}`);
}
