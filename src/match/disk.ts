import type { Disk } from "../inventory/inventory.js";
import { compileItem, type Complain } from "./condition.js";
import { describeDiskBeside } from "./devices.js";
import { DISKS } from "./facts.js";

export interface DiskMatcher {
  /** In words, such as "size at least 500 GB and rotational false". */
  readonly expected: string;
  matches(disk: Disk): boolean;
}

/** The `where` of `disks`, by itself. A match that is empty or has a fault is reported, and fits no disk. */
export function compileDiskMatch(match: Record<string, unknown>, complain: Complain = () => undefined): DiskMatcher {
  let sound = true;
  const fault: Complain = (path, message) => {
    sound = false;
    complain(path, message);
  };
  const { expected, holds } = compileItem(match, DISKS, { path: [], complain: fault, sizes: [] });
  return { expected, matches: (disk) => sound && holds(disk) };
}

/** `sda (500 GB, Samsung SSD, serial S1)` */
export const describeDisk = (disk: Disk): string => describeDiskBeside(disk, []);

/** The one disk that fits, or why there isn't exactly one. */
export function findDisk(disks: readonly Disk[], choice: string | Record<string, unknown>): Disk | string {
  const wanted =
    typeof choice === "string"
      ? {
          expected: choice,
          matches: (disk: Disk) => [`/dev/${disk.name ?? ""}`, disk.path, ...(disk.links ?? [])].includes(choice),
        }
      : compileDiskMatch(choice);
  const fitting = disks.filter(
    (disk) => wanted.matches(disk) || disk.otherNames?.some((name) => wanted.matches({ ...disk, name })),
  );
  const [only] = fitting;
  if (only && fitting.length === 1) return only;
  const listed = (some: readonly Disk[]): string => some.map(describeDisk).join(", ") || "none";
  return only
    ? `${fitting.length} disks fit ${wanted.expected}: ${listed(fitting)}`
    : `no disk fits ${wanted.expected}; the machine has ${listed(disks)}`;
}

export const isFixed = (disk: Disk): boolean => !disk.removable && !disk.readOnly;

/** Like `findDisk`. With no choice, it takes the only fixed disk. */
export function chooseDisk(disks: readonly Disk[], choice: Parameters<typeof findDisk>[1] | undefined): Disk | string {
  if (choice !== undefined) return findDisk(disks, choice);
  const fixed = disks.filter(isFixed);
  if (fixed[0] && fixed.length === 1) return fixed[0];
  const listed = (fixed.length > 0 ? fixed : disks).map(describeDisk).join(", ");
  if (listed === "") return "the machine has no disk";
  const what = fixed.length > 0 ? `${fixed.length} disks` : "only removable or read-only disks";
  return `the machine has ${what}, ${listed}: choose one with \`--disk\` or the step's \`disk\``;
}
