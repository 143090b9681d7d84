import { closeSync, fsyncSync, ftruncateSync, openSync, statfsSync, writeSync } from "node:fs";
import { dirname } from "node:path";

/** A run of blocks that aren't all zeros. */
export interface Extent {
  offset: number;
  length: number;
}

/** Small enough to skip a file system's free space, and large enough to keep the list of extents short. */
const BLOCK_BYTES = 2 ** 16;
const ZEROS = Buffer.alloc(BLOCK_BYTES);

/** The store may be on the same disk, and an image must not take its last bytes. */
const RESERVE_BYTES = 64 * 2 ** 20;
const BLOCKS_PER_ROOM_CHECK = 256;

/** A new file that is written in rising order, with a hole for each block of zeros. */
export class SparseFile {
  readonly extents: Extent[] = [];
  readonly #fd: number;
  readonly #block = Buffer.alloc(BLOCK_BYTES);
  #blockAt = 0;
  #written = 0;

  constructor(private readonly path: string) {
    this.#fd = openSync(path, "w", 0o600);
  }

  write(bytes: Uint8Array, offset: number): void {
    for (let done = 0; done < bytes.length;) {
      const within = (offset + done) % BLOCK_BYTES;
      if (offset + done - within !== this.#blockAt) {
        this.#flush();
        this.#blockAt = offset + done - within;
      }
      const part = bytes.subarray(done, done + BLOCK_BYTES - within);
      this.#block.set(part, within);
      done += part.length;
    }
  }

  /** Gives the file its size, and waits until it is on the disk. */
  finish(size: number): void {
    this.#flush();
    const last = this.extents.at(-1);
    if (last) last.length = Math.min(last.length, size - last.offset);
    ftruncateSync(this.#fd, size);
    fsyncSync(this.#fd);
    closeSync(this.#fd);
  }

  #flush(): void {
    if (this.#block.equals(ZEROS)) return;
    if (this.#written++ % BLOCKS_PER_ROOM_CHECK === 0) this.#requireRoom();
    for (let done = 0; done < BLOCK_BYTES;)
      done += writeSync(this.#fd, this.#block, done, BLOCK_BYTES - done, this.#blockAt + done);
    this.#block.fill(0);
    const last = this.extents.at(-1);
    if (last && last.offset + last.length === this.#blockAt) last.length += BLOCK_BYTES;
    else this.extents.push({ offset: this.#blockAt, length: BLOCK_BYTES });
  }

  #requireRoom(): void {
    const { bavail, blocks, bsize } = statfsSync(dirname(this.path));
    // Some network filesystems report no size at all.
    if (blocks > 0 && bavail * bsize < RESERVE_BYTES)
      throw Object.assign(new Error("no space left on device"), { code: "ENOSPC", syscall: "statfs" });
  }
}
