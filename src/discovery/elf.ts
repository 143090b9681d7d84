import { Refusal } from "../documents/problems.js";
import { type Architecture, architectureOf } from "./architecture.js";

const MAGIC_64_BIT_LITTLE_ENDIAN = Buffer.from("\x7fELF\x02\x01", "latin1");
const PT_INTERP = 3;
const DT_NEEDED = 1n;

export interface Elf {
  /** The dynamic loader, which a static program lacks. */
  interpreter: string | undefined;
  libraries: string[];
  /** A kernel module's `key=value` strings. */
  modinfo: string[];
}

const textAt = (bytes: Buffer, at: number): string => bytes.toString("latin1", at, bytes.indexOf(0, at));

function parse(bytes: Buffer): Elf {
  const long = (at: number): number => Number(bytes.readBigUInt64LE(at));
  const table = (start: number, shape: number): number[] =>
    Array.from({ length: bytes.readUInt16LE(shape + 2) }, (_, row) => long(start) + row * bytes.readUInt16LE(shape));
  const contents = (header: number): Buffer => {
    const [start, size] = [long(header + 24), long(header + 32)];
    if (start + size > bytes.length) throw new RangeError("a section ends after the file");
    return bytes.subarray(start, start + size);
  };

  const headers = table(0x28, 0x3a);
  const names = headers[bytes.readUInt16LE(0x3e)];
  const section = (name: string): Buffer => {
    const header = names && headers.find((at) => textAt(contents(names), bytes.readUInt32LE(at)) === name);
    return header ? contents(header) : Buffer.alloc(0);
  };

  const dynamic = section(".dynamic");
  const libraries = [];
  for (let at = 0; at < dynamic.length; at += 16) {
    if (dynamic.readBigUInt64LE(at) === DT_NEEDED)
      libraries.push(textAt(section(".dynstr"), dynamic.readUInt32LE(at + 8)));
  }
  const loader = table(0x20, 0x36).find((at) => bytes.readUInt32LE(at) === PT_INTERP);
  return {
    interpreter: loader === undefined ? undefined : textAt(bytes, long(loader + 8)),
    libraries,
    modinfo: section(".modinfo").toString("latin1").split("\0").filter(Boolean),
  };
}

/** Reads a program, library or kernel module, which must be for this architecture. */
export function readElf(file: string, bytes: Buffer, arch: Architecture): Elf {
  try {
    if (!bytes.subarray(0, 6).equals(MAGIC_64_BIT_LITTLE_ENDIAN))
      throw new Refusal("invalid", `${file} is not a 64-bit ELF file, so it is not for ${arch}`);
    const found = architectureOf(bytes.readUInt16LE(18)) ?? "another architecture";
    if (found !== arch) throw new Refusal("invalid", `${file} is for ${found}, not ${arch}`);
    return parse(bytes);
  } catch (error) {
    throw error instanceof RangeError ? new Refusal("invalid", `${file} is damaged or cut short`) : error;
  }
}
