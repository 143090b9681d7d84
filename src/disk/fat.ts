// Makes a small FAT12 file system, as Microsoft's FAT specification has it.
import { crc32 } from "node:zlib";

const MIB = 2 ** 20;
const MAX_CLUSTERS = 4084;
const ENTRY = 32;
/** The size of every folder, the root too. It is a whole number of sectors, and no more than a cluster. */
const FOLDER_BYTES = 4096;
const ATTRIBUTES = { label: 0x08, longName: 0x0f, folder: 0x10, file: 0x20 };
/** 1 January 1980, the first day that FAT has. */
const DATE = 0x21;
/** Where the 13 characters of a long name's part lie in its entry. */
const LETTERS = [1, 3, 5, 7, 9, 14, 16, 18, 20, 22, 24, 28, 30];

function shortEntry(name: string, attributes: number, cluster = 0, size = 0): Buffer {
  const entry = Buffer.alloc(ENTRY);
  entry.write(name.padEnd(11), "latin1");
  entry.writeUInt8(attributes, 11);
  entry.writeUInt16LE(DATE, 24);
  entry.writeUInt16LE(cluster, 26);
  entry.writeUInt32LE(size, 28);
  return entry;
}

/** A long name's entries, its last part first, and then the short one that they belong to. */
function withLongName(name: string, short: Buffer): Buffer[] {
  const checksum = short.subarray(0, 11).reduce((sum, byte) => (((sum & 1) << 7) + (sum >> 1) + byte) & 0xff, 0);
  const count = Math.ceil(name.length / LETTERS.length);
  const padded = `${name}\0`.padEnd(count * LETTERS.length, "\uffff");
  const parts = Array.from({ length: count }, (_, part) => {
    const entry = Buffer.alloc(ENTRY);
    entry.writeUInt8((part + 1) | (part + 1 === count ? 0x40 : 0), 0);
    entry.set([ATTRIBUTES.longName, 0, checksum], 11);
    LETTERS.forEach((at, index) => entry.writeUInt16LE(padded.charCodeAt(part * LETTERS.length + index), at));
    return entry;
  });
  return [...parts.reverse(), short];
}

export interface Folder {
  readonly [name: string]: Buffer | Folder;
}

const sizesIn = (folder: Folder): number[] =>
  Object.values(folder).flatMap((item) => (Buffer.isBuffer(item) ? item.length : [FOLDER_BYTES, ...sizesIn(item)]));

/** Builds the volume, whose size is a whole number of MiB. A folder holds up to 30 names of 39 characters. */
export function fatVolume(label: string, root: Folder, sector = 512): Buffer {
  const sizes = sizesIn(root);
  const tableBytes = Math.ceil(((MAX_CLUSTERS + 2) * 1.5) / sector) * sector;
  const dataAt = sector + 2 * tableBytes + FOLDER_BYTES;
  const sizeWith = (cluster: number): number =>
    Math.ceil(sizes.reduce((sum, size) => sum + Math.ceil(size / cluster) * cluster, dataAt) / MIB) * MIB;
  let cluster = FOLDER_BYTES;
  while (sizeWith(cluster) / cluster > MAX_CLUSTERS) cluster *= 2;
  const volume = Buffer.alloc(sizeWith(cluster));

  const table = Buffer.alloc(tableBytes);
  const link = (from: number, to: number): void => {
    const at = Math.floor(from * 1.5);
    table.writeUInt16LE(table.readUInt16LE(at) | (from % 2 ? to << 4 : to), at);
  };
  link(0, 0xff8);
  link(1, 0xfff);
  let free = 2;
  const allocate = (size: number): number => {
    const [first, end] = [free, free + Math.ceil(size / cluster)];
    for (; free < end; free++) link(free, free + 1 < end ? free + 1 : 0xfff);
    return size > 0 ? first : 0;
  };
  const entriesOf = (folder: Folder, own: number): Buffer[] =>
    Object.entries(folder).flatMap(([name, item], index) => {
      const isFile = Buffer.isBuffer(item);
      const first = allocate(isFile ? item.length : FOLDER_BYTES);
      const dots = [shortEntry(".", ATTRIBUTES.folder, first), shortEntry("..", ATTRIBUTES.folder, own)];
      const bytes = isFile ? item : Buffer.concat([...dots, ...entriesOf(item, first)]);
      if (first > 0) volume.set(bytes, dataAt + (first - 2) * cluster);
      const attributes = isFile ? ATTRIBUTES.file : ATTRIBUTES.folder;
      return withLongName(name, shortEntry(`FILE~${index + 1}`, attributes, first, isFile ? item.length : 0));
    });
  volume.set(Buffer.concat([shortEntry(label, ATTRIBUTES.label), ...entriesOf(root, 0)]), dataAt - FOLDER_BYTES);
  for (const copy of [0, 1]) volume.set(table, sector + copy * tableBytes);

  const sectors = volume.length / sector;
  volume.write("\xeb\x3c\x90MSWIN4.1", "latin1");
  const words = { 11: sector, 14: 1, 17: FOLDER_BYTES / ENTRY, 22: tableBytes / sector, 24: 32, 26: 64, 510: 0xaa55 };
  for (const [at, value] of Object.entries(words)) volume.writeUInt16LE(value, Number(at));
  const bytes = { 13: cluster / sector, 16: 2, 21: 0xf8, 36: 0x80, 38: 0x29 };
  for (const [at, value] of Object.entries(bytes)) volume.writeUInt8(value, Number(at));
  if (sectors < 2 ** 16) volume.writeUInt16LE(sectors, 19);
  else volume.writeUInt32LE(sectors, 32);
  volume.writeUInt32LE(crc32(volume), 39);
  volume.write(`${label.padEnd(11)}FAT12   `, 43, "latin1");
  return volume;
}
