import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../assets/disk-file.js";

/** Debian's packages with firmware for common wired NICs. */
export const FIRMWARE_PACKAGES = ["bnx2", "bnx2x", "intel-misc", "misc-nonfree", "qlogic", "realtek"].map(
  (name) => `firmware-${name}`,
);

/** Every machine loads the whole image, and these would add 2.6 MB to it. */
const LEFT_OUT = [
  // These cards start from the copy in their flash.
  /^cxgb4\//,
  // The driver asks for this older version only if the current one is missing.
  /^bnx2x\/.*-7\.13\.15\.0\.fw$/,
  // Brocade's converged adapters, which are rare.
  /^ct2?fw-/,
];

/** Those of the files that drivers name which are in `folder`, by their paths below /lib/firmware. */
export async function firmwareFiles(folder: string, named: readonly string[]): Promise<Map<string, Buffer>> {
  const files = new Map<string, Buffer>();
  for (const path of new Set(named.toSorted())) {
    if (LEFT_OUT.some((pattern) => pattern.test(path))) continue;
    const bytes = await unlessMissing(readFile(join(folder, path)));
    if (bytes) files.set(path, bytes);
  }
  return files;
}
