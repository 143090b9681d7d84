// Keeps secrets out of the assets folder, which is served to anybody.
import { realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { AssetsPlace } from "../resources/server-status.js";

/** Resolves a path as the kernel would, so `..` applies after a symlink. The path's last parts needn't exist. */
function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (dirname(path) === path) throw error;
    return join(realPathOf(dirname(path)), basename(path));
  }
}

/**
 * Identifies a folder by whatever path it is reached, such as a container's mount. The birth time tells hosts apart.
 */
function identityOf(path: string): string | undefined {
  try {
    const { dev, ino, birthtimeNs } = statSync(path, { bigint: true });
    return `${dev}:${ino}:${birthtimeNs}`;
  } catch {
    return undefined;
  }
}

export const describeFolder = (path: string): AssetsPlace => ({ path: realPathOf(path), identity: identityOf(path) });

function isWithin(real: string, assets: AssetsPlace): boolean {
  if (real === assets.path || (assets.identity !== undefined && identityOf(real) === assets.identity)) return true;
  return dirname(real) !== real && isWithin(dirname(real), assets);
}

/** Why no secret may be at `path`, worded to follow the path's name. Undefined if it is a safe place. */
export function whyPublic(path: string, assets: AssetsPlace): string | undefined {
  // A write may follow a symlink at the end, or replace it.
  const places = [realPathOf(path), join(realPathOf(dirname(path)), basename(path))];
  return places.some((place) => isWithin(place, assets))
    ? `is inside the assets folder, ${assets.path}, which anybody on the network can read`
    : undefined;
}
