import { LRUCache } from "lru-cache";
import type { Event } from "../resources/event-types.js";
import type { Database } from "../store/database.js";
import type { Reader, Table } from "../store/table.js";

const MACS = 16_384;
const EVENTS_OF_ONE = 64;
/** About a dozen events for each of 10,000 machines. */
const BYTES = 32 * 2 ** 20;
const EVENT_BYTES = 200;
/** How many timelines one commit stores. A flood of new MACs mustn't spend the daemon's time on their history. */
const SAVED_AT_ONCE = 100;
const EXAMINED_AT_ONCE = 1000;
const STORED_MESSAGE = 500;

/** Each MAC's stored events, under that MAC. */
export const timelines: Table<{ readonly id: string; readonly events: readonly Event[] }, "last"> = {
  name: "timeline",
  indexes: { last: ({ id, events }) => [`${events.at(-1)?.time ?? ""}/${id}`] },
};

const sizeOf = (events: readonly Event[]): number =>
  events.reduce((sum, { message }) => sum + EVENT_BYTES + message.length, 0);

/** Ids start again with each daemon. */
const inOrder = (a: Event, b: Event): number => (a.time === b.time ? a.id - b.id : a.time < b.time ? -1 : 1);

const cut = (event: Event): Event => ({ ...event, message: event.message.slice(0, STORED_MESSAGE) });

/** Of neighbours that say the same, the later stays. That also drops the stored copy of an event that is in memory. */
function merged(stored: readonly Event[] = [], recent: readonly Event[] = []): Event[] {
  const all = [...stored, ...recent].sort(inOrder);
  const isRepeated = (event: Event, next: Event | undefined): boolean =>
    next !== undefined && cut(event).message === cut(next).message;
  return all.filter((event, index) => !isRepeated(event, all[index + 1])).slice(-EVENTS_OF_ONE);
}

/** Each MAC's latest events, so that a busy neighbour doesn't push them out. They reach the store soon after. */
export class Timelines {
  readonly #unsaved = new Set<string>();
  readonly #byMac = new LRUCache<string, readonly Event[]>({
    ...{ max: MACS, maxSize: BYTES, sizeCalculation: sizeOf },
    dispose: (_events, mac, reason) => {
      if (reason === "evict") this.#unsaved.delete(mac);
    },
  });
  #mayBeOver = false;

  add(mac: string, event: Event): void {
    const earlier = this.#byMac.get(mac) ?? [];
    // A machine that polls is told the same for hours.
    const repeats = earlier.at(-1)?.message === event.message;
    this.#byMac.set(mac, [...earlier.slice(1 - EVENTS_OF_ONE, repeats ? -1 : undefined), event]);
    if (!repeats) this.#unsaved.add(mac);
  }

  /** Oldest first. */
  of(reader: Reader, macs: readonly string[]): Event[] {
    return macs.flatMap((mac) => merged(reader.get(timelines, mac)?.events, this.#byMac.peek(mac))).sort(inOrder);
  }

  get isSaved(): boolean {
    return this.#unsaved.size === 0;
  }

  /** Stores some of what is new, for the MACs that `isKept`. */
  async save(db: Database, isKept: (mac: string) => boolean): Promise<void> {
    const macs: string[] = [];
    let left = EXAMINED_AT_ONCE;
    for (const mac of this.#unsaved) {
      this.#unsaved.delete(mac);
      if (isKept(mac)) macs.push(mac);
      if (macs.length === SAVED_AT_ONCE || --left === 0) break;
    }
    if (macs.length === 0) return;
    this.#mayBeOver = true;
    try {
      await db.transact((tx) => {
        for (const id of macs)
          tx.put(timelines, { id, events: merged(tx.get(timelines, id)?.events, this.#byMac.peek(id)).map(cut) });
      });
    } catch (error) {
      for (const mac of macs) this.#unsaved.add(mac);
      throw error;
    }
  }

  /** Drops the timelines that have been still for longest. */
  async trim(db: Database): Promise<void> {
    const excess = (): number => db.countIndex(timelines, "last") - MACS;
    for (let left = this.#mayBeOver ? excess() : 0; left > 0; left -= SAVED_AT_ONCE)
      await db.transact((tx) => {
        const limit = Math.min(left, SAVED_AT_ONCE);
        for (const { id } of [...tx.list(timelines, { index: "last", limit })]) tx.delete(timelines, id);
      });
    this.#mayBeOver = false;
  }
}
