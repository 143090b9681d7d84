import type { Database } from "../store/database.js";
import type { Clock } from "../store/clock.js";
import type { Events, NewEvent } from "../telemetry/events.js";
import { clocks, daemons } from "./records.js";

const JUMP_MS = 2000;
const MARK_MS = 60_000;
/** Records use 0 for "long ago", which it wouldn't be on a host that first boots in 1970. */
const EARLIEST = Date.UTC(2000, 0);

/** What a host knows of the time. */
export interface Clocks {
  /** A monotonic clock, which counts from the boot that `boot` names. */
  readonly steady: () => number;
  readonly boot?: string;
  /** The system's clock. */
  readonly wall: () => number;
}

const dateOf = (wall: number): string => new Date(wall).toISOString();

const UNTOUCHED = "Leases, Runs and tokens keep the time that they had left";

/**
 * The daemon's own time, in which every stored time is. It counts only time that is known to have passed, and goes on
 * from a stored mark at each start. The system's clock decides nothing: it only gives the dates that are shown.
 */
export class Timekeeper {
  readonly clock: Clock;
  readonly #db: Database;
  readonly #host: Clocks;
  /** How far the system's clock is ahead of the daemon's. */
  #skew: number;
  #news: NewEvent | undefined;
  #saved = -Infinity;
  #offset: number;

  constructor(db: Database, host: Clocks) {
    this.#db = db;
    this.#host = host;
    const { steady, wall, boot } = host;
    const mark = db.get(clocks, "mark");
    const sameBoot = boot !== undefined && mark?.boot === boot;
    const [uptime, date] = [steady(), wall()];
    // Across a reboot, a long stop can't be told from a clock that is ahead, so none of it counts.
    const marked = mark && mark.time + (sameBoot ? Math.max(0, uptime - mark.uptime) : 0);
    const known = [marked ?? [], ...Array.from(db.list(daemons), ({ time }) => time)].flat();
    const start = known.length > 0 ? Math.max(...known) : Math.max(date, EARLIEST);
    this.#offset = start - uptime;
    db.watch(daemons, (_id, daemon) => this.#keepUpWith(daemon?.time ?? 0));
    this.clock = Object.assign(() => steady() + this.#offset, {
      toWall: (time: number) => time + this.#skew,
    });
    // Within one boot, `keep` finds out if the clock was set meanwhile.
    this.#skew = (sameBoot ? mark.skew : undefined) ?? date - start;
    if (!sameBoot && mark?.skew !== undefined && !db.shared) {
      const [stopped, started] = [dateOf(start + mark.skew), dateOf(date)];
      const behind = started < stopped;
      const message = behind
        ? `the system's clock says ${started}, which is before the daemon last ran, at ${stopped}`
        : `the host has restarted since the daemon last ran, at ${stopped}`;
      this.#news = { type: "clock", level: behind ? "warn" : "info", message: `${message}. ${UNTOUCHED}` };
    }
  }

  /** Daemons that share a store all go by the one that is furthest on, so they agree and time never goes back. */
  #keepUpWith(time: number): void {
    const behind = time - this.clock();
    if (behind <= 0) return;
    this.#offset += behind;
    if (behind >= JUMP_MS / 2) this.#skew -= behind;
  }

  /** Call it often. It tells of a jump of the system's clock, and moves the mark on. */
  async keep(events: Events): Promise<void> {
    const [now, date] = [this.clock(), this.#host.wall()];
    const jump = date - now - this.#skew;
    if (Math.abs(jump) >= JUMP_MS) {
      this.#skew += jump;
      this.#saved = -Infinity;
      const message = `the system's clock jumped ${jump > 0 ? "forward" : "back"}, from ${dateOf(date - jump)} to ${dateOf(date)}`;
      this.#news = { type: "clock", level: "warn", message: `${message}. ${UNTOUCHED}` };
    }
    if (this.#news) events.emit(this.#news);
    this.#news = undefined;
    if (now - this.#saved >= MARK_MS) await this.save();
  }

  /** It never rejects: the store tells of its own faults, and an old mark only makes deadlines later. */
  async save(): Promise<void> {
    const { steady, boot } = this.#host;
    const mark = { id: "mark", time: this.clock(), boot, uptime: steady(), skew: this.#skew } as const;
    this.#saved = mark.time;
    await this.#db.transact((tx) => tx.put(clocks, mark)).catch(() => undefined);
  }
}
