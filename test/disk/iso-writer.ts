// A small writer of ISO 9660, which makes by seed the choices that the standards leave open.
import { randomFrom } from "../support/random.js";

const SECTOR = 2048;

export class Symlink {
  constructor(readonly target: string) {}
}

/** A file whose record has one more Rock Ridge field. */
export class Marked {
  constructor(readonly signature: string) {}
}

/** A file of these extents, as [sector, bytes], which the writer leaves for the test to supply. */
export class Elsewhere {
  constructor(readonly extents: [number, number][]) {}
}

export type Folder = { [name: string]: Buffer | string | Symlink | Marked | Elsewhere | Folder };

function bothEndian(number: number) {
  const bytes = Buffer.alloc(8);
  bytes.writeUInt32LE(number);
  bytes.writeUInt32BE(number, 4);
  return bytes;
}

function field(signature: string, ...parts: (Buffer | number[])[]) {
  const data = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from(signature), Buffer.from([data.length + 4, 1]), data]);
}

function record(identifier: Buffer, sector: number, size: number, flags: number, systemUse = Buffer.alloc(0)) {
  const start = 33 + identifier.length + ((identifier.length + 1) % 2);
  const bytes = Buffer.alloc(start + systemUse.length + (systemUse.length % 2));
  bytes[0] = bytes.length;
  bytes.set([...bothEndian(sector), ...bothEndian(size)], 2);
  bytes[25] = flags;
  bytes.set([identifier.length, ...identifier], 32);
  bytes.set(systemUse, start);
  return bytes;
}

export function descriptor(type: number, standard = "CD001") {
  const bytes = Buffer.alloc(SECTOR);
  bytes.set([type, ...Buffer.from(standard), 1]);
  return bytes;
}

export function writeIso(
  root: Folder,
  names: "rockRidge" | "joliet" | "plain" = "rockRidge",
  { seed = 0, udf = false } = {},
) {
  const { below } = randomFrom(seed);
  const chunks = [];
  let nextSector = 24;
  const place = (bytes: Buffer) => {
    const sectors = Math.ceil(bytes.length / SECTOR);
    chunks.push(Buffer.concat([bytes], sectors * SECTOR));
    return (nextSector += sectors) - sectors;
  };
  const pieces = (bytes: Buffer) => {
    const cut = 1 + below(100);
    return bytes.length <= cut ? [bytes] : [bytes.subarray(0, cut), ...pieces(bytes.subarray(cut))];
  };
  const continues = (index: number, all: unknown[]) => Number(index < all.length - 1);
  const skipped = Buffer.alloc(2 * below(3), 0xff);

  /** Keeps a few fields in the record, and the rest in a chain of continuation areas. */
  function systemUseOf(fields: Buffer[], room = 120) {
    const here = [];
    while (fields.length > 0 && fields[0].length <= room) {
      room -= fields[0].length;
      here.push(fields.shift());
    }
    if (fields.length === 0) return Buffer.concat(here);
    const [area, offset] = [systemUseOf(fields, 300), below(1000)];
    const sector = place(Buffer.concat([Buffer.alloc(offset), area]));
    return Buffer.concat([...here, field("CE", bothEndian(sector), bothEndian(offset), bothEndian(area.length))]);
  }

  function linkFields(target: string) {
    const components = target.split("/").flatMap((name) => {
      const special = { "": 8, ".": 2, "..": 4 }[name];
      if (special) return [[special, 0]];
      return pieces(Buffer.from(name)).map((piece, at, all) => [continues(at, all), piece.length, ...piece]);
    });
    return components.map((component, at, all) => field("SL", [continues(at, all)], component));
  }

  function extentsOf(content: Buffer): [number, number][] {
    const cut = SECTOR * (1 + below(3));
    if (content.length <= cut) return [[place(content), content.length]];
    // The later extents come first in the image.
    const later = extentsOf(content.subarray(cut));
    return [[place(content.subarray(0, cut)), cut], ...later];
  }

  function recordsOf(name: string, node: Folder[string], index: number) {
    const isFolder = Object.getPrototypeOf(node) === Object.prototype;
    const version = isFolder ? "" : names === "joliet" || name.includes(".") ? ";1" : ".;1";
    const identifier = {
      rockRidge: Buffer.from(`N${index}${version}`),
      joliet: Buffer.from(name + version, "utf16le").swap16(),
      plain: Buffer.from(name.toUpperCase() + version),
    }[names];
    const make = (sector: number, size: number, flags: number, ...more: Buffer[]) => {
      if (names !== "rockRidge") return record(identifier, sector, size, flags);
      const nameFields = pieces(Buffer.from(name)).map((piece, at, all) => field("NM", [continues(at, all)], piece));
      return record(identifier, sector, size, flags, Buffer.concat([skipped, systemUseOf([...nameFields, ...more])]));
    };
    if (node instanceof Symlink) return [make(0, 0, 0, ...linkFields(node.target))];
    if (node instanceof Marked) return [make(0, 0, 0, field(node.signature, Buffer.alloc(12)))];
    if (isFolder) {
      const [sector, size] = directory(node as Folder);
      if (names !== "rockRidge" || below(3) > 0) return [make(sector, size, 2)];
      const moved = record(Buffer.from("MOVED"), sector, size, 2, Buffer.concat([skipped, field("RE")]));
      return [moved, make(0, 0, 0, field("CL", bothEndian(sector)))];
    }
    const extents = node instanceof Elsewhere ? node.extents : extentsOf(Buffer.from(node as string));
    return extents.map(([sector, size], at, all) => make(sector, size, 0x80 * continues(at, all)));
  }

  function directory(folder: Folder): [number, number] {
    const records = Object.entries(folder).flatMap(([name, node], index) => recordsOf(name, node, index));
    const marks = [field("SP", [0xbe, 0xef, skipped.length]), field("RR", [0])];
    const own = (size) =>
      record(Buffer.of(0), nextSector, size, 2, Buffer.concat(folder === root && names === "rockRidge" ? marks : []));
    let bytes = Buffer.concat([own(0), record(Buffer.of(1), 0, 0, 2)]);
    for (const one of records) {
      const left = SECTOR - (bytes.length % SECTOR);
      bytes = Buffer.concat([bytes, Buffer.alloc(one.length > left ? left : 0), one]);
    }
    const size = Math.ceil(bytes.length / SECTOR) * SECTOR;
    own(size).copy(bytes);
    return [place(bytes), size];
  }

  function volume(type: number, folder: Folder) {
    const bytes = descriptor(type);
    if (type === 2) bytes.write("%/E", 88);
    bytes.writeUInt16LE(SECTOR, 128);
    record(Buffer.of(0), ...directory(folder), 2).copy(bytes, 156);
    return bytes;
  }

  const descriptors = [
    ...(names === "joliet" ? [volume(1, {}), volume(2, root)] : [volume(1, root)]),
    descriptor(255),
    ...(udf ? ["BEA01", "NSR02", "TEA01"].map((standard) => descriptor(0, standard)) : []),
  ];
  return Buffer.concat([Buffer.alloc(16 * SECTOR), Buffer.concat(descriptors, 8 * SECTOR), ...chunks]);
}
