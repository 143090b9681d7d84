import type { Entry } from "./report.js";

const KIB = 1024;
const MIB = 1024 * KIB;
const Type = { memoryArray: 16, memoryDevice: 17, end: 127 };
const SYSTEM_MEMORY = 3;
// ROM, flash, EEPROM, FEPROM, EPROM and "logical non-volatile device".
const STORAGE_TYPES = new Set([0x08, 0x09, 0x0a, 0x0b, 0x0c, 0x1f]);
const NON_VOLATILE = 1 << 12;

/** The formatted part of each SMBIOS structure. None if the table is cut off, since part of a sum would be wrong. */
function structures(table: Buffer): Buffer[] {
  const found: Buffer[] = [];
  for (let start = 0; start < table.length && table[start] !== Type.end;) {
    const length = table[start + 1] ?? 0;
    const stringsEnd = table.indexOf("\0\0", start + length);
    if (length < 4 || stringsEnd < 0) return [];
    found.push(table.subarray(start, start + length));
    start = stringsEnd + 2;
  }
  return found;
}

/** A memory device's size in bytes. NaN if the firmware doesn't know. */
function deviceSize(device: Buffer): number {
  const size = device.readUInt16LE(0x0c);
  if (size === 0xffff) return NaN;
  if (size === 0x7fff && device.length >= 0x20) return (device.readUInt32LE(0x1c) & 0x7fffffff) * MIB;
  return size & 0x8000 ? (size & 0x7fff) * KIB : size * MIB;
}

function moduleTotal(table: Buffer): number {
  const all = structures(table);
  const otherArrays = new Set(
    all
      .filter((array) => array[0] === Type.memoryArray && array.length > 5 && array[5] !== SYSTEM_MEMORY)
      .map((array) => array.readUInt16LE(2)),
  );
  return all
    .filter((device) => device[0] === Type.memoryDevice && device.length >= 0x15)
    .filter((device) => !otherArrays.has(device.readUInt16LE(4)) && !STORAGE_TYPES.has(device.readUInt8(0x12)))
    .filter((device) => !(device.readUInt16LE(0x13) & NON_VOLATILE))
    .reduce((sum, device) => sum + deviceSize(device), 0);
}

/** MemTotal lacks what the firmware and the kernel keep, so it is the last resort, and a floor for the others. */
export function installedMemory(report: Entry): number | undefined {
  const usable = Number(/MemTotal:\s*(\d{1,12}) kB/.exec(report.raw("proc/meminfo"))?.[1] ?? 0) * KIB;
  const blockSize = parseInt(report.raw("sys/devices/system/memory/block_size_bytes"), 16);
  const blocks = (report.number("sys/devices/system/memory/blocks") ?? 0) * blockSize;
  return [moduleTotal(report.bytes("sys/firmware/dmi/tables/DMI")), blocks, usable].find(
    (bytes) => Number.isSafeInteger(bytes) && bytes > 0 && bytes >= usable,
  );
}
