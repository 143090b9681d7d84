import { closeSync, openSync } from "node:fs";
import koffi from "koffi";

const LOCK_SH_NB = 1 | 4;
const flock = koffi.load(null).func("int flock(int, int)");

/** Whether a process has the exclusive lock on a file or folder. The probe's own lock is shared, so probes don't count. */
export function isLocked(path: string): boolean {
  const fd = openSync(path, "r");
  try {
    return flock(fd, LOCK_SH_NB) !== 0;
  } finally {
    closeSync(fd);
  }
}
