// Finds and reads files in an ISO 9660 image (ECMA-119). Like Linux, it goes by Rock Ridge's names if the image has
// them, else by Joliet's, else by the plain ones.
import { ownRecord, readDirectory, recordIn, type Directory, type Tree } from "./iso9660-directory.js";
import { checkInside, damaged, IsoError, SECTOR, type Extent, type Image } from "./iso9660-image.js";
import { rockRidgeOffset } from "./iso9660-rock-ridge.js";

export { IsoError, readDirectory, type Directory, type Image, type Tree };

const FIRST_DESCRIPTOR = 16;
const MAX_DESCRIPTORS = 32;
const [PRIMARY, SUPPLEMENTARY] = [1, 2];
/** The escape sequences of Joliet's three levels. */
const JOLIET = /^%\/[@CE]/;
const UDF_ONLY = "it keeps its files in UDF, and only ISO 9660 is read. Unpack it";

/** The most work for one path, however the image's directories and symlinks loop. */
const MAX_SYMLINKS = 40;
const MAX_STEPS = 1024;
const MAX_LOOKUP_BYTES = 64 * 2 ** 20;

export interface IsoFile {
  readonly size: number;
  readonly extents: readonly Extent[];
}

function treeOf(descriptor: Buffer): Tree {
  const blockSize = descriptor.readUInt16LE(128);
  if (![512, 1024, 2048].includes(blockSize)) throw damaged(`its blocks are said to have ${blockSize} bytes`);
  return { blockSize, root: recordIn(descriptor.subarray(156, 190), blockSize).start };
}

/** The tree with the best names. */
export async function readTree(image: Image): Promise<Tree> {
  const area = Buffer.alloc(MAX_DESCRIPTORS * SECTOR);
  const count = Math.floor((await image.read(area, FIRST_DESCRIPTOR * SECTOR)) / SECTOR);
  const sectors = Array.from({ length: count }, (_, at) => area.subarray(at * SECTOR, (at + 1) * SECTOR));
  const standardOf = (sector: Buffer): string => sector.toString("latin1", 1, 6);
  // What follows the descriptors may be a file, and that may be another ISO.
  const end = sectors.findIndex((sector) => !/^(CD001|CDW02|BOOT2|BEA01|NSR0[23]|TEA01)$/.test(standardOf(sector)));
  const descriptors = end < 0 ? sectors : sectors.slice(0, end);
  const ofType = (type: number): Buffer[] =>
    descriptors.filter((one) => standardOf(one) === "CD001" && one[0] === type);
  const hasUdf = descriptors.some((one) => standardOf(one).startsWith("NSR"));

  const [primary] = ofType(PRIMARY);
  if (!primary) throw new IsoError(hasUdf ? UDF_ONLY : "it isn't an ISO 9660 image");
  const plain = treeOf(primary);
  const offset = rockRidgeOffset((await ownRecord(image, plain.root, plain.blockSize)).systemUse);
  if (offset !== undefined) return { ...plain, rockRidgeOffset: offset };
  const joliet = ofType(SUPPLEMENTARY).find((one) => JOLIET.test(one.toString("latin1", 88, 91)));
  const tree = joliet ? { ...treeOf(joliet), joliet: true } : plain;
  // Windows' installers have an ISO 9660 tree that holds only a note for systems without UDF.
  if (
    hasUdf &&
    [...(await readDirectory(image, tree, tree.root)).entries.keys()].every((name) => /^readme\b/i.test(name))
  )
    throw new IsoError(UDF_ONLY);
  return tree;
}

/**
 * Undefined unless the path leads to a regular file. A symlink that is absolute, or climbs above the root, leads
 * nowhere. `list` is `readDirectory`, or a cache of it.
 */
export async function findFile(
  image: Image,
  tree: Tree,
  path: string,
  list = (start: number): Promise<Directory> => readDirectory(image, tree, start),
): Promise<IsoFile | undefined> {
  const names = path.split("/").reverse();
  const trail = [tree.root];
  const read = new Map<number, Directory>();
  let [symlinks, bytes] = [0, 0];
  for (let steps = 0; steps < MAX_STEPS; steps++) {
    const [name, start] = [names.pop(), trail.at(-1)];
    if (name === undefined || start === undefined) return undefined;
    if (name === "..") trail.pop();
    if (name === "" || name === "." || name === "..") continue;

    const directory = read.get(start) ?? (await list(start));
    if (!read.has(start)) bytes += directory.bytes;
    read.set(start, directory);
    if (bytes > MAX_LOOKUP_BYTES) throw damaged(`the directories on the way to ${path} are too large`);
    const entry = directory.entries.get(name) ?? directory.anyCase.get(name.toLowerCase());
    if (entry?.kind === "directory") trail.push(entry.start);
    else if (entry?.kind === "symlink") {
      if (++symlinks > MAX_SYMLINKS || entry.target.startsWith("/")) return undefined;
      names.push(...entry.target.split("/").reverse());
    } else if (!entry || names.length > 0) return undefined;
    else if (entry.kind === "unreadable")
      throw new IsoError(`its ${path} is ${entry.because}, which isn't read. Unpack it`);
    else {
      for (const extent of entry.extents) checkInside(image, extent, path);
      return { size: entry.extents.reduce((sum, { size }) => sum + size, 0), extents: entry.extents };
    }
  }
  return undefined;
}

/** Fills `target` from `position` in the file, and resolves to the count, which is short only at the end. */
export async function readFile(image: Image, file: IsoFile, target: Buffer, position: number): Promise<number> {
  let filled = 0;
  let skip = position;
  for (const { start, size } of file.extents) {
    const wanted = Math.min(size - skip, target.length - filled);
    if (wanted > 0) {
      const count = await image.read(target.subarray(filled, filled + wanted), start + skip);
      filled += count;
      if (count < wanted) break;
    }
    skip = Math.max(0, skip - size);
  }
  return filled;
}
