// Reads the FAT partitions of a disk image.
import { once } from "node:events";
import { promisify } from "node:util";
import { UnusableImage, type Partition } from "./partition-table.js";

const SECTOR = 512;
/** A folder holds at most 2 MiB. One whose chain of clusters is a ring would be read for ever. */
const MAX_FOLDER_READS = 16_384;

type ReadImage = (target: Buffer, position: number) => Promise<number>;

export interface FatFiles {
  readonly partition: Partition;
  /** The names in its root, in lower case. */
  readonly names: ReadonlySet<string>;
  list(folder: string): Promise<string[]>;
  read(path: string): Promise<Buffer>;
}

async function openFat(readImage: ReadImage, partition: Partition): Promise<FatFiles> {
  const { createFileSystem } = await import("fatfs");
  let allowance = MAX_FOLDER_READS;
  const files = createFileSystem({
    sectorSize: SECTOR,
    numSectors: (partition.end - partition.start) / SECTOR,
    readSectors(first, target, done) {
      if (allowance-- > 0) readImage(target, partition.start + first * SECTOR).then(() => done(), done);
      else done(new Error("a folder has no end"));
    },
  });
  const within = async <R>(reads: number, work: () => Promise<R>): Promise<R> => {
    allowance = reads;
    try {
      return await work();
    } catch (error) {
      throw new UnusableImage(`its FAT partition can't be read: ${(error as Error).message}`);
    }
  };
  const list = (folder: string): Promise<string[]> =>
    within(MAX_FOLDER_READS, () => promisify(files.readdir.bind(files))(folder));
  const read = (path: string): Promise<Buffer> =>
    within((partition.end - partition.start) / SECTOR, () => promisify(files.readFile.bind(files))(path));
  await within(1, () => once(files, "ready"));
  return { partition, names: new Set((await list("/")).map((name) => name.toLowerCase())), list, read };
}

/** An image's FAT partitions, in the order of its partition table. */
export async function fatPartitionsOf(readImage: ReadImage, partitions: readonly Partition[]): Promise<FatFiles[]> {
  const found: FatFiles[] = [];
  for (const partition of partitions) {
    const first = Buffer.alloc(SECTOR);
    await readImage(first, partition.start);
    const isFat = [54, 82].some((at) => first.toString("latin1", at, at + 3) === "FAT");
    if (isFat && first.readUInt16LE(11) === SECTOR) found.push(await openFat(readImage, partition));
  }
  return found;
}
