import { LRUCache } from "lru-cache";
import type { Event } from "../resources/status.js";

const MACS = 16_384;
const EVENTS_OF_ONE = 64;
/** About a dozen events for each of 10,000 machines. */
const BYTES = 32 * 2 ** 20;
const EVENT_BYTES = 200;

const sizeOf = (events: readonly Event[]): number =>
  events.reduce((sum, { message }) => sum + EVENT_BYTES + message.length, 0);

/** Each MAC's latest events, so that a busy neighbour doesn't push them out. */
export class Timelines {
  readonly #byMac = new LRUCache<string, readonly Event[]>({ max: MACS, maxSize: BYTES, sizeCalculation: sizeOf });

  add(mac: string, event: Event): void {
    const earlier = this.#byMac.get(mac) ?? [];
    // A machine that polls is told the same for hours.
    const repeats = earlier.at(-1)?.message === event.message;
    this.#byMac.set(mac, [...earlier.slice(1 - EVENTS_OF_ONE, repeats ? -1 : undefined), event]);
  }

  /** Oldest first. */
  of(macs: readonly string[]): Event[] {
    return macs.flatMap((mac) => this.#byMac.peek(mac) ?? []).sort((a, b) => a.id - b.id);
  }
}
