import type { Logger } from "pino";
import type { Event, EventType } from "../resources/event-types.js";
import { GenerationalCache } from "../store/generational-cache.js";
import { isoTime, type Clock } from "../store/clock.js";
import { LogQuota } from "./log-quota.js";
import { Timelines } from "./timelines.js";

const KEPT = 10_000;
const QUIET_MS = 30_000;
const MAX_MESSAGE = 4000;

export type NewEvent = Pick<Event, "message" | "machine" | "mac" | "run"> & {
  type: EventType;
  level?: Event["level"];
  /** Keeps it out of the log, for what matters only to somebody who asks about that machine. */
  unlogged?: boolean;
};

/** Text that a machine sent, fit for one line of a log or a terminal. */
export function printable(text: string, limit = 500): string {
  return text
    .slice(0, limit)
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+/gu, " ")
    .trim();
}

/** What happened and why: logged, passed to listeners, and the latest kept in memory. */
export class Events {
  readonly quota: LogQuota;
  readonly timelines = new Timelines();
  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #listeners = new Set<(event: Event) => void>();
  readonly #said = new GenerationalCache<number>(KEPT, () => 1);
  readonly #ring: Event[] = [];
  #latest = { now: NaN, time: "" };
  #count = 0;

  constructor(log: Logger, clock: Clock) {
    this.quota = new LogQuota(log);
    this.#log = log;
    this.#clock = clock;
  }

  emit({ level = "info", type, message: whole, machine, mac, run, unlogged }: NewEvent): void {
    const message = whole.length > MAX_MESSAGE ? `${whole.slice(0, MAX_MESSAGE)}...` : whole;
    const now = this.#clock();
    if (now !== this.#latest.now) this.#latest = { now, time: isoTime(now, this.#clock) };
    const event = { id: this.#count + 1, time: this.#latest.time, level, type, message, machine, mac, run };
    this.#ring[this.#count++ % KEPT] = event;
    if (mac !== undefined) this.timelines.add(mac, event);
    if (!unlogged && this.quota.admits(type, now)) this.#log[level]({ event: type, machine, mac, run }, message);
    for (const listener of this.#listeners) listener(event);
  }

  /** Like `emit`, for what clients can cause again and again: repeats are dropped for half a minute. */
  emitThrottled(event: NewEvent): void {
    const key = `${event.mac ?? event.machine ?? ""} ${event.message.slice(0, MAX_MESSAGE)}`;
    const now = this.#clock();
    if (now - (this.#said.get(key) ?? -Infinity) < QUIET_MS) return;
    this.#said.set(key, now);
    this.emit(event);
  }

  /** The latest events, oldest first. */
  recent(): Event[] {
    const oldest = this.#count % KEPT;
    return [...this.#ring.slice(oldest), ...this.#ring.slice(0, oldest)];
  }

  /** Returns the way to stop listening. */
  listen(listener: (event: Event) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}
