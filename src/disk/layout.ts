// Where an image's bytes go on a larger disk, and what is added to them there.
import { createHash } from "node:crypto";
import { formatSize } from "../text/size.js";
import {
  rootOf,
  UnusableImage,
  type Partition,
  type PartitionTable,
  type Patch,
  type Span,
} from "./partition-table.js";

export const MIB = 2 ** 20;
/** Each write costs the agent a few processes, so a shorter run of zeros is sent like data. */
const SHORTEST_HOLE = 8 * MIB;
/** The most that is lost when a transfer breaks, and the step of its progress. */
const LONGEST_WRITE = 128 * MIB;

/** A stretch of the disk that holds the image's bytes from `from` on. */
interface Region extends Span {
  readonly from: number;
}

export interface Layout {
  readonly regions: readonly Region[];
  /** Bytes that replace the regions' own, such as the partition table. */
  readonly patches: readonly Patch[];
}

/** A file system for a partition of its own. */
export interface Seed {
  readonly name: string;
  readonly bytes: Buffer;
}

const floorMib = (bytes: number): number => Math.floor(bytes / MIB) * MIB;

/** The partitions to move so that the root can grow. None if any partition after the root can't be moved. */
function afterRoot(partitions: readonly Partition[]): Partition[] {
  const root = rootOf(partitions);
  const later = partitions.filter(({ start }) => start >= root.end);
  return later.some(({ role }) => role === "fixed") ? [] : later;
}

/** Puts the spare GPT and the seed at the disk's end. With `makesRoom`, so are the partitions that follow the root. */
export function layOut(
  table: PartitionTable,
  { imageSize, diskSize, seed, makesRoom }: { imageSize: number; diskSize: number; seed?: Seed; makesRoom: boolean },
): Layout {
  const used = Math.max(...table.partitions.map(({ end }) => end));
  if (used > imageSize) throw new UnusableImage("it is cut off: its last partition ends after it does");
  const usable = table.usableEnd(diskSize);
  const end = seed ? floorMib(usable) - seed.bytes.length : usable;
  if (used > end) {
    const needed = Math.ceil(used / MIB) * MIB + (seed?.bytes.length ?? 0) + MIB;
    throw new UnusableImage(
      `it needs ${formatSize(needed, [diskSize])}, and the disk has ${formatSize(diskSize, [needed])}`,
    );
  }

  const moved = makesRoom ? afterRoot(table.partitions) : [];
  const split = Math.min(used, ...moved.map(({ start }) => start));
  const shift = floorMib(end - used);
  const placed = table.partitions.map((one) =>
    moved.includes(one) ? { ...one, start: one.start + shift, end: one.end + shift } : one,
  );
  const added = seed && {
    name: seed.name,
    start: end,
    end: end + seed.bytes.length,
    guid: createHash("sha256").update(seed.bytes).digest().subarray(0, 16),
  };
  return {
    regions: [
      { start: 0, end: split, from: 0 },
      { start: split + shift, end: used + shift, from: split },
    ].filter((region) => region.end > region.start),
    patches: [...(seed ? [{ offset: end, bytes: seed.bytes }] : []), ...table.write(diskSize, placed, added)],
  };
}

export interface Write extends Span {
  /** All of it is zeros, which needn't be sent. */
  readonly zero: boolean;
}

function* sliced({ start, end }: Span, zero: boolean): Generator<Write> {
  for (let at = start; at < end; at += LONGEST_WRITE) yield { start: at, end: Math.min(end, at + LONGEST_WRITE), zero };
}

/** All that must be written but the first MiB, in order. `extents`, in order too, are the image's bytes that aren't zero. */
export function writesOf(
  { regions, patches }: Layout,
  extents: readonly { offset: number; length: number }[],
): Write[] {
  const writes: Write[] = [];
  for (const region of regions) {
    const shift = region.start - region.from;
    let [data, hole] = [Math.max(region.start, MIB), Math.max(region.start, MIB)];
    const endHole = (at: number): void => {
      if (at - hole < SHORTEST_HOLE) return;
      writes.push(...sliced({ start: data, end: hole }, false), ...sliced({ start: hole, end: at }, true));
      data = at;
    };
    for (const { offset, length } of extents) {
      if (offset + shift >= region.end) break;
      endHole(offset + shift);
      hole = Math.max(hole, Math.min(region.end, offset + length + shift));
    }
    endHole(region.end);
    writes.push(...sliced({ start: data, end: region.end }, false));
  }
  const late = patches.filter(({ offset }) => offset >= MIB);
  return [...writes, ...late.map(({ offset, bytes }) => ({ start: offset, end: offset + bytes.length, zero: false }))];
}

/** Fills `target` with the disk's bytes from `position` on. */
export async function readLayout(
  { regions, patches }: Layout,
  readImage: (target: Buffer, position: number) => Promise<number>,
  target: Buffer,
  position: number,
): Promise<void> {
  const end = position + target.length;
  if (!regions.some((region) => region.start <= position && region.end >= end)) target.fill(0);
  for (const region of regions) {
    const [from, to] = [Math.max(region.start, position), Math.min(region.end, end)];
    const part = target.subarray(from - position, to - position);
    if (from < to && (await readImage(part, region.from + from - region.start)) < to - from)
      throw new Error("the image shrank while it was being read");
  }
  for (const { offset, bytes } of patches)
    if (offset < end && offset + bytes.length > position)
      bytes.copy(target, Math.max(0, offset - position), Math.max(0, position - offset));
}
