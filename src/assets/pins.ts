import { setMaxListeners } from "node:events";
import { realpath } from "node:fs/promises";
import { join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hashOf } from "./checksum.js";
import { statRegularFile, unlessMissing } from "./disk-file.js";
import { isSettled, SETTLE_MS, versionOf } from "./file-cache.js";

/** The checksum that the file at a path must have. */
export interface Pin {
  readonly path: string;
  readonly sha256: string;
}

/** Pins by the absolute paths that lead to their files. */
type PinsByPath = Map<string, Pin[]>;

interface Checksum {
  readonly version: string;
  readonly sha256: string;
}

/** Tells whether a file has the checksum that it is pinned to. Each version of a file is read once. */
export class Pins {
  readonly #root: string;
  readonly #pins = new Set<Pin>();
  readonly #closed = new AbortController();
  readonly #checksums = new Map<string, Checksum>();
  readonly #hashing = new Map<string, Promise<void>>();
  #byPath: Promise<PinsByPath> | undefined;

  constructor(root: string) {
    this.#root = root;
    setMaxListeners(0, this.#closed.signal);
  }

  /** The pin applies to every request from now on. */
  add(pin: Pin): void {
    this.#pins.add(pin);
    this.#byPath = undefined;
  }

  delete(pin: Pin): void {
    this.#pins.delete(pin);
    this.#byPath = undefined;
  }

  /**
   * Whether the file matches all its pins. `path` is the requested name, and `real` the file that it leads to. `opened`
   * is the mtime of a copy that is already open, which must be the version that was hashed.
   */
  async allows(path: string, real: string, opened?: Date): Promise<boolean> {
    if (this.#pins.size === 0) return true;
    const byPath = await (this.#byPath ??= this.#indexByPath());
    const inRoot = relative((await unlessMissing(realpath(this.#root))) ?? this.#root, real);
    const pins = [join(this.#root, path), join(this.#root, inRoot), real].flatMap((name) => byPath.get(name) ?? []);
    if (pins.length === 0) return true;
    const found = await this.#checksum(real, opened);
    return pins.every(({ sha256 }) => sha256 === found);
  }

  /** Stops any hashing that is under way. */
  close(): void {
    this.#closed.abort();
  }

  /** A pin's path may go through a symlink, so the pin must also cover the file's real path. */
  async #indexByPath(): Promise<PinsByPath> {
    const byPath: PinsByPath = new Map();
    for (const pin of [...this.#pins]) {
      const named = join(this.#root, pin.path);
      for (const name of new Set([named, await realpath(named).catch(() => named)]))
        byPath.set(name, [...(byPath.get(name) ?? []), pin]);
    }
    for (const file of this.#checksums.keys()) if (!byPath.has(file)) this.#checksums.delete(file);
    return byPath;
  }

  /** Undefined if the file is gone, or is changing. */
  async #checksum(file: string, opened?: Date): Promise<string | undefined> {
    let stats = await statRegularFile(file);
    if (stats && this.#checksums.get(file)?.version !== versionOf(stats)) {
      const hashing = this.#hashing.get(file) ?? this.#hash(file).finally(() => this.#hashing.delete(file));
      this.#hashing.set(file, hashing);
      await hashing;
      stats = await statRegularFile(file);
    }
    const known = this.#checksums.get(file);
    if (!stats || known?.version !== versionOf(stats)) return undefined;
    return !opened || opened.getTime() === stats.mtime.getTime() ? known.sha256 : undefined;
  }

  async #hash(file: string): Promise<void> {
    const stats = await statRegularFile(file);
    if (!stats) return;
    // Any write after this wait gives the file another version.
    if (!isSettled(stats)) await sleep(SETTLE_MS);
    const sha256 = await unlessMissing(hashOf("sha256", file, this.#closed.signal), ["ENOENT"]);
    if (sha256) this.#checksums.set(file, { version: versionOf(stats), sha256 });
  }
}
