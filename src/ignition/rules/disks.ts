import type { Findings } from "../findings.js";
import type { Disk, Partition, Raid, Storage } from "../schema.js";
import { oneOf } from "../../text/spelling.js";
import {
  checkLabelLength,
  checkNames,
  checkPath,
  checkUnique,
  checkUniqueValues,
  requireField,
  requirePath,
} from "./fields.js";

const GUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const LEVELS_WITHOUT_SPARES = ["linear", "raid0", "0", "stripe"];
const LEVELS = [
  ...LEVELS_WITHOUT_SPARES,
  "raid1",
  "1",
  "mirror",
  "raid4",
  "4",
  "raid5",
  "5",
  "raid6",
  "6",
  "raid10",
  "10",
];

/** Disks, their partitions, and RAID arrays. */
export function checkDisks({ disks = [], raid = [] }: Storage, findings: Findings): void {
  checkUnique([disks], "device", (disk) => disk.device, findings);
  for (const disk of disks) checkDisk(disk, findings);
  checkNames(raid, findings);
  for (const array of raid) checkArray(array, findings);
}

function checkDisk(disk: Disk, findings: Findings): void {
  const { partitions = [] } = disk;
  requirePath(disk, "device", findings);
  // Number 0 asks for the next free slot, so it may repeat.
  checkUnique([partitions], "number", ({ number }) => (number === 0 ? undefined : number), findings);
  checkUnique([partitions], "label", ({ label }) => label, findings);
  for (const partition of partitions) checkPartition(partition, findings);
  checkOverlaps(partitions, findings);

  const unnumbered = partitions.find(({ number }) => !number);
  if (
    unnumbered &&
    partitions.some(({ shouldExist }) => shouldExist === false) &&
    !findings.isUnread(unnumbered, "number")
  ) {
    findings.error(findings.at(unnumbered, "number"), "is required on a disk where a partition is deleted");
  }
}

function checkPartition(partition: Partition, findings: Findings): void {
  const { label, number, guid, typeGuid, startMiB, sizeMiB } = partition;
  const unread = findings.isUnread(partition, "label") || findings.isUnread(partition, "number");
  if (!number && label === undefined && !unread) findings.error(findings.at(partition), "needs a number or a label");

  if (partition.shouldExist === false && (guid || typeGuid || (label ?? startMiB ?? sizeMiB) !== undefined)) {
    findings.error(findings.at(partition), "is to be deleted, so it can't have a label, GUID, start or size");
  }

  checkLabelLength(partition, 36, "partition", findings);
  if (label?.includes(":")) findings.error(findings.at(partition, "label"), "must not hold a colon");
  for (const key of ["guid", "typeGuid"] as const) {
    if (partition[key] && !GUID.test(partition[key])) {
      findings.error(findings.at(partition, key), "must be a GUID: hex digits in groups of 8-4-4-4-12");
    }
  }
}

/** A start of 0 is chosen on the machine, and a size of 0 fills what is free, so only its first MiB is certain. */
function checkOverlaps(partitions: Partition[], findings: Findings): void {
  const extents = partitions
    .flatMap((partition) => {
      const { startMiB: start, sizeMiB: size } = partition;
      return start && size !== undefined ? [{ partition, start, end: start + Math.max(size, 1) }] : [];
    })
    .sort((a, b) => a.start - b.start);

  let furthest: (typeof extents)[number] | undefined;
  for (const extent of extents) {
    if (furthest && extent.start < furthest.end) {
      findings.error(findings.at(extent.partition), `overlaps ${findings.at(furthest.partition).path}`);
    }
    if (!furthest || extent.end > furthest.end) furthest = extent;
  }
}

function checkArray(array: Raid, findings: Findings): void {
  const { level, devices = [], spares } = array;
  requireField(array, "level", findings);
  if (level && !LEVELS.includes(level)) findings.error(findings.at(array, "level"), `must be ${oneOf(LEVELS)}`);
  if (level && spares && LEVELS_WITHOUT_SPARES.includes(level)) {
    findings.error(findings.at(array, "spares"), "must be 0 at a level without redundancy");
  }

  requireField(array, "devices", findings);
  devices.forEach((device, index) => checkPath(device, findings.at(devices, index), findings));
  checkUniqueValues([devices], findings);
}
