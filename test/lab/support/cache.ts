import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { projectRoot } from "./paths.js";

const cache = join(projectRoot, ".cache/lab");

/**
 * The folder that `fill` makes, kept between runs. It appears whole or not at all, so test files that race for it
 * need no lock, which a killed run would leave behind.
 */
export async function cached(name: string, fill: (folder: string, scratch: string) => Promise<unknown>) {
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;

  await mkdir(cache, { recursive: true });
  const scratch = await mkdtemp(join(cache, ".partial-"));
  try {
    const draft = join(scratch, "draft");
    await mkdir(draft);
    await fill(draft, scratch);
    await rename(draft, folder).catch((error) => {
      if (error.code !== "ENOTEMPTY") throw error;
    });
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return folder;
}
