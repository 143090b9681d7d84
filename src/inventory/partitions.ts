import type { Samples } from "./samples.js";

export interface Partition {
  /** In bytes. */
  readonly start: number;
  /** What its type says, where that tells more than its content does. */
  readonly purpose?: string;
}

export interface PartitionTable {
  readonly kind: "GPT" | "MBR";
  readonly partitions: readonly Partition[];
  /** False if the disk may have more partitions than these. */
  readonly complete: boolean;
}

const PROTECTIVE = 0xee;
const MBR_TYPES = new Map([
  [0x05, "extended"],
  [0x0f, "extended"],
  [0x85, "extended"],
  [PROTECTIVE, "damaged GPT"],
  [0xef, "EFI system"],
]);

// By the first field of the type's GUID.
const GPT_TYPES = new Map([
  [0xc12a7328, "EFI system"],
  [0x21686148, "BIOS boot"],
  [0xe3c9e316, "Microsoft reserved"],
  [0xde94bba4, "Windows recovery"],
  [0x7c3457ef, "APFS"],
  [0x6a898cc3, "ZFS"],
  [0xa19d880f, "RAID member"],
  [0xaa31e02a, "VMFS"],
]);

/** The entries in use. A volume's boot sector ends as an MBR does, but has code or text in place of the boot flags. */
function mbrEntries(disk: Samples): Buffer[] | undefined {
  const table = disk.read(446, 64);
  if (!table || !disk.has(510, "\x55\xaa")) return undefined;
  const entries = [0, 16, 32, 48].map((at) => table.subarray(at, at + 16));
  if (entries.some((entry) => entry.readUInt8(0) & 0x7f)) return undefined;
  return entries.filter((entry) => entry.readUInt8(4) !== 0 || entry.readUInt32LE(12) !== 0);
}

/** UEFI 2.10, sections 5.3.2 and 5.3.3. */
function gptOf(disk: Samples, sector: number): PartitionTable {
  const header = disk.read(sector + 72, 16);
  if (header?.readUInt32LE(12) !== 128) return { kind: "GPT", partitions: [], complete: false };
  const first = Number(header.readBigUInt64LE(0)) * sector;
  const count = Math.min(header.readUInt32LE(8), 128, Math.floor(disk.lengthAt(first) / 128));
  const entries = disk.read(first, count * 128) ?? Buffer.alloc(0);
  const partitions = Array.from({ length: count }, (_, index) => entries.subarray(index * 128))
    .filter((entry) => entry.subarray(0, 16).some(Boolean))
    .map((entry) => ({
      start: Number(entry.readBigUInt64LE(32)) * sector,
      purpose: GPT_TYPES.get(entry.readUInt32LE(0)),
    }));
  return { kind: "GPT", partitions, complete: count === header.readUInt32LE(8) };
}

/** `sector` is the disk's logical sector size, in which both kinds of table count. */
export function partitionTableOf(disk: Samples, sector: number): PartitionTable | undefined {
  const entries = mbrEntries(disk);
  if (disk.has(sector, "EFI PART")) {
    const gpt = gptOf(disk, sector);
    // A hybrid MBR has partitions of its own.
    return entries?.some((entry) => entry[4] !== PROTECTIVE) ? { ...gpt, complete: false } : gpt;
  }
  const partitions = entries?.map((entry) => ({
    start: entry.readUInt32LE(8) * sector,
    purpose: MBR_TYPES.get(entry.readUInt8(4)),
  }));
  return partitions && { kind: "MBR", partitions, complete: true };
}
