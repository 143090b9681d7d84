// What a Raspberry Pi's ROM needs in order to start an image's own kernel with an initrd of ours.
import { open, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ArchiveOptions } from "../debian/archive.js";
import { fatPartitionsOf, type FatFiles } from "../disk/fat-files.js";
import { MIB } from "../disk/layout.js";
import { readPartitionTable } from "../disk/partition-table.js";
import { PI_FILES } from "../fleet/rules/discovery.js";
import { unixText } from "../text/line-ends.js";
import { buildImage, type Image } from "./build.js";
import { toolsForPis } from "./debian-parts.js";
import { isWanted, isWantedDiskless } from "./drivers.js";
import { modulesFromImage } from "./image-parts.js";
import { kernelVersion } from "./kernel.js";

/** Anybody may fetch these. The partition's other files may hold passwords, or update a board's EEPROM. */
const START_FILES = /^(bootcode\.bin|start\w*\.elf|fixup\w*\.dat|dt-blob\.bin|armstub[\w-]*\.bin|[\w.-]+\.dtb)$/;
const OVERLAYS = /^([\w.+-]+\.dtbo?|readme)$/i;

/** The settings that choose what is started. */
const REPLACED = /^\s*(kernel|initramfs|auto_initramfs|ramfs\w+|cmdline|os_prefix|arm_64bit)[=\s]/;
/** Linux would poll an empty card slot for ever, and the look would never know that it had seen every disk. */
const FIRST = "dtparam=sd_poll_once";
/** Every board runs a kernel with 4 KiB pages, the Pi 5 too. */
const OURS = ["[all]", "arm_64bit=1", `kernel=${PI_FILES.kernel}`, `initramfs ${PI_FILES.initrd} followkernel`];

/** The lines of a config, with those of the files that it includes in their places. */
async function linesOf(boot: FatFiles, file: string, within: readonly string[] = []): Promise<string[]> {
  if (!boot.names.has(file) || within.includes(file)) return [];
  const lines: string[] = [];
  for (const line of unixText(String(await boot.read(file))).split("\n")) {
    const included = /^\s*include\s+(\S+)/.exec(line)?.[1]?.toLowerCase();
    lines.push(...(included === undefined ? [line] : await linesOf(boot, included, [...within, file])));
  }
  return lines;
}

async function startFilesOf(boot: FatFiles): Promise<{ kernel: Buffer; files: Record<string, Buffer> }> {
  const config = await linesOf(boot, "config.txt");
  const named = config.flatMap((line) => /^\s*kernel=(\S+)/.exec(line)?.[1]?.toLowerCase() ?? []);
  const kernel = ["kernel8.img", ...named.reverse()].find((name) => boot.names.has(name));
  if (!kernel) throw new Error("its boot partition has no kernel8.img, and config.txt names no other kernel there");
  const overlays = boot.names.has("overlays") ? await boot.list("overlays") : [];
  const kept = config.filter((line) => !REPLACED.test(line) && !/^\s*(#|$)/.test(line));
  const files: Record<string, Buffer> = { "config.txt": Buffer.from([FIRST, ...kept, ...OURS, ""].join("\n")) };
  for (const name of boot.names) if (START_FILES.test(name)) files[name] = await boot.read(name);
  // FAT's names have no case, and TFTP's do.
  for (const name of overlays.filter((one) => OVERLAYS.test(one)))
    files[`overlays/${/^readme$/i.test(name) ? "README" : name.toLowerCase()}`] = await boot.read(`overlays/${name}`);
  return { kernel: await boot.read(kernel), files };
}

/** The image's start files, and its kernel. */
export async function readPiImage(image: string): ReturnType<typeof startFilesOf> {
  const handle = await open(image, "r");
  try {
    const read = async (target: Buffer, position: number): Promise<number> =>
      (await handle.read(target, 0, target.length, position)).bytesRead;
    const head = Buffer.alloc(MIB);
    await read(head, 0);
    const volumes = await fatPartitionsOf(read, readPartitionTable(head).partitions);
    const boot = volumes.find(({ names }) => names.has("config.txt"));
    if (!boot) throw new Error("it isn't for a Raspberry Pi: no FAT partition of it has a config.txt");
    return await startFilesOf(boot);
  } finally {
    await handle.close();
  }
}

/** One initrd serves as the discovery OS and mounts a diskless root, since a Pi's kernel has few drivers outside it. */
export async function buildPiFiles(image: string, options: ArchiveOptions): Promise<Image> {
  const { scratch, say } = options;
  say("reading the image's start files, kernel and drivers");
  const start = await readPiImage(image);
  const kernel = join(scratch, "kernel8.img");
  await writeFile(kernel, start.kernel);
  const isNeeded = (path: string): boolean => isWanted(path) || isWantedDiskless(path);
  const version = await kernelVersion("its kernel", start.kernel, "arm64");
  const modules = await modulesFromImage(image, scratch, isNeeded, version);
  const tools = await toolsForPis(options);
  say("packing the drivers");
  const { files } = await buildImage("arm64", { ...tools, kernel, modules, isWanted: isNeeded }, []);
  const ours = { [PI_FILES.kernel]: files.vmlinuz, [PI_FILES.initrd]: files["initrd.img"] };
  return { version, files: { ...start.files, ...ours } };
}
