import { NOTHING, type Stored } from "./lmdb-batch.js";
import { GenerationalCache } from "./generational-cache.js";

const ENTRY_WEIGHT = 2048;
const weigh = ({ json = "" }: Stored): number => json.length + ENTRY_WEIGHT;

/**
 * Caches keys' values and revisions, which is safe since the daemon is the file's only writer. Most of what a new
 * client writes, or finds absent, is needed for only a few milliseconds. Kept longer, it would reach V8's old
 * generation, and collecting it would take a fifth of a lease's time.
 */
export class LmdbCache {
  /** A generation of `#read` holds 8,192 small entries, and one of `#brief` 512. No key is ever in both. */
  readonly #read = new GenerationalCache<Stored>(2 ** 24, weigh);
  readonly #brief = new GenerationalCache<Stored>(2 ** 20, weigh);

  get(key: string): Stored | undefined {
    return this.#brief.get(key) ?? this.#read.get(key);
  }

  found(key: string, stored: Stored): void {
    (stored === NOTHING ? this.#brief : this.#read).set(key, stored);
  }

  written(key: string, stored: Stored): void {
    (this.#read.has(key) ? this.#read : this.#brief).set(key, stored);
  }
}
