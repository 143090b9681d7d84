import { NOTHING, type Stored } from "./lmdb-batch.js";
import { Recent } from "./recent.js";

const ENTRY_WEIGHT = 2048;
const weigh = ({ json = "" }: Stored): number => json.length + ENTRY_WEIGHT;

/**
 * Keys' states, for the file's only writer. Most of what a new client writes, or finds absent, is needed for a few
 * milliseconds more. Kept longer, it would reach V8's old generation, and collecting it would be a fifth of a lease's time.
 */
export class LmdbCache {
  /** For each of their two generations: 8,192 small entries, and 512. */
  readonly #read = new Recent<Stored>(2 ** 24, weigh);
  readonly #brief = new Recent<Stored>(2 ** 20, weigh);

  get(key: string): Stored | undefined {
    return this.#read.get(key) ?? this.#brief.get(key);
  }

  found(key: string, stored: Stored): void {
    (stored === NOTHING ? this.#brief : this.#read).set(key, stored);
  }

  written(key: string, stored: Stored): void {
    (this.#read.has(key) ? this.#read : this.#brief).set(key, stored);
  }
}
