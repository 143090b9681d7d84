// The image that the discovery OS of Raspberry Pis is taken from.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Registry } from "../fleet/registry.js";
import { PI_SYSTEM } from "../fleet/rules/discovery.js";
import { imagePath } from "../fleet/rules/systems.js";
import type { PiImage } from "./build-process.js";

const POLL_MS = 200;

/** The newest version of Raspberry Pi OS that is downloaded. Nothing is asked of upstream. */
export function piVersionAtHand(registry: Registry): string | undefined {
  const os = registry.catalog(registry.db).system(PI_SYSTEM);
  const { downloads = [] } = (os && registry.releases.describe(os)) ?? {};
  return downloads.find(({ arch, state }) => arch === "arm64" && state === "Ready")?.version;
}

/** Waits for the current image, and starts its download if that is needed. */
export async function awaitPiImage(
  registry: Registry,
  assets: string,
  signal: AbortSignal,
  say: (progress: string) => void,
): Promise<PiImage> {
  for (;;) {
    const os = registry.catalog(registry.db).system(PI_SYSTEM);
    const status = os && registry.releases.request(os, "arm64");
    if (status?.state === "Failed") throw new Error(status.message);
    if (status?.state !== "Preparing") {
      const { image, version = "" } = status?.release ?? {};
      if (!image) throw new Error(`${PI_SYSTEM} has no image`);
      return { path: join(assets, imagePath(image.id)), version };
    }
    say(status.message);
    await sleep(POLL_MS, undefined, { signal });
  }
}
