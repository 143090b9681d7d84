import { contentOf } from "./content.js";
import { identityOf } from "./disk-ids.js";
import { pathsOf } from "./disk-paths.js";
import type { Disk } from "./inventory.js";
import { atMost, clean, known, type Entry } from "./report.js";

// /dev/NAME gets written to, so only names that are known to be whole disks pass.
const WHOLE_DISK = /^((sd|vd|xvd|hd)[a-z]{1,4}|nvme\d{1,5}n\d{1,10}|mmcblk\d{1,3})$/;
// The kernel counts in these whatever the disk's own sector size.
const SECTOR = 512;

const linksIn = (folder: string, names: readonly (string | false | undefined)[]): string[] =>
  names.flatMap((name) => (name && /^[\w#+\-.:=@]{1,255}$/.test(name) ? `/dev/disk/${folder}/${name}` : []));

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
  const owners = new Map<string, number>();
  for (const link of devices.flatMap(({ links }) => links)) owners.set(link, (owners.get(link) ?? 0) + 1);

  const disks = devices.filter(({ name, size }) => WHOLE_DISK.test(name) && size > 0);
  return atMost(256, "disks", disks).map(({ name, entry, model, serial, links, size }) => {
    const own = links.filter((link) => owners.get(link) === 1);
    return known({
      name,
      size,
      rotational: entry.flag("queue/rotational"),
      removable: entry.flag("removable"),
      readOnly: entry.flag("ro"),
      model: clean(model),
      serial: clean(serial),
      path: own[0],
      links: own,
      ...contentOf(entry, size),
    });
  });
}
