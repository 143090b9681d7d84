import { setTimeout as sleep } from "node:timers/promises";
import { NO_ADDRESS } from "../net/address.js";
import { newId, type Database } from "../store/database.js";
import type { Transaction } from "../store/transaction.js";
import type { Clock } from "../store/clock.js";
import type { Events } from "../telemetry/events.js";
import { daemonAddresses, daemons, syncRequests, leaders, type DaemonRecord } from "./records.js";

const HEARTBEAT_MS = 1000;
/** A leader stands down this long after its last heartbeat began, which is before the others count it as gone. */
const TERM_MS = 3500;
export const GONE_MS = 4500;
const SYNC_MS = 3000;

/** What a daemon tells the others about itself. */
interface Settings {
  readonly addresses: readonly string[];
  readonly networks: readonly { readonly mode: string; readonly subnet: { readonly cidr: string } }[];
  readonly enrollment: string;
}

/**
 * Which daemons share the store, and which of them does the work that only one should. Each writes its record once a
 * second, and judges the others by how long ago it heard of theirs. A daemon with a store of its own always leads.
 */
export class LeaderElection {
  readonly #id = newId();
  readonly #db: Database;
  readonly #clock: Clock;
  readonly #events: Events;
  readonly #settings: Settings;
  readonly #others = new Map<string, { record: DaemonRecord; heard: number }>();
  readonly #listeners: (() => void)[] = [];
  readonly #sent = new Map<string, () => void>();
  #leadsUntil = 0;

  constructor(db: Database, clock: Clock, events: Events, settings: Settings) {
    this.#db = db;
    this.#clock = clock;
    this.#events = events;
    this.#settings = settings;
    if (!db.shared) return;
    for (const record of db.list(daemons)) this.#hear(record.id, record);
    db.watch(daemons, (id, record) => this.#hear(id, record));
    db.watch(syncRequests, (id, record) => record ?? this.#sent.get(id)?.());
    // While this one was cut off, it heard nobody.
    db.watchFault(() => this.#others.forEach((other) => (other.heard = performance.now())));
  }

  get leads(): boolean {
    return !this.#db.shared || performance.now() < this.#leadsUntil;
  }

  /** The listener hears when this daemon comes to lead. */
  watch(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** The daemons that are running, this one first. Empty if the store isn't shared. */
  get daemons(): { addresses: string[]; leads: boolean }[] {
    const leader = this.#db.get(leaders, "leader")?.daemon;
    const others = [...this.#others.values()].flatMap(({ record }) => (this.#isGone(record.id) ? [] : record));
    const all = this.#db.shared ? [this.#record(), ...others] : [];
    return all.map(({ id, addresses }) => ({ addresses: [...addresses], leads: id === leader }));
  }

  /** True if it is another daemon's, which has been heard lately. */
  isPeer(address: string): boolean {
    for (const [id, { record }] of this.#others)
      if (record.addresses.includes(address) && !this.#isGone(id)) return true;
    return false;
  }

  /** Resolves once the leader has acted on all that was committed before, or has been too slow to. It never rejects. */
  async awaitLeader(): Promise<void> {
    const id = newId();
    const done = new Promise<void>((resolve) => this.#sent.set(id, resolve));
    const timer = setTimeout(() => this.#sent.get(id)?.(), SYNC_MS);
    await this.#db
      .transact((tx) => tx.put(syncRequests, { id }))
      .then(
        () => done,
        () => undefined,
      );
    clearTimeout(timer);
    this.#sent.delete(id);
  }

  /** On the leader, answers each `awaitLeader` once `settled` has resolved. */
  answerWith(settled: () => Promise<void>): void {
    const db = this.#db;
    const answer = (id: string): void => {
      if (this.leads)
        void settled().then(() => db.transact((tx) => tx.delete(syncRequests, id)).catch(() => undefined));
    };
    db.watch(syncRequests, (id, record) => record && answer(id));
    this.watch(() => [...db.list(syncRequests)].forEach(({ id }) => answer(id)));
  }

  /** Writes this daemon's record, and takes the lead if that is free. It never rejects: the store tells of its faults. */
  async heartbeat(): Promise<void> {
    const start = performance.now();
    const leads = await this.#db.transact((tx) => this.#campaign(tx)).catch(() => undefined);
    if (leads === undefined) return;
    const led = this.leads;
    this.#leadsUntil = leads ? start + TERM_MS : 0;
    if (led || performance.now() >= this.#leadsUntil) return;
    this.#events.emit({
      type: "elected",
      message: "this daemon now binds claims, switches power, calls webhooks and acts on timeouts",
    });
    for (const listener of this.#listeners) listener();
  }

  /** Sends heartbeats until `stop` is aborted, and then gives up the lead at once. */
  async run(stop: AbortSignal): Promise<void> {
    while (await sleep(HEARTBEAT_MS, true, { signal: stop }).catch(() => false)) await this.heartbeat();
    this.#leadsUntil = 0;
    await this.#db.transact((tx) => tx.delete(daemons, this.#id)).catch(() => undefined);
  }

  #record(): DaemonRecord {
    const { addresses, networks, enrollment } = this.#settings;
    const subnets = networks.flatMap(({ mode, subnet }) => (mode === "waiting" ? [] : subnet.cidr)).sort();
    return {
      id: this.#id,
      time: this.#clock(),
      addresses,
      serves: `${subnets.join(", ")} with enrollment ${enrollment}`,
    };
  }

  #campaign(tx: Transaction): boolean {
    tx.put(daemons, this.#record());
    for (const id of this.#settings.addresses)
      if (id !== NO_ADDRESS && !tx.get(daemonAddresses, id)) tx.put(daemonAddresses, { id });
    const leader = tx.get(leaders, "leader")?.daemon;
    if (leader !== undefined && leader !== this.#id && !this.#isGone(leader)) return false;
    // Deleting the old leader's record makes this commit fail if that has sent a heartbeat after all.
    const gone = [...this.#others.keys()].filter((id) => this.#isGone(id));
    for (const id of [leader ?? [], ...gone.slice(0, 20)].flat()) if (id !== this.#id) tx.delete(daemons, id);
    if (leader !== this.#id) tx.put(leaders, { id: "leader", daemon: this.#id });
    return true;
  }

  #isGone(id: string): boolean {
    return performance.now() - (this.#others.get(id)?.heard ?? -Infinity) > GONE_MS;
  }

  #hear(id: string, record: DaemonRecord | undefined): void {
    if (id === this.#id) return;
    const before = this.#others.get(id)?.record;
    if (record) this.#others.set(id, { record, heard: performance.now() });
    else this.#others.delete(id);
    const who = `the daemon at ${(record ?? before)?.addresses.join(", ") ?? ""}`;
    if (!record || !before)
      this.#events.emit({ type: "daemon", message: `${who} ${record ? "shares the store" : "has gone"}` });
    if (!record || record.serves === before?.serves) return;
    const { serves } = this.#record();
    const message = `${who} serves ${record.serves}, and this one ${serves}: give every daemon the same`;
    if (record.serves !== serves) this.#events.emit({ type: "daemon", level: "warn", message });
  }
}
