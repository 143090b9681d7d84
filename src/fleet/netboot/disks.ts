import type { Inventory } from "../../inventory/inventory.js";
import { chooseDisk, isFixed } from "../../match/disk.js";
import type { Target, Task } from "../records/index.js";
import { diskTargetOf } from "../render/target.js";

export type WritingTask = Extract<Task, { do: "writeImage" | "wipe" | "install" }>;

/** What a step may write, or why it may write nothing. */
export function targetsOf({ disks = [] }: Inventory, { do: kind, disk: choice }: WritingTask): Target[] | string {
  if (kind === "wipe" && choice === undefined) return disks.filter(isFixed).map(diskTargetOf);
  if (kind !== "install" && typeof choice === "string" && !choice.startsWith("/dev/"))
    return [{ path: choice, identity: choice, description: choice }];
  const disk = chooseDisk(disks, choice);
  return typeof disk === "string" ? disk : [diskTargetOf(disk)];
}
