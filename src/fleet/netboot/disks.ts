import type { Disk, Inventory } from "../../inventory/inventory.js";
import { describeDisk, findDisk } from "../../match/disk.js";
import type { DiskChoice } from "../records/index.js";

/** What the agent writes. It checks the size against the device's before it does. */
export interface Target {
  readonly path: string;
  /** Absent for a plain file. */
  readonly size?: number;
  readonly description: string;
}

const targetOf = (disk: Disk): Target => ({
  path: `/dev/${disk.name ?? ""}`,
  size: disk.size ?? 0,
  description: describeDisk(disk),
});

/** What a step may write, or why it may write nothing. No choice means all that are fixed and writable. */
export function targetsOf({ disks = [] }: Inventory, choice: DiskChoice | undefined): Target[] | string {
  if (choice === undefined) return disks.filter((disk) => !disk.removable && !disk.readOnly).map(targetOf);
  if (typeof choice === "string" && !choice.startsWith("/dev/")) return [{ path: choice, description: choice }];
  const disk = findDisk(disks, choice);
  return typeof disk === "string" ? disk : [targetOf(disk)];
}
