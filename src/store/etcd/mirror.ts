import { setTimeout as sleep } from "node:timers/promises";
import type { IKeyValue, IWatchResponse } from "etcd3";
import sortedBtree from "sorted-btree";
import { ABSENT, type Change } from "../contract.js";
import type { Connection, Session } from "./connection.js";

const BTree = sortedBtree.default;

/** Every transaction writes it, with an id of its own. So its revision says how far a mirror must have come. */
export const HEAD = "!head";
/** Every commit is conditional on it. Writing it makes sure that none which is still on its way will be applied. */
export const FENCE = "!fence";
/** While FENCE has this value, one daemon has asked the others to let a large commit through. */
export const PAUSE = "pause";

const PAGE_KEYS = 2000;
const PAGE_MS = 30_000;
const RETRY_MS = 200;

export interface Row {
  readonly json: string;
  readonly revision: number;
}

export type Rows = InstanceType<typeof BTree<string, Row>>;

const newRows = (): Rows => new BTree<string, Row>(undefined, (a, b) => (a < b ? -1 : a > b ? 1 : 0));

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** All the keys under a prefix, in memory, as of some revision. A watch keeps it a little behind etcd. */
export class Mirror {
  rows = newRows();
  /** The revisions of HEAD and FENCE. */
  readonly marks = new Map<string, number>();
  /** True while FENCE has the value PAUSE. */
  paused = false;
  /** For each of this daemon's commits in flight, by id: whether the watch has delivered it. */
  readonly seen = new Map<string, boolean>();
  /** Keys whose values aren't JSON, and so were written by somebody else. */
  foreign = new Set<string>();
  /** How often everything has been read. A load skips over commits, so after one `seen` proves nothing. */
  loads = 0;
  readonly #connection: Connection;
  readonly #prefix: string;
  readonly #range: { key: Buffer; range_end: Buffer };
  readonly #notify: (change: Change) => void;
  readonly #waiting = new Set<{ revision: number; resolve(): void }>();
  #revision = 0;
  #stale = true;

  /** `prefix` ends with a slash. */
  constructor(connection: Connection, prefix: string, tell: (change: Change) => void) {
    this.#connection = connection;
    this.#prefix = prefix;
    this.#range = { key: Buffer.from(prefix), range_end: Buffer.from(prefix.replace(/\/$/, "0")) };
    this.#notify = tell;
  }

  /** True if the mirror must be loaded again. Until then its revision doesn't advance. */
  get stale(): boolean {
    return this.#stale;
  }

  get revision(): number {
    return this.#revision;
  }

  discard(): void {
    this.#stale = true;
    this.#connection.leave(this.#connection.session, new Error("its data is being read again"));
  }

  /** Resolves when the mirror has that revision. It never settles if `signal` is aborted first. */
  reach(revision: number, signal: AbortSignal): Promise<void> {
    if (this.#revision >= revision) return Promise.resolve();
    return new Promise((resolve) => {
      const forget = (): void => void this.#waiting.delete(waiter);
      const waiter = {
        revision,
        resolve(): void {
          signal.removeEventListener("abort", forget);
          resolve();
        },
      };
      signal.addEventListener("abort", forget, { once: true });
      this.#waiting.add(waiter);
    });
  }

  /** Keeps the mirror up to date until `stop` is aborted. */
  async follow(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const { session } = this.#connection;
      try {
        if (this.#stale) await this.load();
        await this.#watch(session);
      } catch (error) {
        this.#connection.leave(session, error);
        await sleep(RETRY_MS, undefined, { signal: stop }).catch(() => undefined);
      }
    }
  }

  /** Reads everything as of one revision, and tells of each difference as a change. */
  async load(): Promise<void> {
    const rows = newRows();
    const marks = new Map<string, Row>();
    const foreign = new Set<string>();
    let revision = "0";
    for (let { key } = this.#range, more = true; more;) {
      const page = await this.#connection.call(PAGE_MS, (client, options) =>
        client.kv.range({ ...this.#range, key, revision, limit: PAGE_KEYS }, options),
      );
      if (revision === "0") revision = page.header.revision;
      for (const pair of page.kvs) {
        const [name, row] = this.#read(pair);
        if (name === HEAD || name === FENCE) marks.set(name, row);
        else if (parsed(row.json) === undefined) foreign.add(name);
        else rows.set(name, row);
        key = Buffer.concat([pair.key, Buffer.of(0)]);
      }
      more = page.more;
    }
    const before = this.rows;
    [this.rows, this.foreign, this.#stale] = [rows, foreign, false];
    for (const name of [HEAD, FENCE]) this.marks.set(name, marks.get(name)?.revision ?? ABSENT);
    this.paused = marks.get(FENCE)?.json === PAUSE;
    if (this.loads++ > 0) {
      for (const key of before.keys()) if (!rows.has(key)) this.#notify({ key, value: undefined, existed: true });
      for (const [key, { json, revision: now }] of rows.entries()) {
        const old = before.get(key);
        if (old?.revision !== now || old.json !== json)
          this.#notify({ key, value: JSON.parse(json), existed: old !== undefined });
      }
    }
    this.#arrive(Number(revision));
  }

  #read({ key, value, mod_revision }: IKeyValue): [string, Row] {
    return [key.toString().slice(this.#prefix.length), { json: value.toString(), revision: Number(mod_revision) }];
  }

  /** Resolves if etcd has compacted away what the mirror lacks, and otherwise only ever rejects. */
  async #watch({ client, signal }: Session): Promise<void> {
    const stream = await this.#connection.call(PAGE_MS, () => client.watchClient.watch());
    await new Promise<void>((resolve, reject) => {
      stream.on("error", reject).on("end", () => reject(new Error("its watch has ended")));
      if (signal.aborted) reject(signal.reason as Error);
      signal.addEventListener("abort", () => reject(signal.reason as Error));
      stream.on("data", ({ compact_revision, canceled, cancel_reason, events }: IWatchResponse) => {
        if (signal.aborted || this.#stale) return;
        if (Number(compact_revision) > 0) {
          this.#stale = true;
          resolve();
        } else if (canceled) reject(new Error(cancel_reason));
        else this.#apply(events);
      });
      stream.write({ create_request: { ...this.#range, start_revision: this.#revision + 1 } });
    }).finally(() => stream.cancel());
  }

  /** A listener that reads must find the whole of a commit, and none of a later one. */
  #apply(events: IWatchResponse["events"]): void {
    let changes: Change[] = [];
    events.forEach(({ type, kv }, index) => {
      const [key, row] = this.#read(kv);
      const deleted = type === "Delete";
      const isMark = key === HEAD || key === FENCE;
      const value = deleted || isMark ? undefined : parsed(row.json);
      this.foreign.delete(key);
      if (key === HEAD && this.seen.has(row.json)) this.seen.set(row.json, true);
      if (key === FENCE) this.paused = row.json === PAUSE;
      if (isMark) this.marks.set(key, deleted ? ABSENT : row.revision);
      else if (deleted) changes.push({ key, value: undefined, existed: this.rows.delete(key) });
      else if (value === undefined) this.foreign.add(key);
      else changes.push({ key, value, existed: !this.rows.set(key, row) });
      if (events[index + 1]?.kv.mod_revision === kv.mod_revision) return;
      for (const change of changes) this.#notify(change);
      changes = [];
      this.#revision = row.revision;
    });
    this.#arrive(this.#revision);
  }

  #arrive(revision: number): void {
    this.#revision = revision;
    for (const waiter of this.#waiting)
      if (waiter.revision <= revision && this.#waiting.delete(waiter)) waiter.resolve();
  }
}
