import type { Disk } from "./inventory.js";
import { partitionTableOf, type PartitionTable } from "./partitions.js";
import type { Entry } from "./report.js";
import { Samples } from "./samples.js";
import { fatAt, isEmpty, signatureAt } from "./volumes.js";

type Content = Pick<Disk, "blank" | "holds">;

const MIB = 2 ** 20;
const UNKNOWN = "unknown data";
const MAX_NAMED = 4;

function describeTable(disk: Samples, { kind, partitions, complete }: PartitionTable): string {
  if (partitions.length === 0) return complete ? `${kind}: no partitions` : kind;
  const names = new Set(
    partitions.map(({ start, purpose }) => purpose ?? signatureAt(disk, start) ?? fatAt(disk, start)?.kind ?? UNKNOWN),
  );
  return `${kind}: ${[...names].slice(0, MAX_NAMED).join(", ")}${names.size > MAX_NAMED ? " and more" : ""}`;
}

/** Where the disk's volume starts, if it is certain to have only one. */
function onlyVolume(table: PartitionTable | undefined): number | undefined {
  if (!table || (table.kind === "MBR" && table.partitions.length === 0)) return 0;
  return table.complete && table.partitions.length === 1 ? table.partitions[0]?.start : undefined;
}

/** Says what is on a disk whose ends aren't blank. Whatever the samples leave open counts as data. */
function identify(entry: Entry): Content {
  const disk = new Samples(entry.at("samples")?.lines ?? []);
  const table = partitionTableOf(disk, entry.number("queue/logical_block_size") ?? 512);
  const whole = signatureAt(disk, 0);
  const start = onlyVolume(table);
  // ZFS and md leave the first sectors as they were, so any other signature outweighs an old FAT.
  const alone = start !== undefined && !whole && !signatureAt(disk, start);
  const fat = alone ? fatAt(disk, start) : undefined;
  if (fat && isEmpty(fat, entry.at("root")?.lines ?? [])) return { blank: true, holds: `empty ${fat.kind}` };
  if (table && (table.kind === "GPT" || table.partitions.some((partition) => partition.start > 0)))
    return { blank: false, holds: describeTable(disk, table) };
  return { blank: false, holds: whole ?? fat?.kind ?? (table ? describeTable(disk, table) : UNKNOWN) };
}

/** What agent/parts/look.sh found on a disk of that many bytes. Nothing, if it couldn't read both ends. */
export function contentOf(entry: Entry, size: number): Content {
  const ends = new Samples(entry.at("ends")?.lines ?? []);
  if (ends.variety > 1) return identify(entry);
  return ends.lengthAt(0) === 2 * Math.min(size, MIB) ? { blank: true } : {};
}
