import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import Bunzip from "seek-bzip";
import { BadImage, chunksOf, CUT_SHORT, hasMagic, type Input, type Output } from "./input.js";
import { isXz, unxz } from "./xz.js";
import { isZstd, unzstd } from "./zstd.js";

const BUFFER_BYTES = 2 ** 18;

function gunzip(input: Input, output: Output): Promise<void> {
  return pipeline(chunksOf(input), createGunzip({ chunkSize: BUFFER_BYTES }), async (plain: AsyncIterable<Buffer>) => {
    for await (const bytes of plain) output(bytes);
  });
}

function bunzip2(input: Input, output: Output): void {
  // The library would take a file that is cut between two blocks for whole.
  if (!endsStream(input)) throw new BadImage(`${CUT_SHORT}, or has something after its bzip2 data`);
  const chunks = chunksOf(input);
  let chunk: Uint8Array = new Uint8Array();
  let taken = 0;
  let unread = input.size;
  const readByte = (): number => {
    if (taken === chunk.length) {
      const next = chunks.next();
      if (next.done) throw new BadImage(CUT_SHORT);
      [chunk, taken] = [next.value, 0];
      unread -= chunk.length;
    }
    return chunk[taken++] ?? 0;
  };
  const eof = (): boolean => unread === 0 && taken === chunk.length;
  const read = (target: Buffer, offset: number, length: number): number => {
    for (let index = 0; index < length; index++) target[offset + index] = readByte();
    return length;
  };

  const plain = new Uint8Array(BUFFER_BYTES);
  let filled = 0;
  const writeByte = (byte: number): void => {
    plain[filled++] = byte;
    if (filled < BUFFER_BYTES) return;
    output(plain);
    filled = 0;
  };
  Bunzip.decode({ readByte, read, eof }, { writeByte }, true);
  output(plain.subarray(0, filled));
}

/** A bzip2 stream ends with a mark of 48 bits, a CRC of 32, and up to 7 bits that fill the byte. */
function endsStream(input: Input): boolean {
  const tail = BigInt(`0x${input.read(input.size - 11, 11).toString("hex")}`);
  return Array.from({ length: 8 }, (_, fill) => BigInt.asUintN(48, tail >> BigInt(32 + fill))).includes(
    0x177245385090n,
  );
}

interface Compression {
  readonly name: string;
  readonly fits: (input: Input) => boolean;
  readonly decode: (input: Input, output: Output) => void | Promise<void>;
}

const COMPRESSIONS: readonly Compression[] = [
  { name: "gzip", fits: (input) => hasMagic(input, 0, "\x1f\x8b\x08"), decode: gunzip },
  { name: "xz", fits: isXz, decode: unxz },
  { name: "bzip2", fits: (input) => hasMagic(input, 0, "BZh"), decode: bunzip2 },
  { name: "zstd", fits: isZstd, decode: unzstd },
];

export const compressionOf = (input: Input): Compression | undefined => COMPRESSIONS.find(({ fits }) => fits(input));

/** Whether the host is at fault, as with a full disk, and not the data. */
const isHostError = (error: unknown): boolean => error instanceof Error && "syscall" in error;

/** Gives `output` the file's bytes, decompressed if they are compressed. The file's name plays no part. */
export async function decompress(input: Input, output: Output): Promise<void> {
  const compression = compressionOf(input);
  if (!compression) {
    for (const chunk of chunksOf(input)) output(chunk);
    return;
  }
  try {
    await compression.decode(input, output);
  } catch (error) {
    if (error instanceof BadImage || isHostError(error)) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    throw new BadImage(code === "Z_BUF_ERROR" ? CUT_SHORT : `its ${compression.name} data is damaged (${message})`);
  }
}
