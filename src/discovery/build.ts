import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { Refusal } from "../documents/problems.js";
import { unixText } from "../text/line-ends.js";
import type { Architecture } from "./architecture.js";
import { isWanted } from "./drivers.js";
import { readElf } from "./elf.js";
import { firmwareFiles } from "./firmware.js";
import { Initramfs } from "./initramfs.js";
import { kernelVersion } from "./kernel.js";
import { readDrivers } from "./modules.js";

const AGENT_FOLDER = new URL("../../../agent/", import.meta.url);
const SCRIPTS = { init: "init.sh", "etc/dhcp-hook": "dhcp-hook.sh" };

/** Without these the OS would hang at boot, far from the cause. */
const APPLETS = "grep ip mkfifo modprobe mount reboot sed sh sha256sum sleep tee timeout udhcpc wget".split(" ");

/** Paths on the host. */
export interface Parts {
  kernel: string;
  modules: string;
  busybox: string;
  /** zstd for the agent and perl for a diskless root, with the folders that hold their libraries. */
  tools?: { programs: string[]; libraries: string[] };
  /** Chooses among the modules. Default: those of the discovery OS. */
  isWanted?: (path: string) => boolean;
  /** A folder like /lib/firmware. */
  firmware?: string;
}

export interface Image<Path extends string = string> {
  version: string;
  files: Record<Path, Buffer>;
}

async function addBusybox(root: Initramfs, file: string, arch: Architecture): Promise<void> {
  const bytes = await readFile(file);
  if (readElf(file, bytes, arch).interpreter !== undefined)
    throw new Refusal("invalid", `${file} is not static: give a busybox that needs no libraries`);
  const lacking = APPLETS.filter((applet) => !bytes.includes(`\0${applet}\0`));
  if (lacking.length > 0) throw new Refusal("invalid", `${file} is not a busybox that has ${lacking.join(", ")}`);
  root.file("bin/busybox", bytes, 0o755);
  // The kernel itself runs these two. /init links the rest.
  for (const applet of ["sh", "modprobe"]) root.link(`bin/${applet}`, "busybox");
}

async function addProgram(root: Initramfs, program: string, folders: string[], arch: Architecture): Promise<void> {
  const files = new Map([[`bin/${basename(program)}`, program]]);
  for (const [path, file] of files) {
    const bytes = await readFile(file);
    root.file(path, bytes, 0o755);
    const { interpreter, libraries } = readElf(file, bytes, arch);
    for (const needed of [...libraries.map((name) => `lib/${name}`), ...(interpreter ? [interpreter.slice(1)] : [])]) {
      const found = folders.map((folder) => join(folder, basename(needed))).find(existsSync);
      if (!found)
        throw new Refusal("missing", `${basename(file)} needs ${basename(needed)}, which none of its packages holds`);
      files.set(needed, found);
    }
  }
}

/** The discovery OS, in memory. Each of `includes` is a folder to lay over its root. */
export async function buildImage(
  arch: Architecture,
  parts: Parts,
  includes: string[],
): Promise<Image<"vmlinuz" | "initrd.img">> {
  const vmlinuz = await readFile(parts.kernel);
  const version = await kernelVersion(parts.kernel, vmlinuz, arch);

  const root = new Initramfs();
  await addBusybox(root, parts.busybox, arch);
  const { programs = [], libraries = [] } = parts.tools ?? {};
  for (const program of programs) await addProgram(root, program, libraries, arch);
  for (const folder of ["mnt", "proc", "root", "run", "sys", "tmp"]) root.folder(folder);
  root.file("etc/passwd", "root:*:0:0::/root:/bin/sh\n");
  root.file("etc/group", "root:*:0:\n");
  root.file("etc/hosts", "127.0.0.1 localhost\n");
  root.link("etc/mtab", "/proc/mounts");
  // Without -t, busybox's mount tries only these and the drivers that are loaded already. Trying one loads it.
  root.file("etc/filesystems", "ext4\nxfs\nbtrfs\nvfat\niso9660\n");
  // Loading a SCSI driver then returns only when its disks are there.
  root.file("etc/modprobe.d/bootsmith.conf", "options scsi_mod scan=sync\n");
  for (const [path, name] of Object.entries(SCRIPTS))
    root.file(path, unixText(await readFile(new URL(name, AGENT_FOLDER), "utf8")), 0o755);
  const { files, nicFirmware } = await readDrivers(parts.modules, arch, version, parts.isWanted ?? isWanted);
  for (const [path, bytes] of files) root.file(`lib/modules/${version}/${path}`, bytes);
  if (parts.firmware)
    for (const [path, bytes] of await firmwareFiles(parts.firmware, nicFirmware))
      root.file(`lib/firmware/${path}`, bytes);
  for (const folder of includes) await root.include(folder);

  return { version, files: { vmlinuz, "initrd.img": gzipSync(root.toCpio()) } };
}

/** Puts the files in `folder`. None appears until all are whole on disk, and a download under way keeps the old one. */
export async function installImage({ files }: Image, folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  const draft = await mkdtemp(join(folder, ".partial-"));
  try {
    for (const [path, bytes] of Object.entries(files)) {
      await mkdir(dirname(join(draft, path)), { recursive: true });
      await writeFile(join(draft, path), bytes, { flush: true });
    }
    for (const name of await readdir(draft)) await rename(join(draft, name), join(folder, name));
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}
