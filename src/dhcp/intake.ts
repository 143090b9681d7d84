import { pace } from "../net/pace.js";

/** libuv reads at most this many datagrams from a socket in one turn of the event loop. */
const READS_PER_TURN = 32;
/** Even while requests arrive faster than they can be read, this many new clients are taken in each turn. */
const FEWEST_PER_TURN = 2;
/** Long turns make large commits, whose ACKs then leave in a burst that overflows a relay's buffer. */
const MOST_PER_TURN = 16;
/**
 * A relay's buffer holds about 160 replies by default. If nothing at all has come in while this many DISCOVERs were
 * taken, it may not be reading, and the next ones wait for a datagram, or for the pause.
 */
const UNHEARD = 48;
const PAUSE_MS = 10;
const MAX_WAITING = 8192;
/** Once the oldest has waited this long, the newest go first, so that a backlog that never clears doesn't delay everybody. */
const BEHIND_MS = 800;
/** A PXE ROM asks again after four seconds. */
const MAX_AGE_MS = 3500;
/** No client repeats itself sooner, so two that come within this are both answered. */
const REPEAT_MS = 200;

interface Deferred<T> {
  readonly mac: string;
  /** Cleared once it has been passed on or overtaken, since a Map's old tables would keep the packet alive for long. */
  request: T | undefined;
  readonly since: number;
  /** The previous DISCOVER from this MAC, if that is waiting too. */
  previous: Deferred<T> | undefined;
}

/** Cancels a DISCOVER, and those from its MAC that came before it. */
function cancelFrom<T>(latest: Deferred<T> | undefined): void {
  for (let entry = latest; entry; entry = entry.previous) entry.request = undefined;
}

/**
 * Defers DISCOVERs, so that a crowd can't starve the exchanges that are under way. Other requests are decided as
 * they are read. So the socket is emptied first, and what can't be answered is dropped here, by age, rather than
 * by the kernel, which would drop REQUESTs too.
 */
export class Intake<T> {
  #waiting: Deferred<T>[] = [];
  readonly #latest = new Map<string, Deferred<T>>();
  #read = 0;
  #scheduled = false;
  #unheard = 0;
  #pause: NodeJS.Timeout | undefined;

  constructor(
    private readonly take: (request: T) => void,
    private readonly shed: (request: T) => void,
  ) {}

  /** Call it for every datagram. */
  count(): void {
    this.#read++;
    this.#resume();
  }

  defer(mac: string, request: T): void {
    const since = performance.now();
    if (since - (this.#latest.get(mac)?.since ?? Infinity) > REPEAT_MS) this.overtake(mac);
    const entry = { mac, request, since, previous: this.#latest.get(mac) };
    this.#latest.set(mac, entry);
    this.#waiting.push(entry);
  }

  /**
   * Drops this MAC's waiting DISCOVERs. The client has gone on without an answer, and a late one would be taken for a
   * reboot.
   */
  overtake(mac: string): void {
    cancelFrom(this.#latest.get(mac));
    this.#latest.delete(mac);
  }

  clear(): void {
    this.#waiting = [];
    this.#latest.clear();
  }

  #pass(entry: Deferred<T>, to: (request: T) => void): void {
    const { request } = entry;
    if (request === undefined) return;
    // Served newest first, it overtakes those before it.
    cancelFrom(entry);
    if (this.#latest.get(entry.mac) === entry) this.#latest.delete(entry.mac);
    entry.previous = undefined;
    to(request);
  }

  readonly #resume = (): void => {
    clearTimeout(this.#pause);
    this.#unheard = 0;
    this.#schedule();
  };

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => this.#turn());
  }

  #turn(): void {
    const budget = this.#read < READS_PER_TURN ? MOST_PER_TURN : FEWEST_PER_TURN;
    this.#read = 0;
    this.#scheduled = false;
    const waiting = this.#waiting;
    const now = performance.now();
    const age = (index: number): number => now - (waiting[index]?.since ?? now);
    let stale = Math.max(0, waiting.length - MAX_WAITING);
    while (age(stale) > MAX_AGE_MS) stale++;
    for (const entry of waiting.splice(0, stale)) this.#pass(entry, this.shed);
    const taken = age(0) > BEHIND_MS ? waiting.splice(-budget) : waiting.splice(0, budget);
    for (const entry of taken) this.#pass(entry, this.take);
    pace.setBacklog(this, waiting.length > 0);
    this.#unheard += taken.length;
    if (waiting.length === 0) return;
    if (this.#unheard < UNHEARD) this.#schedule();
    else this.#pause = setTimeout(this.#resume, PAUSE_MS);
  }
}
