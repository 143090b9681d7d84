import { posix } from "node:path";
import type { AssetFolder } from "../assets/folder.js";
import type { Handout } from "../fleet/registry/records.js";
import { isUrl } from "../resources/fields.js";

/** An image's own name, with nothing in it that a boot loader might interpret. */
export function imageName(source: string): string {
  return posix.basename(source.replace(/\?.*/, "")).replace(/[^\w.-]|^-/g, "_") || "image";
}

/** Says which of a handout's files isn't in the assets folder. */
export async function missingImage(assets: AssetFolder, { kernel, initrd }: Handout): Promise<string | undefined> {
  for (const path of [kernel, ...initrd]) {
    if (!isUrl(path) && !(await assets.has(path))) return `${path} isn't in the assets folder, ${assets.root}`;
  }
  return undefined;
}
