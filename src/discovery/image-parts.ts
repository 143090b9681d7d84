// Takes the kernel and its modules out of a disk image, without root.
import { mkdir, open, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { withMountedDisk } from "ext2fs";
import { FileDisk } from "file-disk";
import { MIB } from "../disk/layout.js";
import { readPartitionTable, rootOf, type Partition } from "../disk/partition-table.js";
import type { Parts } from "./build.js";

type Files = typeof import("node:fs");
type IsWanted = (path: string) => boolean;

const byVersion = new Intl.Collator("en", { numeric: true });
const list = (files: Files, folder: string): Promise<string[]> => files.promises.readdir(folder).catch(() => []);
// ext2fs's own readFile gives only text, and runs out of memory on a kernel.
const read = (files: Files, path: string): Promise<Buffer> => buffer(files.createReadStream(path));

/** Copies the wanted modules, and those that they need. */
async function copyModules(files: Files, from: string, to: string, isWanted: IsWanted): Promise<void> {
  const lines = String(await read(files, `${from}/modules.dep`)).split("\n");
  const pathOf = (line: string): string => /^kernel\/([^:]+)\.ko/.exec(line)?.[1] ?? "";
  const paths = new Set(lines.filter((line) => isWanted(pathOf(line))).flatMap((line) => line.split(/:? +|:$/)));
  for (const path of [...paths].filter((one) => /^kernel(\/\w[\w.,+-]*)+$/.test(one))) {
    await mkdir(dirname(join(to, path)), { recursive: true });
    await writeFile(join(to, path), await read(files, `${from}/${path}`));
  }
}

interface Ext4Image {
  readonly root: Partition;
  /** The ext4 partitions, the root first. */
  readonly partitions: readonly Partition[];
  mounted<R>(partition: Partition, use: (files: Files) => Promise<R>): Promise<R>;
}

async function withImage<R>(image: string, use: (opened: Ext4Image) => Promise<R>): Promise<R> {
  const handle = await open(image, "r");
  try {
    const table = readPartitionTable((await handle.read(Buffer.alloc(MIB), 0, MIB, 0)).buffer);
    const root = rootOf(table.partitions);
    const partitions: Partition[] = [];
    for (const partition of new Set([root, ...table.partitions]))
      if ((await handle.read(Buffer.alloc(2), 0, 2, partition.start + 1080)).buffer.readUInt16LE() === 0xef53)
        partitions.push(partition);
    if (partitions[0] !== root) throw new Error("its root, which is taken to be its largest partition, isn't ext4");
    // What mounting writes stays in memory.
    return await use({
      root,
      partitions,
      mounted: ({ start }, work) => withMountedDisk(new FileDisk(handle, true, true), start, work),
    });
  } finally {
    await handle.close();
  }
}

/** Copies the modules of the `wanted` kernel, or else of the newest. Resolves to the kernel's version. */
function takeModules(image: Ext4Image, to: string, isWanted: IsWanted, wanted?: string): Promise<string> {
  return image.mounted(image.root, async (files) => {
    const folder = (await list(files, "/usr/lib/modules")).length > 0 ? "/usr/lib/modules" : "/lib/modules";
    const version = (await list(files, folder)).sort(byVersion.compare).findLast((one) => one === (wanted ?? one));
    if (version === undefined)
      throw new Error(`its root has no modules for ${wanted ? `Linux ${wanted}` : "any kernel"}`);
    await copyModules(files, `${folder}/${version}`, to, isWanted);
    return version;
  });
}

/** Copies one kernel's modules out of an image, and resolves to the folder that they are in. */
export async function modulesFromImage(
  image: string,
  scratch: string,
  isWanted: IsWanted,
  version: string,
): Promise<string> {
  const modules = join(scratch, "modules");
  await withImage(image, (opened) => takeModules(opened, modules, isWanted, version));
  return modules;
}

/** Copies the newest kernel and its modules out of an image. The root must be ext4, and so must a separate /boot. */
export function partsFromImage(
  image: string,
  scratch: string,
  isWanted: IsWanted,
): Promise<Pick<Parts, "kernel" | "modules">> {
  return withImage(image, async (opened) => {
    const parts = { kernel: join(scratch, "vmlinuz"), modules: join(scratch, "modules") };
    const version = await takeModules(opened, parts.modules, isWanted);
    for (const partition of opened.partitions) {
      const [folder, name] = [partition === opened.root ? "/boot/" : "/", `vmlinuz-${version}`];
      const copy = async (files: Files): Promise<boolean> => {
        const isThere = (await list(files, folder)).includes(name);
        if (isThere) await writeFile(parts.kernel, await read(files, folder + name));
        return isThere;
      };
      if (await opened.mounted(partition, copy)) return parts;
    }
    throw new Error(`it has no /boot/vmlinuz-${version}`);
  });
}
