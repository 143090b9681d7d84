import type { Disk, Nic } from "../inventory/inventory.js";
import { formatSize } from "../text/size.js";

function titled(title: string, details: readonly (string | false | undefined)[]): string {
  const known = details.filter(Boolean).join(", ");
  return known ? `${title} (${known})` : title;
}

/** `sda (500 GB, Samsung SSD, serial S1)`. For `beside`, see `formatSize`. */
export function describeDiskBeside(disk: Disk, beside: readonly number[]): string {
  return titled(disk.name ?? disk.path ?? "unnamed", [
    disk.size !== undefined && formatSize(disk.size, beside),
    disk.model,
    disk.serial && `serial ${disk.serial}`,
    disk.rotational && "rotational",
    disk.removable && "removable",
    disk.readOnly && "read-only",
  ]);
}

/** `eth0 (52:54:00:ab:cd:ef, 1000 Mbit/s, e1000)` */
export function describeNic({ name, mac, speed, driver }: Nic): string {
  return titled(name ?? mac ?? "unnamed", [name && mac, speed !== undefined && `${speed} Mbit/s`, driver]);
}

/** `a, b and 3 more` */
export function abridge(items: readonly string[], most = 8): string {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}
