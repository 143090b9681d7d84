import { compressionOf } from "../debian/decompress.js";
import { Refusal } from "../documents/problems.js";
import type { Architecture } from "./architecture.js";
import { runTool } from "./tool.js";

/** Reads the headers of Linux's x86 boot protocol, of an arm64 Image, or of the EFI zboot wrapper round one. */
async function identify(file: string, packed: Buffer): Promise<{ arch: Architecture; version?: string } | undefined> {
  // Debian's kernels aren't packed. Others may be, with a filter for machine code that only the xz program knows.
  const program = compressionOf(packed);
  const bytes = program ? await runTool(`unpack ${file}`, program, ["-dc"], packed) : packed;
  const text = (at: number, length: number): string => bytes.toString("latin1", at, at + length);
  if (bytes.length < 0x240) return undefined;

  if (text(0x202, 4) === "HdrS" && bytes.readUInt16LE(0x236) & 1)
    return { arch: "x86_64", version: /^\d[\w.+~-]*/.exec(text(0x200 + bytes.readUInt16LE(0x20e), 64))?.[0] };
  if (text(4, 4) === "zimg" && bytes.readUInt32LE(8) > 0)
    return identify(file, bytes.subarray(bytes.readUInt32LE(8)).subarray(0, bytes.readUInt32LE(12)));
  if (text(0x38, 4) === "ARMd")
    return { arch: "arm64", version: /Linux version (\d[\w.+~-]*) \(/.exec(text(0, bytes.length))?.[1] };
  return undefined;
}

/** The release of a kernel, as `uname -r` will print it. The kernel must be for this architecture. */
export async function kernelVersion(file: string, bytes: Buffer, arch: Architecture): Promise<string> {
  const found = await identify(file, bytes);
  if (!found?.version)
    throw new Refusal("invalid", `${file} is not a bootable Linux kernel for ${arch}, such as /boot/vmlinuz-VERSION`);
  if (found.arch !== arch) throw new Refusal("invalid", `${file} is for ${found.arch}, not ${arch}: see --arch`);
  return found.version;
}
