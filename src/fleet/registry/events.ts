import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import type { Event } from "../../resources/status.js";
import { isoTime, type Clock } from "./clock.js";

const KEPT = 10_000;
const QUIET_MS = 30_000;

export type Happening = Pick<Event, "type" | "message" | "machine" | "mac" | "run"> & { level?: Event["level"] };

/** Text that a machine sent, fit for one line of a log or a terminal. */
export function printable(text: string, limit = 500): string {
  return text
    .slice(0, limit)
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+/gu, " ")
    .trim();
}

/** What happened and why: logged, passed to listeners, and the latest kept in memory. */
export class Events {
  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #listeners = new Set<(event: Event) => void>();
  readonly #said = new LRUCache<string, number>({ max: KEPT });
  readonly #ring: Event[] = [];
  #count = 0;

  constructor(log: Logger, clock: Clock) {
    this.#log = log;
    this.#clock = clock;
  }

  emit({ level = "info", type, message, machine, mac, run }: Happening): void {
    const event = { id: this.#count + 1, time: isoTime(this.#clock()), level, type, message, machine, mac, run };
    this.#ring[this.#count++ % KEPT] = event;
    this.#log[level]({ event: type, machine, mac, run }, "%s", message);
    for (const listener of this.#listeners) listener(event);
  }

  /** For what clients make us say again and again: repeats are dropped for half a minute. */
  emitSparingly(happening: Happening): void {
    const key = `${happening.mac ?? happening.machine ?? ""} ${happening.message}`;
    const now = this.#clock();
    if (now - (this.#said.get(key) ?? -Infinity) < QUIET_MS) return;
    this.#said.set(key, now);
    this.emit(happening);
  }

  /** Oldest first. */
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
