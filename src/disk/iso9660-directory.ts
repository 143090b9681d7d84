// Directory records, as in ECMA-119, 9.1.
import { damaged, IsoError, readExtent, SECTOR, type Extent, type Image } from "./iso9660-image.js";
import { readRockRidge, type RockRidge } from "./iso9660-rock-ridge.js";

/** Enough for some 100,000 files in one directory, with their continuation areas. */
const MAX_DIRECTORY_BYTES = 16 * 2 ** 20;
const NAME_AT = 33;
const FLAGS = { directory: 0x02, associated: 0x04, continued: 0x80 };

/** One of an image's trees of directories, and how its records are read. */
export interface Tree {
  readonly blockSize: number;
  /** Where the root directory starts. */
  readonly root: number;
  readonly joliet?: boolean;
  /** Undefined without Rock Ridge. */
  readonly rockRidgeOffset?: number;
}

export type Entry =
  | { readonly kind: "directory"; readonly start: number }
  | { readonly kind: "symlink"; readonly target: string }
  | { readonly kind: "file"; readonly extents: readonly Extent[] }
  | { readonly kind: "unreadable"; readonly because: string };

export interface Directory {
  readonly entries: ReadonlyMap<string, Entry>;
  /** By their names in lower case, the entries whose names aren't Rock Ridge's. */
  readonly anyCase: ReadonlyMap<string, Entry>;
  /** How many bytes of the image were read for it. */
  readonly bytes: number;
}

interface DirectoryRecord extends Extent {
  readonly flags: number;
  readonly interleaved: boolean;
  readonly identifier: Buffer;
  readonly systemUse: Buffer;
}

/** The record at the start of `bytes`. */
export function recordIn(bytes: Buffer, blockSize: number): DirectoryRecord {
  const length = bytes[0] ?? 0;
  const nameEnd = NAME_AT + (bytes[NAME_AT - 1] ?? 0);
  if (length > bytes.length || nameEnd === NAME_AT || nameEnd > length)
    throw damaged("a directory record has the wrong length");
  return {
    // Extended attributes lie before the contents.
    start: (bytes.readUInt32LE(2) + bytes.readUInt8(1)) * blockSize,
    size: bytes.readUInt32LE(10),
    flags: bytes.readUInt8(25),
    interleaved: bytes.readUInt16LE(26) !== 0,
    identifier: bytes.subarray(NAME_AT, nameEnd),
    systemUse: bytes.subarray(nameEnd + (nameEnd % 2), length),
  };
}

/** A directory's first record is its own. A relocated directory's size is told nowhere else. */
export async function ownRecord(image: Image, start: number, blockSize: number): Promise<DirectoryRecord> {
  const own = recordIn(await readExtent(image, { start, size: 255 }, "a directory"), blockSize);
  if (!(own.flags & FLAGS.directory) || own.identifier.length > 1 || own.identifier[0] !== 0)
    throw damaged(`there is no directory at byte ${start}`);
  return own;
}

/** Each file's records: more than one if it has several extents, as one of 4 GiB must. */
function* filesIn(bytes: Buffer, blockSize: number): Generator<[DirectoryRecord, ...DirectoryRecord[]]> {
  let records: [DirectoryRecord, ...DirectoryRecord[]] | undefined;
  for (let at = 0; at < bytes.length;) {
    // A record that wouldn't fit starts the next sector.
    if (bytes[at] === 0) {
      at += SECTOR - (at % SECTOR);
      continue;
    }
    const record = recordIn(bytes.subarray(at), blockSize);
    at += bytes.readUInt8(at);
    if (records && !records[0].identifier.equals(record.identifier)) break;
    if (records) records.push(record);
    else records = [record];
    if (record.flags & FLAGS.continued) continue;
    yield records;
    records = undefined;
  }
  if (records) throw damaged("a file lacks its last extent");
}

/** A record's name, without its `;1` version and the dot that a name with no extension is given. */
function nameOf(identifier: Buffer, { joliet }: Tree): string {
  const text = joliet
    ? Buffer.from(identifier.subarray(0, identifier.length & ~1))
        .swap16()
        .toString("utf16le")
    : identifier.toString();
  return text.replace(/\.?(;\d+)?$/, "");
}

function entryOf(
  records: readonly [DirectoryRecord, ...DirectoryRecord[]],
  more: RockRidge,
  tree: Tree,
): Entry | undefined {
  const [{ flags, start }] = records;
  if (more.relocated || flags & FLAGS.associated) return undefined;
  if (more.childBlock !== undefined) return { kind: "directory", start: more.childBlock * tree.blockSize };
  if (flags & FLAGS.directory) return { kind: "directory", start };
  if (more.target !== undefined) return { kind: "symlink", target: more.target };
  if (more.special) return undefined;
  const because = records.some(({ interleaved }) => interleaved) ? "interleaved" : more.encoding;
  if (because) return { kind: "unreadable", because };
  return { kind: "file", extents: records.map(({ start, size }) => ({ start, size })) };
}

export async function readDirectory(image: Image, tree: Tree, start: number): Promise<Directory> {
  let bytes = 0;
  const spend = (count: number): void => {
    bytes += count;
    if (bytes > MAX_DIRECTORY_BYTES)
      throw new IsoError(`its directory at byte ${start} is over the limit of ${MAX_DIRECTORY_BYTES / 2 ** 20} MiB`);
  };
  // The continuation areas of neighbours share a sector.
  let latest: { start: number; bytes: Buffer } | undefined;
  const readArea = async (area: Extent): Promise<Buffer> => {
    const offset = area.start % SECTOR;
    if (latest?.start !== area.start - offset || latest.bytes.length < offset + area.size) {
      const around = { start: area.start - offset, size: Math.max(SECTOR, offset + area.size) };
      spend(around.size);
      latest = { start: around.start, bytes: await readExtent(image, around, "a Rock Ridge field") };
    } else spend(area.size);
    return latest.bytes.subarray(offset, offset + area.size);
  };

  const { size } = await ownRecord(image, start, tree.blockSize);
  spend(size);
  const [entries, anyCase] = [new Map<string, Entry>(), new Map<string, Entry>()];
  for (const records of filesIn(await readExtent(image, { start, size }, "a directory"), tree.blockSize)) {
    const [{ identifier, systemUse }] = records;
    const isSelfOrParent = identifier.length === 1 && identifier.readUInt8() <= 1;
    if (isSelfOrParent) continue;
    const more =
      tree.rockRidgeOffset === undefined
        ? {}
        : await readRockRidge(systemUse.subarray(tree.rockRidgeOffset), tree.blockSize, readArea);
    const entry = entryOf(records, more, tree);
    const name = more.name ?? nameOf(identifier, tree);
    // Of a file's versions, the highest comes first.
    if (!entry || entries.has(name)) continue;
    entries.set(name, entry);
    if (more.name === undefined && !anyCase.has(name.toLowerCase())) anyCase.set(name.toLowerCase(), entry);
  }
  return { entries, anyCase, bytes };
}
