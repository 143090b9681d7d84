import { statSync } from "node:fs";
import { join } from "node:path";

/** The size and time of each of some paths under the assets folder, by which a change to one is noticed. */
export type Stamps = Readonly<Record<string, string>>;

/** Empty if nothing can be found there. */
export function stampOf(root: string, path: string): string {
  try {
    const stats = statSync(join(root, path), { throwIfNoEntry: false });
    return stats ? `${stats.size} ${Math.floor(stats.mtimeMs)}` : "";
  } catch {
    return "";
  }
}

export const unchanged = (root: string, stamps: Stamps): boolean =>
  Object.entries(stamps).every(([path, stamp]) => stampOf(root, path) === stamp);
