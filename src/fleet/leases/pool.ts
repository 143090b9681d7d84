import { toAddress, toNumber, type Span } from "../../facts/address.js";

/** When each address of a range becomes free: 0 if it was never used. It spares a packet from scanning the leases. */
export class Pool {
  readonly #first: number;
  readonly #freeAt: Float64Array;
  #cursor = 0;

  constructor({ first, last }: Span) {
    this.#first = first;
    this.#freeAt = new Float64Array(last - first + 1);
  }

  /** An address outside the range is passed over. */
  mark(address: string, freeAt: number): void {
    const index = toNumber(address) - this.#first;
    if (index >= 0 && index < this.#freeAt.length) this.#freeAt[index] = freeAt;
  }

  /** An address that was never used, or else the one that has been free for longest, so that old holders keep theirs. */
  pick(now: number): string | undefined {
    const times = this.#freeAt;
    while (this.#cursor < times.length && times[this.#cursor] !== 0) this.#cursor++;
    if (this.#cursor < times.length) return toAddress(this.#first + this.#cursor);
    let best = -1;
    let earliest = now + 1;
    for (let index = 0; index < times.length; index++) {
      const time = times[index] ?? Infinity;
      if (time < earliest) [best, earliest] = [index, time];
    }
    return best < 0 ? undefined : toAddress(this.#first + best);
  }
}
