import { randomUUID } from "node:crypto";
import { mkdirSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";

export interface Hardware {
  uuid?: string;
  serial?: string;
  cores?: number;
  /** In bytes, as is a disk's size. */
  memory?: number;
  disks?: {
    name: string;
    size: number;
    serial?: string;
    model?: string;
    rotational?: boolean;
    removable?: boolean;
    readOnly?: boolean;
    /** Blank by default. A system is an ext4 on the whole disk. */
    content?: "system" | "unreadable";
  }[];
  /** Adds a RAID controller, 1000:005d, that no driver took. */
  driverless?: boolean;
  nics?: { name?: string; mac: string }[];
  virtualization?: boolean;
  /** Files of /proc and /sys, over those that the other fields give. */
  files?: Tree;
}

/** By path: a file's content, a link to another path in the tree, or null for a folder. */
export type Tree = Record<string, string | Buffer | { link: string } | null | undefined>;

export function writeTree(dir: string, tree: Tree) {
  for (const [name, content] of Object.entries(tree)) {
    if (content === undefined) continue;
    const path = join(dir, name);
    mkdirSync(content === null ? path : dirname(path), { recursive: true });
    if (typeof content === "string") writeFileSync(path, `${content}\n`);
    else if (Buffer.isBuffer(content)) writeFileSync(path, content);
    else if (content) {
      mkdirSync(join(dir, content.link), { recursive: true });
      symlinkSync(relative(dirname(path), join(dir, content.link)), path);
    }
  }
}

export const under = (folder: string, tree: Tree): Tree =>
  Object.fromEntries(Object.entries(tree).map(([name, content]) => [`${folder}/${name}`, content]));

export function vpdPage(code: number, content: Buffer) {
  return Buffer.concat([Buffer.from([0, code, 0, content.length]), content]);
}

function diskFiles({ name, size, serial, model, rotational, removable, readOnly }: NonNullable<Hardware["disks"]>[0]) {
  const identity: Tree = name.startsWith("vd")
    ? { serial }
    : name.startsWith("sd")
      ? {
          "device/scsi_device": null,
          "device/model": model,
          "device/vpd_pg80": serial && vpdPage(0x80, Buffer.from(serial)),
        }
      : { [name.startsWith("mmc") ? "device/name" : "device/model"]: model, "device/serial": serial };
  return under(`sys/block/${name}`, {
    device: null,
    size: String(Math.ceil(size / 512)),
    ro: readOnly ? "1" : "0",
    removable: removable ? "1" : "0",
    "queue/rotational": rotational ? "1" : "0",
    ...identity,
  });
}

const disksOf = ({ disks = [{ name: "sda", size: 256 * 2 ** 30 }] }: Hardware) => disks;
const wholeSectors = (size) => Math.ceil(size / 512) * 512;

/** From byte 1080 of a disk: the superblock's magic number, and its flag for extents. */
const EXT4 = Buffer.alloc(48).fill("53ef", 0, 2, "hex").fill(0x40, 40, 41);

function lookOf({ name, size, content }: Hardware["disks"][0]): Tree {
  const looks = {
    blank: { ends: `0 00\n*\n${2 * Math.min(wholeSectors(size), 2 ** 20)}` },
    system: {
      ends: "0 00\n*\n1080 53ef",
      samples: [0, 16, 32].map((at) => `${1080 + at} ${EXT4.toString("hex", at, at + 16)}`).join("\n"),
    },
    unreadable: { ends: "0" },
  };
  return under(`sys/block/${name}`, looks[content ?? "blank"]);
}

/** A BIOS PC. As on a real one, a vd disk has no model; vd, nvme and mmcblk disks get by-id links from their serials. */
function filesOf(hardware: Hardware): Tree {
  const { uuid, serial, memory = 16 * 2 ** 30, nics = [], virtualization = true, driverless } = hardware;
  return Object.assign(
    {
      "proc/sys/kernel/arch": "x86_64",
      "proc/sys/kernel/osrelease": "6.1.0",
      "proc/cpuinfo": `model name\t: Test CPU\nflags\t\t: fpu lm sse2${virtualization ? " vmx" : ""}`,
      "proc/meminfo": `MemTotal: ${Math.floor(memory / 1024)} kB`,
      "sys/firmware": null,
      "sys/block": null,
      "sys/bus/pci": null,
      "sys/class/net": null,
      "sys/class/tpm": null,
    },
    under("sys/class/dmi/id", { product_uuid: uuid, product_serial: serial, sys_vendor: "Test", product_name: "Box" }),
    driverless && under("sys/bus/pci/devices/0000:01:00.0", { vendor: "0x1000", device: "0x005d", class: "0x010400" }),
    ...disksOf(hardware).map(diskFiles),
    ...nics.map(({ name, mac }, n) =>
      under(`sys/class/net/${name ?? `eth${n}`}`, {
        device: null,
        type: "1",
        address: mac,
        addr_assign_type: "0",
        speed: "1000",
      }),
    ),
    hardware.files,
  );
}

const cpusOf = ({ cores = 4 }: Hardware) => Array.from({ length: cores }, (_, n) => String(n));

/** Fills a folder for BOOTSMITH_ROOT, and returns it. */
export function machineRoot(dir: string, hardware: Hardware = {}) {
  writeTree(dir, {
    ...filesOf(hardware),
    ...Object.fromEntries(
      cpusOf(hardware).map((n) => [`sys/devices/system/cpu/cpu${n}/topology/thread_siblings_list`, n]),
    ),
    "proc/sys/kernel/random/boot_id": randomUUID(),
    "proc/cmdline": hardware.nics?.[0] ? `bootsmith.mac=${hardware.nics[0].mac} quiet` : "quiet",
    "proc/mounts": Buffer.alloc(0),
    "proc/swaps": Buffer.alloc(0),
    dev: null,
  });
  for (const { name, size, content } of disksOf(hardware)) {
    const file = join(dir, "dev", name);
    writeFileSync(file, content === "system" ? Buffer.concat([Buffer.alloc(1080), EXT4]) : "");
    // The file is sparse. That of an unreadable disk ends before its first byte.
    if (content !== "unreadable") truncateSync(file, wholeSectors(size));
  }
  return dir;
}

/** What the agent would report from that folder. */
export function reportOf(hardware: Hardware = {}) {
  const files: Tree = { ...filesOf(hardware), "sys/devices/system/cpu/siblings": cpusOf(hardware).join("\n") };
  Object.assign(files, ...disksOf(hardware).map(lookOf));
  const entries = Object.entries(files).flatMap(([name, content]) => {
    if (content === undefined) return [];
    const text = Buffer.isBuffer(content) ? content.toString("hex") : content;
    return [name, ...(typeof text === "string" ? text.split("\n").map((line) => ` ${line}`) : [])];
  });
  return ["bootsmith-inventory 1", ...entries, "end\n"].join("\n");
}
