import type { Disk, Inventory } from "../../inventory/inventory.js";
import { chooseDisk, describeDisk, isFixed } from "../../match/disk.js";
import type { Task } from "../records/index.js";

/** What the agent writes. It checks the size against the device's before it does. */
export interface Target {
  readonly path: string;
  /** Absent for a plain file. */
  readonly size?: number;
  readonly sectorSize?: number;
  readonly description: string;
}

const targetOf = (disk: Disk): Target => ({
  path: `/dev/${disk.name ?? ""}`,
  size: disk.size ?? 0,
  sectorSize: disk.sectorSize,
  description: describeDisk(disk),
});

export type WritingTask = Extract<Task, { do: "writeImage" | "wipe" | "install" }>;

/** What a step may write, or why it may write nothing. */
export function targetsOf({ disks = [] }: Inventory, { do: kind, disk: choice }: WritingTask): Target[] | string {
  if (kind === "wipe" && choice === undefined) return disks.filter(isFixed).map(targetOf);
  if (kind !== "install" && typeof choice === "string" && !choice.startsWith("/dev/"))
    return [{ path: choice, description: choice }];
  const disk = chooseDisk(disks, choice);
  return typeof disk === "string" ? disk : [targetOf(disk)];
}
