import type { Disk, Inventory } from "./inventory.js";

export type Look = { result: "blank" } | { result: "occupied" | "unproven"; detail: string };

const MAX_NAMED = 3;

function summary(findings: readonly string[]): string {
  const more = findings.length - MAX_NAMED;
  return findings.slice(0, MAX_NAMED).join("; ") + (more > 0 ? `; and ${more} more` : "");
}

const nameOf = (disk: Disk): string => disk.name ?? "a disk";

/** Whether the inventory proves that every writable disk of the machine is blank. */
export function lookAt({ disks, driverless = [], probing }: Inventory): Look {
  const writable = (disks ?? []).filter((disk) => !disk.readOnly);
  const found = writable
    .filter((disk) => disk.blank === false)
    .map((disk) => `${nameOf(disk)} holds ${disk.holds ?? "unknown data"}`);
  if (found.length > 0) return { result: "occupied", detail: summary(found) };

  const doubts = [
    ...(disks ? [] : ["the inventory has no list of disks"]),
    ...writable.filter((disk) => !disk.blank).map((disk) => `${nameOf(disk)} can't be read`),
    ...driverless.map((id) => `storage controller ${id} has no driver`),
    ...(probing ? ["devices were still being probed, so a disk may be missing"] : []),
  ];
  return doubts.length > 0 ? { result: "unproven", detail: summary(doubts) } : { result: "blank" };
}
