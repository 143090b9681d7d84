import type { Findings } from "../findings.js";
import { FILESYSTEM_FORMATS, type Disk, type Filesystem, type Storage } from "../schema.js";
import { checkChoice, checkLabelLength, checkPath, checkUnique, requireField, requirePath } from "./fields.js";

const LABEL_BYTES = new Map(Object.entries({ ext4: 16, btrfs: 256, xfs: 12, swap: 15, vfat: 11 }));

export function checkFilesystems({ filesystems = [], disks = [] }: Storage, findings: Findings): void {
  const disksByDevice = new Map(disks.map((disk) => [disk.device, disk]));
  checkUnique([filesystems], "device", (filesystem) => filesystem.device, findings);
  for (const filesystem of filesystems) {
    checkFilesystem(filesystem, findings);
    const disk = disksByDevice.get(filesystem.device);
    if (disk) checkWholeDisk(filesystem, disk, findings);
  }
}

function checkFilesystem(filesystem: Filesystem, findings: Findings): void {
  const { format, path, label, uuid, wipeFilesystem, options, mountOptions } = filesystem;
  requirePath(filesystem, "device", findings);
  if (path) checkPath(path, findings.at(filesystem, "path"), findings);

  if (format) {
    checkChoice(format, FILESYSTEM_FORMATS, "format", findings.at(filesystem, "format"), findings);
    checkLabelLength(filesystem, LABEL_BYTES.get(format) ?? Infinity, format, findings);
  } else if (wipeFilesystem || [path, label, uuid, options, mountOptions].some((field) => field?.length)) {
    requireField(filesystem, "format", findings);
  }
}

function checkWholeDisk(filesystem: Filesystem, disk: Disk, findings: Findings): void {
  const place = findings.at(filesystem, "device");
  const { path } = findings.at(disk);
  if (disk.partitions?.length) {
    findings.warn(place, `is the whole of ${path}, whose partitions it would overwrite`);
  } else if (disk.wipeTable && !filesystem.wipeFilesystem) {
    findings.warn(place, `is wiped by ${path}, although ${findings.name("wipeFilesystem")} is not set`);
  }
}
