import { contentOf } from "./content.js";
import { identityOf } from "./disk-ids.js";
import { groupPaths, type BlockDevice } from "./disk-multipath.js";
import { pathsOf } from "./disk-paths.js";
import type { Disk } from "./inventory.js";
import { atMost, clean, known, type Entry } from "./report.js";

// /dev/NAME gets written to, so only names that are known to be whole disks pass.
const WHOLE_DISK = /^((sd|vd|xvd|hd)[a-z]{1,4}|nvme\d{1,5}n\d{1,10}|mmcblk\d{1,3})$/;
// sysfs counts in sectors of this size, whatever the disk's own sector size.
const SECTOR = 512;
// The most links that an inventory may hold for a disk.
const MAX_LINKS = 32;

const linksIn = (folder: string, names: readonly (string | false | undefined)[]): string[] =>
  names.flatMap((name) => (name && /^[\w#+\-.:=@]{1,255}$/.test(name) ? `/dev/disk/${folder}/${name}` : []));

function tally(links: readonly string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const link of links) counts.set(link, (counts.get(link) ?? 0) + 1);
  return counts;
}

/** A standby path to a SAN disk can't be read or written, so the first one that can stands for the disk. */
const bestPath = <T extends BlockDevice>(paths: readonly T[]): T | undefined =>
  paths.find(({ blank, entry }) => blank !== undefined && !entry.flag("ro")) ??
  paths.find(({ blank }) => blank !== undefined) ??
  paths[0];

export function disksOf(report: Entry): Disk[] {
  // A CD drive or an empty slot is no disk, but udev may give it the same link as one.
  const devices = report
    .list("sys/block")
    .filter(([name, entry]) => (WHOLE_DISK.test(name) || /^sr\d+$/.test(name)) && !entry.flag("hidden"))
    .map(([name, entry]) => {
      const { model, serial, ids } = identityOf(name, entry);
      const links = [...linksIn("by-id", ids), ...linksIn("by-path", pathsOf(name, entry))];
      return { name, entry, model, serial, links, size: (entry.number("size") ?? 0) * SECTOR };
    });
  const uses = tally(devices.flatMap(({ links }) => links));

  const present = devices.filter(({ name, size }) => WHOLE_DISK.test(name) && size > 0);
  const looked = atMost(256, "disks", present).map((device) => ({
    ...device,
    ...contentOf(device.entry, device.size),
  }));
  return groupPaths(looked).flatMap((paths) => {
    const best = bestPath(paths);
    if (!best) return [];
    const { name, entry, model, serial, size, blank, holds } = best;
    const own = [...tally(paths.flatMap(({ links }) => links))]
      .flatMap(([link, count]) => (uses.get(link) === count ? link : []))
      .slice(0, MAX_LINKS);
    return known({
      name,
      otherNames: paths.length > 1 ? paths.flatMap((path) => (path === best ? [] : path.name)) : undefined,
      size,
      sectorSize: [entry.number("queue/logical_block_size")].find((bytes) => bytes !== undefined && bytes > SECTOR),
      rotational: entry.flag("queue/rotational"),
      removable: entry.flag("removable"),
      readOnly: entry.flag("ro"),
      model: clean(model),
      serial: clean(serial),
      path: own[0],
      links: own,
      blank,
      holds,
    });
  });
}
