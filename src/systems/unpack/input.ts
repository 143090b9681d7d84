import { fstatSync, readSync } from "node:fs";

/** The file can't be made into a disk, however often that is tried. The message reads on from its name and a colon. */
export class BadImage extends Error {}

export const CUT_SHORT = "it is cut short";

/** Bytes that can be read at any position. */
export interface Input {
  readonly size: number;
  /** Exactly that many, or it throws. */
  read(position: number, length: number): Buffer;
}

/** Takes bytes in order, and keeps no reference to them. */
export type Output = (bytes: Uint8Array) => void;

export function bufferInput(bytes: Buffer): Input {
  return {
    size: bytes.length,
    read(position, length) {
      if (position < 0 || position + length > bytes.length) throw new BadImage(CUT_SHORT);
      return bytes.subarray(position, position + length);
    },
  };
}

export function fileInput(fd: number): Input {
  const { size } = fstatSync(fd);
  return {
    size,
    read(position, length) {
      if (position < 0 || position + length > size) throw new BadImage(CUT_SHORT);
      const bytes = Buffer.allocUnsafe(length);
      for (let filled = 0; filled < length;) {
        const count = readSync(fd, bytes, filled, length - filled, position + filled);
        if (count === 0) throw new BadImage(CUT_SHORT);
        filled += count;
      }
      return bytes;
    },
  };
}

const CHUNK_BYTES = 2 ** 18;

export function* chunksOf(input: Input, start = 0, end = input.size): Generator<Buffer> {
  for (let at = start; at < end; at += CHUNK_BYTES) yield input.read(at, Math.min(CHUNK_BYTES, end - at));
}

/** Whether these bytes, one for each character, are at this position. */
export const hasMagic = (input: Input, position: number, magic: string): boolean =>
  position >= 0 &&
  position + magic.length <= input.size &&
  input.read(position, magic.length).toString("latin1") === magic;
