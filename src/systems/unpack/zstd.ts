import { Decompress } from "fzstd";
import { formatMemory } from "../../text/size.js";
import { BadImage, chunksOf, hasMagic, type Input, type Output } from "./input.js";

const MAGIC = "\x28\xb5\x2f\xfd";
const RLE_BLOCK = 1;

/** fzstd misreads a match that lies 64 MiB back or more, and gives wrong bytes with no error. */
const MAX_WINDOW_BYTES = 32 * 2 ** 20;

/** Whether a skippable frame starts here. pzstd starts its files with one. */
const isSkippable = (input: Input, at: number): boolean =>
  hasMagic(input, at + 1, "\x2a\x4d\x18") && input.read(at, 1).readUInt8() >> 4 === 5;

export const isZstd = (input: Input): boolean => hasMagic(input, 0, MAGIC) || isSkippable(input, 0);

/** RFC 8878, 3.1.1.1. */
function readHeader(input: Input, start: number): { end: number; window: number; size?: number; checked: boolean } {
  if (!hasMagic(input, start, MAGIC)) throw new BadImage(`its zstd data is damaged at byte ${start}`);
  const [flags = 0, descriptor = 0] = input.read(start + 4, 2);
  const singleSegment = (flags >> 5) & 1;
  const dictionaryAt = start + 6 - singleSegment;
  const dictionary = input.read(dictionaryAt, (1 << (flags & 3)) >> 1);
  if (dictionary.some((byte) => byte !== 0)) throw new BadImage("it needs a zstd dictionary: compress it without one");

  const sizeAt = dictionaryAt + dictionary.length;
  const sizeField = input.read(sizeAt, flags >> 6 === 0 ? singleSegment : 1 << (flags >> 6));
  const size = sizeField.reduceRight((sum, byte) => sum * 256 + byte, 0) + (sizeField.length === 2 ? 256 : 0);
  return {
    end: sizeAt + sizeField.length,
    window: singleSegment ? size : 2 ** (10 + (descriptor >> 3)) * (1 + (descriptor & 7) / 8),
    size: sizeField.length > 0 ? size : undefined,
    checked: (flags & 4) !== 0,
  };
}

function endOfBlocks(input: Input, start: number): number {
  for (let at = start; ;) {
    const header = input.read(at, 3).readUIntLE(0, 3);
    at += 3 + (((header >> 1) & 3) === RLE_BLOCK ? 1 : header >> 3);
    if (header & 1) return at;
  }
}

/** Decodes the one frame that starts there, and returns where it ends. */
export function unzstdFrame(input: Input, start: number, output: Output): number {
  const header = readHeader(input, start);
  if (header.window > MAX_WINDOW_BYTES) {
    throw new BadImage(
      `its zstd window of ${formatMemory(header.window)} is over the limit of ${formatMemory(MAX_WINDOW_BYTES)}: ` +
        "decompress it, or compress it without --long and --ultra",
    );
  }
  const end = endOfBlocks(input, header.end) + (header.checked ? 4 : 0);
  let size = 0;
  const decoder = new Decompress((bytes) => {
    size += bytes.length;
    output(bytes);
  });
  let at = start;
  for (const chunk of chunksOf(input, start, end)) decoder.push(chunk, (at += chunk.length) === end);
  if (size !== (header.size ?? size)) throw new BadImage(`its zstd data is damaged after byte ${start}`);
  return end;
}

export function unzstd(input: Input, output: Output): void {
  for (let at = 0; at < input.size;)
    at = isSkippable(input, at) ? at + 8 + input.read(at + 4, 4).readUInt32LE() : unzstdFrame(input, at, output);
}
