// The layout is that of QEMU's docs/interop/qcow2.
import { constants, inflateRawSync } from "node:zlib";
import { BadImage, bufferInput, hasMagic, type Input } from "./input.js";
import { unzstdFrame } from "./zstd.js";

const SECTOR_BYTES = 512;
const SUBCLUSTERS = 32;
/** QEMU's own limit. */
const MAX_L1_BYTES = 32 * 2 ** 20;

const OFFSET_MASK = 0x00ff_ffff_ffff_fe00n;
const COMPRESSED = 1n << 62n;
const READS_AS_ZERO = 1n;

/** The bits of `incompatible_features`. A dirty file has only its reference counts wrong, which aren't read. */
const FEATURE = { dirty: 1n, corrupt: 2n, externalData: 4n, compressionType: 8n, extendedL2: 16n };

const FLATTEN = "make one plain file of it with `qemu-img convert`";

interface Header {
  readonly size: number;
  readonly clusterBits: number;
  readonly clusterBytes: number;
  readonly extendedL2: boolean;
  readonly zstd: boolean;
  readonly l1: { readonly offset: number; readonly entries: number };
}

/** Takes a disk's data in rising order. What it isn't given is zeros. */
export type DiskOutput = (bytes: Uint8Array, offset: number) => void;

export const isQcow = (input: Input): boolean => hasMagic(input, 0, "QFI\xfb");

const damaged = (what: string): BadImage => new BadImage(`its qcow2 ${what} is damaged`);

function readHeader(input: Input): Header {
  const header = input.read(0, 112);
  const version = header.readUInt32BE(4);
  if (version !== 2 && version !== 3) throw new BadImage(`it is qcow of version ${version}, not 2 or 3: ${FLATTEN}`);
  if (header.readBigUInt64BE(8) !== 0n) throw new BadImage(`it is a qcow2 file that has a backing file: ${FLATTEN}`);
  if (header.readUInt32BE(32) !== 0) throw new BadImage(`it is an encrypted qcow2 file: ${FLATTEN}`);

  const features = version === 3 ? header.readBigUInt64BE(72) : 0n;
  if (features & FEATURE.externalData) throw new BadImage(`it is a qcow2 file with an external data file: ${FLATTEN}`);
  if (features & FEATURE.corrupt)
    throw new BadImage("it is a qcow2 file that QEMU marked corrupt: try `qemu-img check`");
  const compression = features & FEATURE.compressionType ? header.readUInt8(104) : 0;
  if (features >= 2n * FEATURE.extendedL2 || compression > 1)
    throw new BadImage(`it uses a qcow2 feature that Bootsmith doesn't know: ${FLATTEN}`);

  const clusterBits = header.readUInt32BE(20);
  const size = Number(header.readBigUInt64BE(24));
  const l1 = { offset: Number(header.readBigUInt64BE(40)), entries: header.readUInt32BE(36) };
  if (clusterBits < 9 || clusterBits > 21 || !Number.isSafeInteger(size) || l1.entries * 8 > MAX_L1_BYTES)
    throw damaged("header");
  const extendedL2 = (features & FEATURE.extendedL2) !== 0n;
  return { size, clusterBits, clusterBytes: 2 ** clusterBits, extendedL2, zstd: compression === 1, l1 };
}

/** The data runs to the end of a sector, so other bytes follow it, and the file may end before that sector does. */
function compressedCluster(input: Input, { clusterBits, clusterBytes, zstd }: Header, entry: bigint): Buffer {
  const offsetBits = 70 - clusterBits;
  const offset = Number(BigInt.asUintN(offsetBits, entry));
  const sectors = 1 + Number(BigInt.asUintN(62, entry) >> BigInt(offsetBits));
  const length = Math.min(sectors * SECTOR_BYTES - (offset % SECTOR_BYTES), input.size - offset);
  const data = input.read(offset, Math.max(length, 1));
  try {
    const cluster = zstd
      ? unzstdCluster(data, clusterBytes)
      : inflateRawSync(data, { maxOutputLength: clusterBytes, finishFlush: constants.Z_SYNC_FLUSH });
    if (cluster.length === clusterBytes) return cluster;
  } catch {
    // The decoders' own words say no more than the message below.
  }
  throw damaged(`cluster at byte ${offset}`);
}

function unzstdCluster(data: Buffer, clusterBytes: number): Buffer {
  const cluster = Buffer.allocUnsafe(clusterBytes);
  let filled = 0;
  for (let at = 0; filled < clusterBytes;) {
    at = unzstdFrame(bufferInput(data), at, (bytes) => {
      cluster.set(bytes, filled);
      filled += bytes.length;
    });
  }
  return cluster;
}

function alignedOffset(entry: bigint, { clusterBytes }: Header): number {
  const offset = Number(entry & OFFSET_MASK);
  if (offset % clusterBytes !== 0) throw damaged("table of clusters");
  return offset;
}

function copyCluster(input: Input, header: Header, descriptor: Buffer, start: number, output: DiskOutput): void {
  const { size, clusterBytes, extendedL2 } = header;
  const entry = descriptor.readBigUInt64BE();
  if (entry & COMPRESSED) return output(compressedCluster(input, header, entry).subarray(0, size - start), start);
  const offset = alignedOffset(entry, header);
  if (offset === 0 || entry & READS_AS_ZERO) return;
  const parts = extendedL2 ? SUBCLUSTERS : 1;
  const allocated = extendedL2 ? descriptor.readUInt32BE(12) : 1;
  const partBytes = clusterBytes / parts;
  for (let part = 0, at = 0; part < parts && start + at < size; part++, at += partBytes) {
    if ((allocated >>> part) & 1) output(input.read(offset + at, Math.min(partBytes, size - start - at)), start + at);
  }
}

/** Gives `output` the disk that the file stands for, and returns that disk's size. */
export function readQcow2(input: Input, output: DiskOutput): number {
  const header = readHeader(input);
  const { size, clusterBytes, extendedL2 } = header;
  const entryBytes = extendedL2 ? 16 : 8;
  const tableSpan = (clusterBytes / entryBytes) * clusterBytes;
  const tables = Math.ceil(size / tableSpan);
  if (tables > header.l1.entries) throw damaged("header");
  const l1 = input.read(header.l1.offset, tables * 8);

  for (let table = 0; table < tables; table++) {
    const offset = alignedOffset(l1.readBigUInt64BE(table * 8), header);
    if (offset === 0) continue;
    const l2 = input.read(offset, clusterBytes);
    for (let at = 0, start = table * tableSpan; at < l2.length && start < size; at += entryBytes, start += clusterBytes)
      copyCluster(input, header, l2.subarray(at, at + entryBytes), start, output);
  }
  return size;
}
