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

const byVersion = new Intl.Collator("en", { numeric: true });
const list = (files: Files, folder: string): Promise<string[]> => files.promises.readdir(folder).catch(() => []);
// Its own readFile gives only text, and runs out of memory on a kernel.
const read = (files: Files, path: string): Promise<Buffer> => buffer(files.createReadStream(path));

/** The wanted ones, and what they need. */
async function copyModules(files: Files, from: string, to: string, isWanted: (path: string) => boolean): Promise<void> {
  const lines = String(await read(files, `${from}/modules.dep`)).split("\n");
  const pathOf = (line: string): string => /^kernel\/([^:]+)\.ko/.exec(line)?.[1] ?? "";
  const paths = new Set(lines.filter((line) => isWanted(pathOf(line))).flatMap((line) => line.split(/:? +|:$/)));
  for (const path of [...paths].filter((one) => /^kernel(\/\w[\w.,+-]*)+$/.test(one))) {
    await mkdir(dirname(join(to, path)), { recursive: true });
    await writeFile(join(to, path), await read(files, `${from}/${path}`));
  }
}

/** Of the newest kernel. Its root must be ext4, and so must /boot if that is a partition of its own. */
export async function partsFromImage(
  image: string,
  scratch: string,
  isWanted: (path: string) => boolean,
): Promise<Pick<Parts, "kernel" | "modules">> {
  const handle = await open(image, "r");
  try {
    const { partitions } = readPartitionTable((await handle.read(Buffer.alloc(MIB), 0, MIB, 0)).buffer);
    const isExt4 = async ({ start }: Partition): Promise<boolean> =>
      (await handle.read(Buffer.alloc(2), 0, 2, start + 1080)).buffer.readUInt16LE() === 0xef53;
    // What mounting writes stays in memory.
    const mounted = <R>({ start }: Partition, use: (files: Files) => Promise<R>): Promise<R> =>
      withMountedDisk(new FileDisk(handle, true, true), start, use);
    const root = rootOf(partitions);
    if (!(await isExt4(root))) throw new Error("its root, which is taken to be its largest partition, isn't ext4");

    const parts = { kernel: join(scratch, "vmlinuz"), modules: join(scratch, "modules") };
    const version = await mounted(root, async (files) => {
      const folder = (await list(files, "/usr/lib/modules")).length > 0 ? "/usr/lib/modules" : "/lib/modules";
      const newest = (await list(files, folder)).sort(byVersion.compare).at(-1);
      if (newest === undefined) throw new Error("its root has no kernel modules");
      await copyModules(files, `${folder}/${newest}`, parts.modules, isWanted);
      return newest;
    });
    for (const partition of [root, ...partitions.filter((other) => other !== root)]) {
      const [folder, name] = [partition === root ? "/boot/" : "/", `vmlinuz-${version}`];
      const copy = async (files: Files): Promise<boolean> => {
        const isThere = (await list(files, folder)).includes(name);
        if (isThere) await writeFile(parts.kernel, await read(files, folder + name));
        return isThere;
      };
      if ((await isExt4(partition)) && (await mounted(partition, copy))) return parts;
    }
    throw new Error(`it has no /boot/vmlinuz-${version}`);
  } finally {
    await handle.close();
  }
}
