import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ICompare, IRequestOp, ITxnResponse } from "etcd3";
import { ABSENT, StoreError } from "../contract.js";
import type { Change, Changes, Conditions, Entry, ScanOptions, Store } from "../contract.js";
import { KeyedQueue } from "../keyed-queue.js";
import { MAX_OPERATIONS, nested, tooLarge } from "./limits.js";
import { causeOf, isRefusal, Connection, type EtcdSettings } from "./connection.js";
import { FENCE, HEAD, Mirror, PAUSE, type Row } from "./mirror.js";

const READ_MS = 1500;
const WRITE_MS = 3000;
/** Enough for an election, with etcd's default timing. After this the daemon counts as cut off. */
const ELECTION_MS = 4000;
const RETRY_MS = 100;
const MONITOR_MS = 500;
const COMMIT_MS = 30_000;
/** A daemon that has paused the others for this long has probably died. A leader's term outlasts it. */
const PAUSE_MS = 2000;
const SCANNED_AT_ONCE = 64;
const ABOVE_ALL = "\uffff";

interface Faults {
  /** Why etcd no longer holds the data that was opened. This fault is permanent. */
  readonly replaced?: string;
  /** Names a key that is somebody else's. */
  readonly foreign?: string;
  /** Why etcd can't be reached. */
  readonly contact?: string;
  /** Why it refuses writes. */
  readonly writing?: string;
}

const entryOf = ({ json, revision }: Row): Entry => ({ value: JSON.parse(json), revision });

/** The store on etcd, which several daemons share. Reads come from a mirror, and a commit is a transaction. */
export class EtcdStore implements Store {
  readonly shared = true;
  readonly #prefix: string;
  readonly #connection: Connection;
  readonly #mirror: Mirror;
  readonly #listeners: ((change: Change) => void)[] = [];
  readonly #faultListeners: (() => void)[] = [];
  readonly #committing = new Set<Promise<unknown>>();
  /** Large commits take turns, since two at once would make each other conflict. */
  readonly #largeCommits = new KeyedQueue();
  readonly #stop = new AbortController();
  #background: Promise<unknown> | undefined;
  #closing = false;
  #faults: Faults = {};
  #syncing: Promise<unknown> = Promise.resolve();
  #nextSync: Promise<void> | undefined;
  #fencing: Promise<void> | undefined;
  #awaitingResume: Promise<void> | undefined;

  private constructor(settings: EtcdSettings) {
    this.#prefix = settings.prefix.replace(/\/*$/, "/");
    this.#connection = new Connection(settings);
    this.#mirror = new Mirror(this.#connection, this.#prefix, (change) =>
      this.#listeners.forEach((listener) => listener(change)),
    );
  }

  static async open(settings: EtcdSettings): Promise<EtcdStore> {
    const store = new EtcdStore(settings);
    try {
      await store.#withRetries(() => store.#head());
      const outer = await store.#withRetries(() => store.#outerSite());
      if (outer !== undefined)
        throw new StoreError(`the prefix lies inside another site's, ${outer}. Choose one beside it`);
      await store.#mirror.load();
      const foreign = store.#foreign();
      if (foreign !== undefined) throw new StoreError(foreign);
    } catch (error) {
      store.#connection.close();
      throw error;
    }
    store.#background = Promise.all([store.#mirror.follow(store.#stop.signal), store.#monitor()]);
    return store;
  }

  get fault(): string | undefined {
    return this.#unreadable ?? this.#faults.writing;
  }

  get #unreadable(): string | undefined {
    const { replaced, contact, foreign } = this.#faults;
    return replaced ?? contact ?? foreign;
  }

  /** If `key` is ever written or deleted, the data is no longer what was opened, and the store fails for good. */
  guard(key: string): void {
    const replaced = "the registry in etcd has been emptied or replaced. Restore it if need be, and restart the daemon";
    this.#listeners.unshift((change) => {
      if (change.key === key) this.#setFaults({ replaced });
    });
  }

  get(key: string): Entry | undefined {
    const row = this.#mirror.rows.get(key);
    return row && entryOf(row);
  }

  *scan(prefix: string, { after, limit = Infinity }: ScanOptions = {}): Iterable<[string, Entry]> {
    let from = after !== undefined && after >= prefix ? `${after}\0` : prefix;
    for (let left = limit; left > 0; left -= SCANNED_AT_ONCE) {
      const some = this.#mirror.rows.getRange(from, prefix + ABOVE_ALL, false, Math.min(left, SCANNED_AT_ONCE));
      for (const [key, row] of some.slice(0, left)) yield [key, entryOf(row)];
      if (some.length < SCANNED_AT_ONCE) return;
      from = `${some.at(-1)?.[0] ?? ""}\0`;
    }
  }

  count(prefix: string): number {
    return this.#mirror.rows.forRange(prefix, prefix + ABOVE_ALL, false);
  }

  *snapshot(): Iterable<[string, string]> {
    for (const [key, { json }] of this.#mirror.rows.clone().entries()) yield [key, json];
  }

  sync(): Promise<void> {
    // A sync that is already under way may have read etcd before this call, so this one follows it.
    return (this.#nextSync ??= this.#syncing.then(() => {
      this.#nextSync = undefined;
      this.#checkReadable();
      const syncing = this.#withRetries(() => this.#catchUp()).then(() => this.#checkReadable());
      this.#syncing = syncing.catch(() => undefined);
      return syncing;
    }));
  }

  commit(conditions: Conditions, changes: Changes): Promise<boolean> {
    if (this.#closing) return Promise.reject(new StoreError("the store is closed"));
    const committing = this.#commit(conditions, changes);
    const done = (): boolean => this.#committing.delete(committing);
    this.#committing.add(committing);
    committing.then(done, done);
    return committing;
  }

  watch(listener: (change: Change) => void): void {
    this.#listeners.push(listener);
  }

  watchFault(listener: () => void): void {
    this.#faultListeners.push(listener);
  }

  async close(): Promise<void> {
    this.#closing = true;
    await Promise.allSettled(this.#committing);
    this.#stop.abort();
    this.#connection.close();
    await this.#background;
  }

  #checkReadable(): void {
    if (this.#unreadable !== undefined) throw new StoreError(this.#unreadable);
  }

  #foreign(): string | undefined {
    const [key] = this.#mirror.foreign;
    return key === undefined
      ? undefined
      : `the key ${JSON.stringify(this.#prefix + key)} in etcd isn't this site's. Delete it, or choose another prefix`;
  }

  /** The prefix of a site that would take this one's keys for its own. */
  async #outerSite(): Promise<string | undefined> {
    for (const { index } of this.#prefix.slice(0, -1).matchAll(/\//g)) {
      const outer = this.#prefix.slice(0, index + 1);
      const found = await this.#connection
        .call(READ_MS, (client, options) => client.kv.range({ key: Buffer.from(outer + HEAD) }, options))
        // A user may be allowed no more than its own prefix.
        .catch((error: unknown) => (isRefusal(error) ? undefined : Promise.reject(error as Error)));
      if (found?.kvs.length) return outer;
    }
    return undefined;
  }

  #key(key: string): Buffer {
    return Buffer.from(this.#prefix + key);
  }

  #condition(key: string, revision: number): ICompare {
    return { key: this.#key(key), target: "Mod", result: "Equal", mod_revision: revision };
  }

  #write(key: string, text: string | undefined): IRequestOp {
    return text === undefined
      ? { request_delete_range: { key: this.#key(key) } }
      : { request_put: { key: this.#key(key), value: Buffer.from(text) } };
  }

  #revisionOf(mark: string): number {
    return this.#mirror.marks.get(mark) ?? ABSENT;
  }

  #holds(conditions: Conditions): boolean {
    for (const [key, revision] of conditions)
      if ((this.#mirror.rows.get(key)?.revision ?? ABSENT) !== revision) return false;
    return true;
  }

  async #commit(conditions: Conditions, changes: Changes): Promise<boolean> {
    const writes = Array.from(changes, ([key, value]) =>
      this.#write(key, value === undefined ? undefined : JSON.stringify(value)),
    );
    // HEAD and FENCE take one place each.
    if (Math.max(conditions.size, changes.size) >= MAX_OPERATIONS)
      return this.#largeCommits.take("", () => this.#commitLarge(conditions, writes));
    const compare = Array.from(conditions, ([key, revision]) => this.#condition(key, revision));
    return this.#retry(conditions, () => this.#attempt(compare, writes));
  }

  /**
   * etcd can't check this many conditions, so the mirror does, and the commit requires that nothing has been written
   * since. On a busy site something always has, so after one loss the other writers are paused. Only progress depends
   * on their heeding that.
   */
  #commitLarge(conditions: Conditions, writes: readonly IRequestOp[]): Promise<boolean> {
    const unchanged = (): ICompare[] => [this.#condition(HEAD, this.#revisionOf(HEAD))];
    let tries = 0;
    return this.#retry(conditions, async () => {
      if (tries++ === 0) return this.#attempt(unchanged(), writes);
      if (!(await this.#attempt([], [this.#write(FENCE, PAUSE)]))) return false;
      if (this.#holds(conditions) && (await this.#attempt(unchanged(), [...writes, this.#write(FENCE, "")])))
        return true;
      await this.#withRetries(() => this.#fence());
      return false;
    });
  }

  /** Calls `attempt`, in the same turn in which the mirror meets the conditions, until it succeeds or they fail. */
  async #retry(conditions: Conditions, attempt: () => Promise<boolean>): Promise<boolean> {
    for (const start = performance.now(); performance.now() - start < COMMIT_MS;) {
      if (this.fault !== undefined) throw new StoreError(this.fault);
      if (!this.#holds(conditions)) return false;
      if (this.#mirror.paused) await (this.#awaitingResume ??= this.#awaitResume());
      else if (await attempt()) return true;
    }
    throw new StoreError(`etcd didn't take a commit in ${COMMIT_MS / 1000} s`);
  }

  /** Resolves at the next write, which ends a pause. If none comes in time, it ends the pause itself. */
  async #awaitResume(): Promise<void> {
    const over = new AbortController();
    try {
      const written = this.#mirror.reach(this.#mirror.revision + 1, over.signal);
      const late = await Promise.race([written, sleep(PAUSE_MS, true, { signal: over.signal })]);
      if (late) await this.#withRetries(() => this.#fence());
    } finally {
      over.abort();
      this.#awaitingResume = undefined;
    }
  }

  /** False if it is sure that nothing was written. Either way the mirror has then caught up. */
  async #attempt(compare: readonly ICompare[], writes: readonly IRequestOp[]): Promise<boolean> {
    const mirror = this.#mirror;
    const [id, fence, { loads }] = [randomUUID(), this.#revisionOf(FENCE), mirror];
    const success = [...writes, this.#write(HEAD, id)];
    const request = {
      compare: [...compare, this.#condition(FENCE, fence)],
      success: success.length > MAX_OPERATIONS ? nested(success) : success,
      failure: [{ request_range: { key: this.#key(HEAD), keys_only: true } }],
    };
    mirror.seen.set(id, false);
    let response: ITxnResponse;
    try {
      response = await this.#connection.call(WRITE_MS, (client, options) => client.kv.txn(request, options));
    } catch (error) {
      if (isRefusal(error))
        throw tooLarge(error, writes) ?? this.#fail("writing", `etcd refuses to write: ${causeOf(error)}`);
      // It may have been applied, or may yet be. Once the mirror has a later fence, it has seen it or never will.
      await this.#withRetries(async () => {
        while (mirror.marks.get(FENCE) === fence && !mirror.seen.get(id)) await this.#fence();
      });
      if (mirror.seen.get(id) || mirror.loads === loads) return mirror.seen.get(id) ?? false;
      throw new StoreError("etcd didn't answer, so the change may or may not have been made");
    } finally {
      mirror.seen.delete(id);
    }
    const { succeeded, header, responses } = response;
    const revision = succeeded ? header.revision : (responses[0]?.response_range.kvs[0]?.mod_revision ?? 0);
    await this.#withRetries(() => this.#reach(Number(revision)));
    return succeeded;
  }

  #fence(): Promise<void> {
    const success = [FENCE, HEAD].map((key) => this.#write(key, ""));
    return (this.#fencing ??= this.#connection
      .call(WRITE_MS, (client, options) => client.kv.txn({ success }, options))
      .then(({ header }) => this.#reach(Number(header.revision)))
      .finally(() => (this.#fencing = undefined)));
  }

  /** A read that only a member with a quorum answers. */
  async #head(): Promise<number> {
    const { kvs } = await this.#connection.call(READ_MS, (client, options) =>
      client.kv.range({ key: this.#key(HEAD), keys_only: true }, options),
    );
    return Number(kvs[0]?.mod_revision ?? ABSENT);
  }

  async #catchUp(): Promise<void> {
    const mirror = this.#mirror;
    const had = this.#revisionOf(HEAD);
    const head = mirror.stale ? Infinity : await this.#head();
    // etcd has been restored from a snapshot of its own.
    if (head < had && !mirror.stale) mirror.discard();
    await this.#reach(head);
  }

  #reach(revision: number): Promise<void> {
    const mirror = this.#mirror;
    // Waiting for it could time out, and so end the very connection by which it is being read.
    if (mirror.stale) return Promise.reject(new Error("its data is being read again"));
    if (this.#revisionOf(HEAD) >= revision) return Promise.resolve();
    return this.#connection.call(READ_MS, () => mirror.reach(revision, this.#connection.session.signal));
  }

  /** Tries `work` on one member after another, until the time allowed for an election has passed. */
  async #withRetries<R>(work: () => Promise<R>): Promise<R> {
    for (const start = performance.now(); ;) {
      try {
        return await work();
      } catch (error) {
        if (this.#stop.signal.aborted) throw new StoreError("the store is closed");
        await sleep(RETRY_MS);
        if (performance.now() - start > ELECTION_MS)
          throw this.#fail(
            "contact",
            this.#faults.contact ?? `no member of etcd that has a quorum answers: ${causeOf(error)}`,
          );
      }
    }
  }

  /** Polls etcd, so that losing and regaining contact are noticed even when no client is asking. */
  async #monitor(): Promise<void> {
    while (await sleep(MONITOR_MS, true, { signal: this.#stop.signal }).catch(() => false)) {
      try {
        await this.#withRetries(() => this.#catchUp());
        this.#setFaults({ contact: undefined, foreign: this.#foreign() });
        if (this.#faults.writing === undefined || this.#unreadable !== undefined) continue;
        await this.#fence();
        this.#setFaults({ writing: undefined });
      } catch {
        // The fault stands, and says why.
      }
    }
  }

  #fail(kind: "contact" | "writing", message: string): StoreError {
    this.#setFaults({ [kind]: message });
    return new StoreError(message);
  }

  #setFaults(changed: Faults): void {
    const before = this.fault;
    this.#faults = { ...this.#faults, ...changed };
    if (this.fault !== before) for (const listener of this.#faultListeners) listener();
  }
}
