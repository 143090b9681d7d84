import { closeSync, mkdirSync, openSync, truncateSync, writeSync } from "node:fs";
import { join } from "node:path";
import { parseInventory } from "../../src/inventory/parse.js";
import { folderWith } from "../support/folder.js";
import { under, writeTree } from "../support/hardware.js";
import { collect } from "./collect.js";

export const MIB = 2 ** 20;

/** Bytes by offset. Text is Latin-1. */
export type Patches = Record<number, string | Buffer>;

export interface Image {
  size?: number;
  sector?: number;
  /** Where the kernel would find partitions, in bytes. */
  starts?: number[];
  bytes?: Patches;
  /** Does more to the image's file. */
  prepare?: (file: string) => void;
  /** Its `holds`, after "blank" if it is blank; "unread" if it has neither. */
  expected?: string;
}

export function patch(file, bytes: Patches) {
  const descriptor = openSync(file, "r+");
  for (const [offset, content] of Object.entries(bytes)) {
    const buffer = typeof content === "string" ? Buffer.from(content, "latin1") : content;
    writeSync(descriptor, buffer, 0, buffer.length, Number(offset));
  }
  closeSync(descriptor);
}

/** A folder for BOOTSMITH_ROOT with a disk for each image, in order. */
export function machineWith(t, images: Image[]) {
  const root = folderWith(t);
  mkdirSync(join(root, "dev"));
  images.forEach(({ size = 8 * MIB, sector = 512, starts = [], bytes = {}, prepare }, index) => {
    const name = `nvme${index}n1`;
    const partitions = Object.fromEntries(starts.map((start, n) => [`${name}p${n + 1}/start`, `${start / 512}`]));
    const files = { device: null, size: `${size / 512}`, "queue/logical_block_size": `${sector}`, ...partitions };
    writeTree(root, { ...under(`sys/block/${name}`, files), [`dev/${name}`]: Buffer.alloc(0) });
    const file = join(root, "dev", name);
    truncateSync(file, size);
    patch(file, bytes);
    prepare?.(file);
  });
  return root;
}

export const findingsIn = (report) =>
  parseInventory(report).disks.map(
    ({ blank, holds }) => [blank && "blank", holds].filter(Boolean).join(", ") || "unread",
  );

/** Checks what the real script finds on each image, under each shell. Returns the last report. */
export function checkImages(t, images: Record<string, Image>, shells: string[][]) {
  const root = machineWith(t, Object.values(images));
  const titled = (values) => Object.fromEntries(Object.keys(images).map((title, index) => [title, values[index]]));
  const reports = shells.map((shell) => collect(root, shell));
  for (const [index, report] of reports.entries())
    t.strictSame(
      titled(findingsIn(report)),
      titled(Object.values(images).map(({ expected }) => expected)),
      shells[index].join(" "),
    );
  return reports.at(-1);
}
