// A disk image's GPT or MBR, read so that it can be written again for a larger disk. UEFI 2.10, chapter 5.
import { crc32 } from "node:zlib";

/** The image can't go on that disk. The message says why, to follow a colon. */
export class UnusableImage extends Error {}

/** Offsets are in bytes, and `end` is the first after it. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Partition extends Span {
  /** Its place in the table, from 0. */
  readonly slot: number;
  /** `fixed`: other sectors point into it, so it can't be moved. `esp`: UEFI may start it. */
  readonly role?: "fixed" | "esp";
  readonly name?: string;
}

/** A FAT partition to add. */
export interface NewPartition extends Span {
  readonly name: string;
  readonly guid: Buffer;
}

export interface Patch {
  readonly offset: number;
  readonly bytes: Buffer;
}

export interface PartitionTable {
  readonly sector: number;
  readonly partitions: readonly Partition[];
  /** Where the last partition of a disk of this size may end. */
  usableEnd(diskSize: number): number;
  /** The table's sectors for such a disk, on which the same partitions may lie elsewhere. */
  write(diskSize: number, partitions: readonly Partition[], added?: NewPartition): Patch[];
}

const MBR_ENTRIES = [446, 462, 478, 494];
const MBR_SECTORS = 2 ** 32 - 1;
const MBR_ROLES = new Map<number, Partition["role"]>([
  ...[0x05, 0x0f, 0x85].map((type) => [type, "fixed"] as const),
  ...[0x01, 0x04, 0x06, 0x0b, 0x0c, 0x0e, 0xef].map((type) => [type, "esp"] as const),
]);
const PROTECTIVE = 0xee;
const FAT12 = 0x01;

/** Roles by type GUID, spelt as the table holds it, with the first three fields little-endian. */
const GPT_ROLES = new Map<string, Partition["role"]>([
  ["28732ac11ff8d211ba4b00a0c93ec93b", "esp"],
  ["4861682149646f6e744e656564454649", "fixed"],
]);
const BASIC_DATA = Buffer.from("a2a0d0ebe5b9334487c068b6b72699c7", "hex");

const NO_SLOT = "its partition table is full, and the machine's config needs one more partition";

function readMbr(head: Buffer): PartitionTable {
  const partitions = MBR_ENTRIES.flatMap((at, slot): Partition[] => {
    const [type, start, length] = [head.readUInt8(at + 4), head.readUInt32LE(at + 8), head.readUInt32LE(at + 12)];
    const role = MBR_ROLES.get(type);
    return type === 0 || length === 0 ? [] : [{ slot, start: start * 512, end: (start + length) * 512, role }];
  });
  return {
    sector: 512,
    partitions,
    usableEnd: (diskSize) => Math.min(diskSize, MBR_SECTORS * 512),
    write(_diskSize, placed, added) {
      const bytes = Buffer.from(head.subarray(0, 512));
      const entryOf = (slot: number): Buffer => bytes.subarray(MBR_ENTRIES[slot]);
      for (const { slot, start } of placed) entryOf(slot).writeUInt32LE(start / 512, 8);
      if (added) {
        const slot = [0, 1, 2, 3].find((free) => !placed.some((partition) => partition.slot === free));
        if (slot === undefined) throw new UnusableImage(NO_SLOT);
        // The cylinder, head and sector that mean "go by the block address".
        entryOf(slot).set([0, 0xfe, 0xff, 0xff, FAT12, 0xfe, 0xff, 0xff]);
        entryOf(slot).writeUInt32LE(added.start / 512, 8);
        entryOf(slot).writeUInt32LE((added.end - added.start) / 512, 12);
      }
      return [{ offset: 0, bytes }];
    },
  };
}

function sealed(header: Buffer): Buffer {
  header.writeUInt32LE(0, 16);
  header.writeUInt32LE(crc32(header.subarray(0, header.readUInt32LE(12))), 16);
  return header;
}

function readGpt(head: Buffer, sector: number): PartitionTable {
  const header = head.subarray(sector, 2 * sector);
  const tableAt = Number(header.readBigUInt64LE(72)) * sector;
  const [count, width] = [header.readUInt32LE(80), header.readUInt32LE(84)];
  const table = head.subarray(tableAt, tableAt + count * width);
  const isSound = sealed(Buffer.from(header)).equals(header) && width >= 128;
  if (isSound && table.length < count * width) throw new UnusableImage("its GPT's entries lie beyond its first MiB");
  if (!isSound || crc32(table) !== header.readUInt32LE(88)) throw new UnusableImage("its GPT is damaged");

  const slots = Array.from({ length: count }, (_, slot) => table.subarray(slot * width, (slot + 1) * width));
  const isFree = (entry: Buffer): boolean => entry.subarray(0, 16).every((byte) => byte === 0);
  const partitions = slots.flatMap((entry, slot): Partition[] => {
    const [start, end] = [Number(entry.readBigUInt64LE(32)) * sector, (Number(entry.readBigUInt64LE(40)) + 1) * sector];
    const name = entry.toString("utf16le", 56, 128).replace(/\0.*/s, "");
    return isFree(entry) ? [] : [{ slot, start, end, role: GPT_ROLES.get(entry.toString("hex", 0, 16)), name }];
  });
  const usableEnd = (diskSize: number): number =>
    (Math.floor(diskSize / sector) - 1 - Math.ceil(table.length / sector)) * sector;
  // A hybrid MBR lists some partitions a second time.
  const listed = readMbr(head).partitions;
  const isHybrid = listed.length > 1;

  function write(diskSize: number, placed: readonly Partition[], added?: NewPartition): Patch[] {
    const entries = Buffer.from(table);
    const place = (slot: number, { start, end }: Span): void => {
      entries.writeBigUInt64LE(BigInt(start / sector), slot * width + 32);
      entries.writeBigUInt64LE(BigInt(end / sector - 1), slot * width + 40);
    };
    for (const partition of placed) place(partition.slot, partition);
    if (added) {
      const slot = slots.findIndex(isFree);
      if (slot < 0) throw new UnusableImage(NO_SLOT);
      entries.fill(0, slot * width, (slot + 1) * width).set(Buffer.concat([BASIC_DATA, added.guid]), slot * width);
      entries.write(added.name, slot * width + 56, "utf16le");
      place(slot, added);
    }
    const [last, spare] = [Math.floor(diskSize / sector) - 1, usableEnd(diskSize) / sector];
    const headerAt = (own: number, other: number, entriesAt: number): Patch => {
      const bytes = Buffer.from(header);
      const fields = { 24: own, 32: other, 48: spare - 1, 72: entriesAt };
      for (const [at, block] of Object.entries(fields)) bytes.writeBigUInt64LE(BigInt(block), Number(at));
      bytes.writeUInt32LE(crc32(entries), 88);
      return { offset: own * sector, bytes: sealed(bytes) };
    };
    const mbr = Buffer.from(head.subarray(0, 512));
    const guard = MBR_ENTRIES.find((at) => mbr[at + 4] === PROTECTIVE);
    if (guard !== undefined && !isHybrid) mbr.writeUInt32LE(Math.min(last, MBR_SECTORS), guard + 12);
    return [
      { offset: 0, bytes: mbr },
      headerAt(1, last, tableAt / sector),
      { offset: tableAt, bytes: entries },
      { offset: spare * sector, bytes: entries },
      headerAt(last, 1, spare),
    ];
  }
  const pinned = (partition: Partition): Partition =>
    isHybrid && partition.role !== "esp" ? { ...partition, role: "fixed" } : partition;
  return { sector, partitions: partitions.map(pinned), usableEnd, write };
}

/** Reads the partition table from the first MiB of an image. */
export function readPartitionTable(head: Buffer): PartitionTable {
  const sector = [512, 4096].find((size) => head.toString("latin1", size, size + 8) === "EFI PART");
  const hasMbr = head.readUInt16BE(510) === 0x55aa && MBR_ENTRIES.every((at) => (head.readUInt8(at) & 0x7f) === 0);
  const table = sector ? readGpt(head, sector) : hasMbr ? readMbr(head) : undefined;
  if (!table?.partitions.length) throw new UnusableImage("it has no partition table, so it isn't a whole disk");
  if (table.partitions.some(({ start, end }) => start >= end))
    throw new UnusableImage("a partition ends before it starts");
  return table;
}

/** Whether a BIOS would find anything to run in its first sector. */
export const hasBootCode = (head: Buffer): boolean => head.subarray(0, 440).some((byte) => byte !== 0);

/** No table says which is the root, so it is taken to be the largest. */
export const rootOf = (partitions: readonly Partition[]): Partition =>
  partitions.reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a));
