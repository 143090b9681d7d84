import type { Disk } from "./inventory.js";
import type { Entry } from "./report.js";

/** A block device of the kernel's. A SAN or dual-ported SAS disk has one for each path to it. */
export interface BlockDevice extends Pick<Disk, "model" | "serial" | "blank"> {
  readonly entry: Entry;
  readonly size: number;
  readonly links: readonly string[];
}

/** An NAA 5 or 6 name, or an EUI-64. Each begins with the number that the IEEE gave its maker. */
const WORLD_WIDE_NAME = /\/(?:wwn-0x[56]|scsi-2)(?!0{6}|f{6})[\da-f]{15,}$/;

/** Bridges and software targets give out names with no maker's number, the same for every disk. */
function worldWideName({ links, entry }: BlockDevice): string | undefined {
  // A SATA port is the only way to its disk, whatever name a cheap SSD gives.
  return entry.has("ata/port_no") ? undefined : links.find((link) => WORLD_WIDE_NAME.test(link));
}

/** The host, bus and target of a SCSI address. Two units of one target are two disks. */
const targetOf = ({ entry }: BlockDevice): string | undefined => /^scsi (\d+:\d+:\d+):/.exec(entry.raw("parents"))?.[1];

/** A standby path can't be read, and the report's limit may cut one path's samples short. */
function readDifferently(a: BlockDevice, b: BlockDevice): boolean {
  if (a.blank === undefined || b.blank === undefined) return false;
  return ["ends", "samples"].some((part) => {
    const [one, other] = [a.entry.raw(part), b.entry.raw(part)];
    return !one.startsWith(other) && !other.startsWith(one);
  });
}

function mayBeOneDisk(a: BlockDevice, b: BlockDevice): boolean {
  const alike = a.size === b.size && a.serial === b.serial && a.model === b.model;
  return alike && (targetOf(a) === undefined || targetOf(a) !== targetOf(b)) && !readDifferently(a, b);
}

/**
 * The devices of each disk. A serial proves nothing, since many disks share a bogus one, and a name that turns out to
 * be on two different disks is trusted for none. The kernel itself joins the paths to an NVMe namespace.
 */
export function groupPaths<T extends BlockDevice>(devices: readonly T[]): T[][] {
  const byName = new Map<string | T, T[]>();
  for (const device of devices) {
    const key = worldWideName(device) ?? device;
    byName.set(key, [...(byName.get(key) ?? []), device]);
  }
  return [...byName.values()].flatMap((paths) =>
    paths.every((a, index) => paths.slice(0, index).every((b) => mayBeOneDisk(a, b)))
      ? [paths]
      : paths.map((path) => [path]),
  );
}
