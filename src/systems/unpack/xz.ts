import xz from "xz-decompress";
import { BadImage, chunksOf, CUT_SHORT, hasMagic, type Input, type Output } from "./input.js";

const MAGIC = "\xfd7zXZ\0";
/** Of a stream's header, and of its footer. */
const EDGE_BYTES = 12;
const MAX_INDEX_BYTES = 16 * 2 ** 20;
const DAMAGED = "its xz data is damaged";

/** By the codes of XZ Embedded, on which the library is built. */
const UNSUPPORTED: Partial<Record<string, string>> = {
  2: "a kind of check",
  3: "more memory",
  4: "a dictionary over 64 MiB",
  6: "a filter or a kind of check",
};

export const isXz = (input: Input): boolean => hasMagic(input, 0, MAGIC);

/** The room that a stream's blocks take, by its index (the .xz file format, section 4). */
function sizeOfBlocks(index: Buffer): number {
  let at = 1;
  const next = (): number => {
    for (let value = 0, scale = 1; at < index.length; scale *= 128) {
      const byte = index.readUInt8(at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new BadImage(DAMAGED);
  };
  let total = 0;
  for (let records = next(); records > 0; records--) {
    total += Math.ceil(next() / 4) * 4;
    next();
  }
  return total;
}

/**
 * The library stops at the end of one stream and doesn't say where that was, so the streams are found from the file's
 * end.
 */
function streamsOf(input: Input): { start: number; end: number }[] {
  const streams = [];
  for (let end = input.size; end > 0;) {
    while (hasMagic(input, end - 4, "\0\0\0\0")) end -= 4;
    if (!hasMagic(input, end - 2, "YZ")) throw new BadImage(`${CUT_SHORT}, or has something after its xz data`);
    const indexBytes = (input.read(end - EDGE_BYTES, EDGE_BYTES).readUInt32LE(4) + 1) * 4;
    if (indexBytes > MAX_INDEX_BYTES) throw new BadImage(DAMAGED);
    const indexAt = end - EDGE_BYTES - indexBytes;
    const start = indexAt - sizeOfBlocks(input.read(indexAt, indexBytes)) - EDGE_BYTES;
    if (!hasMagic(input, start, MAGIC)) throw new BadImage(DAMAGED);
    streams.push({ start, end });
    end = start;
  }
  return streams.reverse();
}

export async function unxz(input: Input, output: Output): Promise<void> {
  for (const { start, end } of streamsOf(input)) {
    const chunks = chunksOf(input, start, end);
    const compressed = new ReadableStream<Uint8Array>({
      pull(controller) {
        const next = chunks.next();
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      },
    });
    try {
      for await (const bytes of new xz.XzReadableStream(compressed)) output(bytes);
    } catch (error) {
      const [, code] = /failed with error code (\d+)/.exec((error as Error).message) ?? [];
      if (code === undefined) throw error;
      const need = UNSUPPORTED[code];
      throw new BadImage(need ? `its xz data needs ${need}: decompress it, or compress it with plain \`xz\`` : DAMAGED);
    }
  }
}
