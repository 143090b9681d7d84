import type { Samples } from "./samples.js";

const RAID = "\xfc\x4e\x2b\xa9";

// Containers come first, because an older file system may still show through one.
const SIGNATURES: readonly (readonly [name: string, offset: number, bytes: string])[] = [
  ["RAID member", 0, RAID],
  ["RAID member", 4096, RAID],
  ["LUKS", 0, "LUKS\xba\xbe"],
  ["BitLocker", 3, "-FVE-FS-"],
  ["LVM", 512, "LABELONE"],
  // The first name in the list of a vdev's label.
  ["ZFS", 16408, "version\0"],
  ["Ceph", 0, "bluestore block device"],
  ["btrfs", 65600, "_BHRfS_M"],
  ["XFS", 0, "XFSB"],
  ["NTFS", 3, "NTFS    "],
  ["swap", 4086, "SWAPSPACE2"],
  ["ISO 9660", 32769, "CD001"],
];

function extVersion(disk: Samples, start: number): string | undefined {
  const features = disk.read(start + 1116, 8);
  if (!features || !disk.has(start + 1080, "\x53\xef")) return undefined;
  // Extents, 64-bit block numbers or flexible groups; else a journal.
  if (features.readUInt32LE(4) & 0x2c0) return "ext4";
  return features.readUInt32LE(0) & 0x4 ? "ext3" : "ext2";
}

/** The name of what starts at that offset, unless it is FAT or exFAT. */
export function signatureAt(disk: Samples, start: number): string | undefined {
  return SIGNATURES.find(([, offset, bytes]) => disk.has(start + offset, bytes))?.[0] ?? extVersion(disk, start);
}

export interface FatVolume {
  readonly kind: "FAT" | "exFAT";
  /** Where its root directory starts on the disk. */
  readonly root: number;
  /** The bytes of that directory which are in one piece. */
  readonly length: number;
  /** True if the directory may go on in another cluster. */
  readonly chained: boolean;
}

const ENTRY = 32;
const isSectorSize = (bytes: number): boolean => [512, 1024, 2048, 4096].includes(bytes);

function exfat(boot: Buffer, start: number): FatVolume | undefined {
  const sector = 2 ** boot.readUInt8(108);
  const length = sector * 2 ** boot.readUInt8(109);
  // Clusters are numbered from 2.
  const cluster = boot.readUInt32LE(96) - 2;
  if (!isSectorSize(sector) || length > 2 ** 25 || cluster < 0) return undefined;
  return { kind: "exFAT", root: start + boot.readUInt32LE(88) * sector + cluster * length, length, chained: true };
}

function fat(boot: Buffer, start: number): FatVolume | undefined {
  const [sector, perCluster] = [boot.readUInt16LE(11), boot.readUInt8(13)];
  const [reserved, tables, media] = [boot.readUInt16LE(14), boot.readUInt8(16), boot.readUInt8(21)];
  const tableSectors = boot.readUInt16LE(22) || boot.readUInt32LE(36);
  if (!isSectorSize(sector) || !Number.isInteger(Math.log2(perCluster))) return undefined;
  if (reserved === 0 || tables === 0 || tableSectors === 0 || (media !== 0xf0 && media < 0xf8)) return undefined;
  const data = start + (reserved + tables * tableSectors) * sector;
  // FAT12 and FAT16 have a root directory of a fixed size, and FAT32 has no 16-bit table size.
  if (boot.readUInt16LE(22) !== 0)
    return { kind: "FAT", root: data, length: boot.readUInt16LE(17) * ENTRY, chained: false };
  const [cluster, length] = [boot.readUInt32LE(44) - 2, perCluster * sector];
  return cluster < 0 ? undefined : { kind: "FAT", root: data + cluster * length, length, chained: true };
}

export function fatAt(disk: Samples, start: number): FatVolume | undefined {
  const boot = disk.read(start, 112);
  if (!boot || !disk.has(start + 510, "\x55\xaa")) return undefined;
  if (disk.has(start + 3, "EXFAT   ")) return exfat(boot, start);
  return boot[0] === 0xeb || boot[0] === 0xe9 ? fat(boot, start) : undefined;
}

// By an entry's first byte, and on FAT its attributes, in hex.
const NO_FILE = {
  // Never used, deleted, or the label, which may have the archive bit.
  FAT: /^(00..|e5..|..[02]8)$/,
  // Not in use, or the allocation bitmap, up-case table, label or volume GUID.
  exFAT: /^([0-7].|8[123]|a0)$/,
};

/** `listing` has each kind of entry that the agent found, and then `read OFFSET LENGTH`. */
export function isEmpty({ kind, root, length, chained }: FatVolume, listing: readonly string[]): boolean {
  const [, offset, read] = (/^read (\d+) (\d+)$/.exec(listing.at(-1) ?? "") ?? []).map(Number);
  const entries = listing.slice(0, -1);
  if (offset !== root || read !== Math.min(length, 32768) || entries.length === 0) return false;
  // An entry that was never used ends the directory.
  const sawAll = entries.some((entry) => entry.startsWith("00")) || (!chained && read === length);
  // Every exFAT root has a bitmap, so without one this is a damaged volume.
  return sawAll && (kind === "FAT" || entries.includes("81")) && entries.every((entry) => NO_FILE[kind].test(entry));
}
