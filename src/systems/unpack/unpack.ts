import { createHash } from "node:crypto";
import { closeSync, openSync, renameSync, rmSync } from "node:fs";
import { compressionOf, decompress } from "./compression.js";
import { BadImage, fileInput, hasMagic, type Input } from "./input.js";
import { isQcow, readQcow2 } from "./qcow2.js";
import { SparseFile, type Extent } from "./sparse-file.js";

const SECTOR_BYTES = 512;

const EXTRACT = "take the disk image out of it";
const CONVERT = "convert it with `qemu-img convert -O qcow2`";

/** What would pass for a raw disk and then not boot. A negative position is counted from the end. */
const OTHER_FORMATS: readonly [position: number, magic: string, name: string, remedy: string][] = [
  [0, "PK\x03\x04", "a zip archive", EXTRACT],
  [0, "7z\xbc\xaf\x27\x1c", "a 7z archive", EXTRACT],
  [0, "Rar!\x1a\x07", "a RAR archive", EXTRACT],
  [257, "ustar", "a tar archive or an OVA", EXTRACT],
  [0, "\x04\x22\x4d\x18", "compressed with LZ4", "decompress it"],
  [0, "LZIP", "compressed with lzip", "decompress it"],
  [0, "\x89LZO", "compressed with lzop", "decompress it"],
  [0, "\x5d\0\0", "compressed with LZMA", "decompress it"],
  [0, "KDMV", "a VMDK disk", CONVERT],
  [0, "# Disk DescriptorFile", "a VMDK descriptor", CONVERT],
  [0, "vhdxfile", "a VHDX disk", CONVERT],
  [-512, "conectix", "a VHD disk", CONVERT],
  [64, "\x7f\x10\xda\xbe", "a VDI disk", CONVERT],
  [0, "QED\0", "a QED disk", CONVERT],
  [-512, "koly", "an Apple disk image", CONVERT],
  [0, "\x3a\xff\x26\xed", "an Android sparse image", "convert it with `simg2img`"],
  [0, "hsqs", "a squashfs file system", "give the image of a whole disk"],
  [32769, "CD001", "an ISO", "boot it with `files` and `boot`"],
  [0, "<!DOCTYPE", "a web page", "check the URL"],
  [0, "<!doctype", "a web page", "check the URL"],
  [0, "<html", "a web page", "check the URL"],
];

function refuseOtherFormats(input: Input): void {
  for (const [position, magic, name, remedy] of OTHER_FORMATS) {
    if (hasMagic(input, position < 0 ? input.size + position : position, magic))
      throw new BadImage(`it is ${name}, not a raw or qcow2 disk: ${remedy}`);
  }
}

export interface UnpackTask {
  readonly source: string;
  /** The raw file to make. A file beside it, whose name starts the same, is used meanwhile. */
  readonly target: string;
  readonly unpackedSha256?: string;
}

export interface DiskLayout {
  /** A whole number of sectors. */
  readonly size: number;
  readonly extents: Extent[];
}

/** `bytes` of `size` have been read, of the file that the present pass reads. */
export type Progress = (bytes: number, size: number) => void;

async function reading<T>(path: string, progress: Progress, work: (input: Input) => Promise<T> | T): Promise<T> {
  const fd = openSync(path, "r");
  try {
    const file = fileInput(fd);
    let total = 0;
    const read: Input["read"] = (position, length) => {
      progress(Math.min((total += length), file.size), file.size);
      return file.read(position, length);
    };
    return await work({ size: file.size, read });
  } finally {
    closeSync(fd);
  }
}

function finish(file: SparseFile, bytes: number): DiskLayout {
  const size = Math.ceil(bytes / SECTOR_BYTES) * SECTOR_BYTES;
  file.finish(size);
  return { size, extents: file.extents };
}

function convertQcow2(input: Input, target: string): DiskLayout {
  const file = new SparseFile(target);
  return finish(
    file,
    readQcow2(input, (bytes, offset) => file.write(bytes, offset)),
  );
}

async function copyDecompressed(input: Input, target: string, sha256?: string): Promise<DiskLayout> {
  const file = new SparseFile(target);
  const hash = sha256 === undefined ? undefined : createHash("sha256");
  let size = 0;
  await decompress(input, (bytes) => {
    hash?.update(bytes);
    file.write(bytes, size);
    size += bytes.length;
  });
  const found = hash?.digest("hex");
  if (found !== sha256) throw new BadImage(`decompressed, it has sha256 ${found ?? ""}, not ${sha256 ?? ""}`);
  return finish(file, size);
}

async function makeDisk({ source, target, unpackedSha256 }: UnpackTask, progress: Progress): Promise<DiskLayout> {
  const converted = await reading(source, progress, (input) => {
    if (isQcow(input)) return unpackedSha256 ? undefined : convertQcow2(input, target);
    if (!compressionOf(input)) refuseOtherFormats(input);
    return undefined;
  });
  if (converted) return converted;

  const plain = `${target}.plain`;
  try {
    const layout = await reading(source, progress, (input) => copyDecompressed(input, plain, unpackedSha256));
    return await reading(plain, progress, (input) => {
      if (isQcow(input)) return convertQcow2(input, target);
      const inner = compressionOf(input);
      if (inner) throw new BadImage(`it is compressed twice, the first time with ${inner.name}: decompress it once`);
      refuseOtherFormats(input);
      renameSync(plain, target);
      return layout;
    });
  } finally {
    rmSync(plain, { force: true });
  }
}

/** Makes a sparse raw disk of an image. It blocks its thread, so the daemon runs it in another process. */
export async function unpack(task: UnpackTask, progress: Progress = () => undefined): Promise<DiskLayout> {
  const layout = await makeDisk(task, progress);
  if (layout.extents.length === 0) throw new BadImage("it holds nothing but zeros");
  return layout;
}
