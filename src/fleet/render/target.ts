import type { Disk } from "../../inventory/inventory.js";
import { describeDisk } from "../../match/disk.js";
import type { Target } from "../records/index.js";

export const diskTargetOf = (disk: Disk): Target => ({
  path: `/dev/${disk.name ?? ""}`,
  size: disk.size ?? 0,
  sectorSize: disk.sectorSize,
  identity: `${disk.size ?? 0} ${disk.serial ?? disk.path ?? disk.name ?? ""}`,
  blank: disk.blank,
  description: describeDisk(disk),
});
