// A copy-on-write file over an image's root partition. It is sparse, and has in turn:
//   a block of JSON that says whose it is and what it lies over, which never changes;
//   a block with the host's boot id while the file is being written, and else zeros;
//   a bit for each block that it holds, as of the last flush;
//   the same bits as of the last write, which are good only while the host's page cache is;
//   those blocks, each at its own offset.
import { open, rename, type FileHandle } from "node:fs/promises";
import { dirname } from "node:path";
import type { Volume } from "./volume.js";

export const BLOCK = 4096;
const ZEROS = Buffer.alloc(BLOCK);

/** What lies under the overlay. Past `length` that is zeros. */
export interface Base {
  readonly length: number;
  read(target: Buffer, position: number): Promise<void>;
}

const mapBytesOf = (size: number): number => Math.ceil(size / BLOCK / 8 / BLOCK) * BLOCK;

async function readAll(file: FileHandle, target: Buffer, position: number): Promise<Buffer> {
  if ((await file.read(target, 0, target.length, position)).bytesRead < target.length)
    throw new Error("the file is cut short");
  return target;
}

async function writeAll(file: FileHandle, bytes: Buffer, position: number): Promise<void> {
  // A disk that fills takes a part, and tells of its error only when it is given the rest.
  for (let done = 0; done < bytes.length;)
    done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
}

const textOf = (block: Buffer): string => block.toString().replace(/\0+$/, "");

/** The file is there whole or not at all, in the place of any earlier one. */
export async function createOverlay(path: string, about: { readonly size: number }): Promise<void> {
  const file = await open(`${path}.new`, "w", 0o600);
  try {
    // Written out, so that a disk that has since filled can still take the bits.
    const head = Buffer.alloc(2 * BLOCK + 2 * mapBytesOf(about.size));
    head.write(`${JSON.stringify(about)}\n`);
    await writeAll(file, head, 0);
    await file.truncate(head.length + about.size);
    await file.sync();
  } finally {
    await file.close();
  }
  await rename(`${path}.new`, path);
  const folder = await open(dirname(path), "r");
  await folder.sync().finally(() => folder.close());
}

/** `lostWrites`: the host went down while it was being written, and with it what hadn't been flushed. */
export async function inspectOverlay(path: string, boot: string): Promise<{ about: unknown; lostWrites: boolean }> {
  const file = await open(path, "r");
  const head = await readAll(file, Buffer.alloc(2 * BLOCK), 0).finally(() => file.close());
  return {
    about: JSON.parse(textOf(head.subarray(0, BLOCK))),
    lostWrites: !["", boot].includes(textOf(head.subarray(BLOCK))),
  };
}

export class Overlay implements Volume {
  readonly writable = true;
  readonly #flushedAt = 2 * BLOCK;
  readonly #liveAt: number;
  readonly #dataAt: number;
  /** The blocks of the map that have changed since the last flush. */
  readonly #unflushed = new Set<number>();
  #isMarked = false;

  private constructor(
    private readonly file: FileHandle,
    private readonly base: Base,
    readonly size: number,
    private readonly boot: string,
    private readonly map: Buffer,
  ) {
    this.#liveAt = this.#flushedAt + map.length;
    this.#dataAt = this.#liveAt + map.length;
  }

  /** `boot` is the same for as long as the host's page cache lasts. */
  static async open(path: string, base: Base, size: number, boot: string): Promise<Overlay> {
    const file = await open(path, "r+");
    try {
      const overlay = new Overlay(file, base, size, boot, Buffer.alloc(mapBytesOf(size)));
      await overlay.#load();
      return overlay;
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** A machine that has ridden out a kill of the daemon counts on the writes that it was told of, flushed or not. */
  async #load(): Promise<void> {
    const writer = textOf(await readAll(this.file, Buffer.alloc(BLOCK), BLOCK));
    this.#isMarked = writer === this.boot;
    await readAll(this.file, this.map, this.#isMarked ? this.#liveAt : this.#flushedAt);
    if (this.#isMarked) for (let page = 0; page < this.map.length / BLOCK; page++) this.#unflushed.add(page);
    else if (writer !== "") await this.#mark("");
  }

  async #mark(boot: string): Promise<void> {
    await writeAll(this.file, Buffer.from(boot.padEnd(BLOCK, "\0")), BLOCK);
    await this.file.datasync();
    this.#isMarked = boot !== "";
  }

  #has(block: number): boolean {
    return ((this.map[block >>> 3] ?? 0) & (1 << (block & 7))) !== 0;
  }

  async read(target: Buffer, position: number): Promise<void> {
    for (let at = position, end = position + target.length; at < end;) {
      const isOwn = this.#has(Math.floor(at / BLOCK));
      let next = (Math.floor(at / BLOCK) + 1) * BLOCK;
      while (next < end && this.#has(next / BLOCK) === isOwn) next += BLOCK;
      const part = target.subarray(at - position, next - position);
      const inBase = Math.max(0, Math.min(part.length, this.base.length - at));
      if (isOwn) await readAll(this.file, part, this.#dataAt + at);
      else if (inBase > 0) await this.base.read(part.fill(0, inBase).subarray(0, inBase), at);
      else part.fill(0);
      at = next;
    }
  }

  async write(bytes: Buffer, position: number): Promise<void> {
    const [first, end] = [Math.floor(position / BLOCK), Math.ceil((position + bytes.length) / BLOCK)];
    const blocks = Array.from({ length: end - first }, (_, index) => first + index);
    let whole = bytes;
    if (bytes.length !== blocks.length * BLOCK) {
      whole = Buffer.alloc(blocks.length * BLOCK);
      await this.read(whole, first * BLOCK);
      whole.set(bytes, position - first * BLOCK);
    }
    // A file system that grows writes zeros over its new inode tables, where there are zeros already.
    const isIdle = (block: number, index: number): boolean =>
      block * BLOCK >= this.base.length &&
      !this.#has(block) &&
      ZEROS.equals(whole.subarray(index * BLOCK, (index + 1) * BLOCK));
    if (blocks.every(isIdle)) return;

    if (!this.#isMarked) {
      await writeAll(this.file, this.map, this.#liveAt);
      await this.#mark(this.boot);
    }
    await writeAll(this.file, whole, this.#dataAt + first * BLOCK);
    if (blocks.every((block) => this.#has(block))) return;
    // The file first: had memory alone the bits, a second try of a failed write would leave them out of it.
    const from = first >>> 3;
    const bits = Buffer.from(this.map.subarray(from, ((end - 1) >>> 3) + 1));
    for (const block of blocks) bits[(block >>> 3) - from] = (bits[(block >>> 3) - from] ?? 0) | (1 << (block & 7));
    await writeAll(this.file, bits, this.#liveAt + from);
    this.map.set(bits, from);
    for (const block of blocks) this.#unflushed.add(Math.floor(block / 8 / BLOCK));
  }

  /** The blocks go first, so that no bit on the disk ever stands for one that isn't. */
  async flush(): Promise<void> {
    if (!this.#isMarked) return;
    await this.file.datasync();
    if (this.#unflushed.size === 0) return;
    for (const page of this.#unflushed)
      await writeAll(this.file, this.map.subarray(page * BLOCK, (page + 1) * BLOCK), this.#flushedAt + page * BLOCK);
    await this.file.datasync();
    this.#unflushed.clear();
  }

  async close(): Promise<void> {
    try {
      await this.flush();
      if (this.#isMarked) await this.#mark("");
    } finally {
      await this.file.close();
    }
  }
}
