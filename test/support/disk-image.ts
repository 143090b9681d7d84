// Small disk images, written apart from the product's own code for partition tables.
import { crc32 } from "node:zlib";
import { fatVolume } from "../../src/disk/fat.js";

export const MIB = 2 ** 20;

const TYPES = {
  linux: ["af3dc60f838472478e793d69d8477de4", 0x83],
  esp: ["28732ac11ff8d211ba4b00a0c93ec93b", 0xef],
  bios: ["4861682149646f6e744e656564454649", 0x05],
} as const;

/** In MiB. Only the first `filled` bytes of one hold anything. */
export type Part = { start: number; size: number; type?: keyof typeof TYPES; name?: string; filled?: number };

export const BOOTABLE: Part[] = [
  { start: 1, size: 1, type: "esp" },
  { start: 2, size: 12, filled: 5000 },
];

export function diskImage(parts = BOOTABLE, { table = "gpt", bootCode = true, sector = 512 } = {}) {
  const image = Buffer.alloc((Math.max(...parts.map(({ start, size }) => start + size)) + 1) * MIB);
  if (bootCode) image.write("\xfa\xf4", "latin1");
  image.writeUInt16BE(0x55aa, 510);
  const inMbr = (slot, type, start, length) => {
    image[450 + slot * 16] = type;
    image.writeUInt32LE(start, 454 + slot * 16);
    image.writeUInt32LE(length, 458 + slot * 16);
  };
  const entries = image.subarray(2 * sector, 2 * sector + 128 * 128);
  parts.forEach(({ start, size, type = "linux", name = "", filled = size * MIB }, slot) => {
    image.fill(`partition ${slot};`, start * MIB, start * MIB + filled);
    if (table === "mbr") return inMbr(slot, TYPES[type][1], start * 2048, size * 2048);
    const entry = entries.subarray(slot * 128);
    entry.write(TYPES[type][0], "hex");
    entry.fill(slot + 1, 16, 32);
    entry.writeBigUInt64LE(BigInt((start * MIB) / sector), 32);
    entry.writeBigUInt64LE(BigInt(((start + size) * MIB) / sector - 1), 40);
    entry.write(name, 56, "utf16le");
  });
  if (table === "mbr") return image;
  const last = image.length / sector - 1;
  inMbr(0, 0xee, 1, last);
  const header = image.subarray(sector, sector + 92);
  header.write("EFI PART\0\0\x01\0\x5c", "latin1");
  for (const [at, value] of Object.entries({ 24: 1, 32: last, 40: 34, 48: last - 33, 56: 77, 72: 2 }))
    header.writeBigUInt64LE(BigInt(value), Number(at));
  for (const [at, value] of Object.entries({ 80: 128, 84: 128, 88: crc32(entries) }))
    header.writeUInt32LE(value, Number(at));
  header.writeUInt32LE(crc32(header), 16);
  return image;
}

const asBytes = (files) =>
  Object.fromEntries(
    Object.entries(files).map(([name, item]) => [name, typeof item === "string" ? Buffer.from(item) : asBytes(item)]),
  );

/** Its first partition has these files, which by default are those that mark Raspberry Pi OS. */
export function piImage(files: object = { "config.txt": "", "issue.txt": "", "user-data": "", "meta-data": "" }) {
  const image = diskImage(undefined, { table: "mbr", bootCode: false });
  fatVolume("bootfs", asBytes(files)).copy(image, MIB);
  return image;
}
