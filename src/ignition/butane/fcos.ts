// Warnings about partitions that don't fit the layout of the Fedora CoreOS image.
import type { Findings } from "../findings.js";
import type { Config, Disk, Partition } from "../schema.js";
import { isNewerSpec } from "../specs.js";

const BOOT_DISK = "/dev/disk/by-id/coreos-boot-disk";
const MIN_ROOT_MIB = 8192;
const IMAGE_PARTITIONS = new Map(
  Object.entries({ "BIOS-BOOT": 1, "PowerPC-PReP-boot": 1, "EFI-SYSTEM": 2, boot: 3, root: 4 }),
);

export function checkFcos(config: Config, findings: Findings, version: string): void {
  const since = (first: string): boolean => !isNewerSpec(first, version);
  for (const disk of config.storage?.disks ?? []) {
    const root = disk.partitions?.find(({ label }) => label === "root");
    if (root && since("1.3.0")) checkRootSize(root, disk, findings);
    if (disk.wipeTable) continue;

    for (const partition of disk.partitions ?? []) {
      const { label, number } = partition;
      if (label === undefined) continue;
      const place = findings.at(partition, "number");
      const expected = IMAGE_PARTITIONS.get(label);
      if (expected && number !== expected) {
        findings.warn(place, `the image has "${label}" as partition ${expected}, so this makes a second one`);
      } else if (!number && disk.device !== BOOT_DISK && since("1.6.0")) {
        findings.warn(place, "is not set, so provisioning the machine again adds another partition");
      }
    }
  }
}

function checkRootSize(root: Partition, { partitions = [] }: Disk, findings: Findings): void {
  const place = findings.at(root, "sizeMiB");
  if (root.sizeMiB) {
    if (root.sizeMiB < MIN_ROOT_MIB) findings.warn(place, `is less than the ${MIN_ROOT_MIB} MiB that root should have`);
  } else if (partitions.some((other) => other !== root && !other.startMiB)) {
    findings.warn(place, "is not set, and a partition without start_mib may leave root no room to grow");
  }
}
