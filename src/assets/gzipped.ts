// gzip with no compression (RFC 1952, and the stored blocks of RFC 1951), so that its size is known and any part can be read.
import { crc32 } from "node:zlib";
import type { Content } from "./content.js";

const HEADER = Buffer.from("1f8b0800000000000003", "hex");
const BLOCK_HEADER = 5;
const BLOCK_DATA = 0xffff;
const TRAILER = 8;

export function gzipped(content: Content): Content {
  const blocks = Math.max(1, Math.ceil(content.size / BLOCK_DATA));
  const trailerAt = HEADER.length + blocks * BLOCK_HEADER + content.size;
  const size = trailerAt + TRAILER;

  async function blockAt(index: number): Promise<Buffer> {
    const length = Math.min(BLOCK_DATA, content.size - index * BLOCK_DATA);
    const block = Buffer.alloc(BLOCK_HEADER + length);
    block.writeUInt8(Number(index === blocks - 1));
    block.writeUInt16LE(length, 1);
    block.writeUInt16LE(length ^ 0xffff, 3);
    await content.read(block.subarray(BLOCK_HEADER), index * BLOCK_DATA);
    return block;
  }

  async function makeTrailer(): Promise<Buffer> {
    let sum = 0;
    for (let index = 0; index < blocks; index++) sum = crc32((await blockAt(index)).subarray(BLOCK_HEADER), sum);
    const bytes = Buffer.alloc(TRAILER);
    bytes.writeUInt32LE(sum);
    bytes.writeUInt32LE(content.size % 2 ** 32, 4);
    return bytes;
  }

  let trailer: Promise<Buffer> | undefined;
  /** TFTP reads a block in many pieces. */
  let latest: { index: number; block: Promise<Buffer> } | undefined;

  /** The bytes from `position` to the end of the header, block or trailer that holds it. */
  async function from(position: number): Promise<Buffer> {
    if (position < HEADER.length) return HEADER.subarray(position);
    if (position >= trailerAt) return (await (trailer ??= makeTrailer())).subarray(position - trailerAt);
    const [offset, stride] = [position - HEADER.length, BLOCK_HEADER + BLOCK_DATA];
    const index = Math.floor(offset / stride);
    if (latest?.index !== index) latest = { index, block: blockAt(index) };
    return (await latest.block).subarray(offset % stride);
  }

  return {
    size,
    async read(target, position) {
      let count = 0;
      while (count < target.length && position + count < size)
        count += (await from(position + count)).copy(target, count);
      return count;
    },
    close: () => content.close(),
  };
}
