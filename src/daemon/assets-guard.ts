// Keeps secrets out of the assets folder, which is served to anybody.
import { realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { AssetsPlace } from "../resources/server-status.js";

/** As the kernel would follow it, so `..` comes after a symlink. Its end needn't exist. */
function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (dirname(path) === path) throw error;
    return join(realPathOf(dirname(path)), basename(path));
  }
}

/** The same by every way to the folder, such as a container's mount. Its birth tells it from another host's. */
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

/** Why no secret may be at `path`, to follow its name. Undefined if one may. */
export function whyPublic(path: string, assets: AssetsPlace): string | undefined {
  // A write may follow a symlink at the end, or replace it.
  const places = [realPathOf(path), join(realPathOf(dirname(path)), basename(path))];
  return places.some((place) => isWithin(place, assets))
    ? `is inside the assets folder, ${assets.path}, which anybody on the network can read`
    : undefined;
}
