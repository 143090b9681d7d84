import { toAddress, type Span } from "../../net/address.js";
import type { PoolUse } from "../../resources/address-status.js";
import { Times } from "./times.js";

/** When each address of a range becomes free: 0 if it was never used. It spares a packet from scanning the leases. */
export class Pool {
  readonly #range: Span;
  readonly #freeAt: Times;
  /** The same for the addresses that count as strangers', and Infinity for the rest. */
  readonly #strangersUntil: Times;
  readonly #leased: Float64Array;
  readonly #held: Float64Array;
  readonly #known: Uint8Array;
  readonly #barred: Uint8Array;
  #usable: number;
  /** How many addresses strangers hold. Some may have lapsed, which is checked only at the limit. */
  #strangers = 0;

  constructor(range: Span) {
    const size = range.last - range.first + 1;
    this.#range = range;
    this.#usable = size;
    this.#freeAt = new Times(size, 0);
    this.#strangersUntil = new Times(size, Infinity);
    this.#leased = new Float64Array(size);
    this.#held = new Float64Array(size);
    this.#known = new Uint8Array(size);
    this.#barred = new Uint8Array(size);
  }

  /** When the address's lease ends. Here and below, an address outside the range is passed over. */
  lease(address: number, until: number): void {
    this.#set(this.#leased, address, until);
  }

  /** Until when it is kept back, whatever its lease says. */
  hold(address: number, until: number): void {
    this.#set(this.#held, address, until);
  }

  /** Whether its latest holder is a known machine. */
  markKnown(address: number, known: boolean): void {
    this.#set(this.#known, address, Number(known));
  }

  /** Whether it is kept out of the pool, as a router's or a fixed address is. */
  bar(address: number, barred: boolean): void {
    this.#usable -= this.#set(this.#barred, address, Number(barred));
  }

  /**
   * Picks the lowest address that was never used, or else the one that has been free longest, so that old holders keep
   * theirs. Daemons that share a pool don't know of each other's offers, so with `anywhere` each picks at random.
   */
  pick(now: number, anywhere = false): string | undefined {
    const index = anywhere ? (this.#freeAt.any(0) ?? this.#freeAt.any(now)) : this.#freeAt.earliest(now);
    return index === undefined ? undefined : toAddress(this.#range.first + index);
  }

  /**
   * Whether a stranger may have this address, with one kept for each of the known `machines`, up to half of the range. A
   * lease in force can't be taken back, so strangers must be stopped before they have them all.
   */
  allowsStranger(address: number, machines: number, now: number): boolean {
    const allowed = this.#usable - Math.min(machines, this.#usable >> 1);
    while (this.#strangers >= allowed) {
      const lapsed = this.#strangersUntil.earliest(now);
      // A stranger may keep an address that it already holds.
      if (lapsed === undefined) return this.#freeAt.get(address - this.#range.first) > now;
      this.#count(lapsed, Infinity);
    }
    return true;
  }

  use(now: number): NonNullable<PoolUse["addresses"]> {
    const use = { leased: 0, offered: 0, reserved: 0, free: 0 };
    this.#leased.forEach((until, index) => {
      if (this.#barred[index]) use.reserved++;
      else if (until > now) use.leased++;
      else if ((this.#held[index] ?? 0) > now) use.offered++;
      else use.free++;
    });
    return use;
  }

  /** Returns by how much the value has risen. */
  #set(values: Float64Array | Uint8Array, address: number, value: number): number {
    if (address < this.#range.first || address > this.#range.last) return 0;
    const index = address - this.#range.first;
    const before = values[index] ?? 0;
    if (value === before) return 0;
    values[index] = value;
    const until = this.#barred[index] ? Infinity : Math.max(this.#leased[index] ?? 0, this.#held[index] ?? 0);
    this.#freeAt.set(index, until);
    this.#count(index, this.#known[index] || until === 0 ? Infinity : until);
    return value - before;
  }

  #count(index: number, until: number): void {
    this.#strangers += Number(until !== Infinity) - Number(this.#strangersUntil.get(index) !== Infinity);
    this.#strangersUntil.set(index, until);
  }
}
