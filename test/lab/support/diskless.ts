import { join } from "node:path";
import { DisklessInitrds } from "../../../src/discovery/diskless-initrds.js";
import { bootFilesFolder } from "../../../src/fleet/rules/roots.js";
import { imagePath } from "../../../src/fleet/rules/systems.js";
import type { Platform } from "../../../src/net/client.js";
import { Config } from "../../../src/resources/config.js";
import { entry, keeperOf } from "../../systems/keeper.js";
import { run } from "./command.js";
import type { Lab } from "./lab.js";
import { until } from "./wait.js";

export const OS = { kind: "OperatingSystem", name: "debian", image: { url: "debian.raw" }, configure: "cloud-init" };

/** The LAN has no way to Debian's archive, so the initrds of `OS` are made out here, by the daemon's own code. */
export async function assetsWithKits(t, lab: Lab, raw: string, platforms: Platform[]) {
  const assets = lab.folder("assets");
  await run(["cp", "--sparse=always", raw, join(assets, "debian.raw")]);
  const earlier = await keeperOf(t, assets);
  const { image } = await earlier.ready(entry(OS), platforms[0] === "x86_64" ? "x86_64" : "arm64");
  await earlier.keeper.stop();
  const initrds = new DisklessInitrds({
    assets,
    pathOf: (id) => join(assets, imagePath(id)),
    settings: Config.parse({}),
    events: { emit: ({ level, message }) => level === "warn" && t.fail(message) },
    clock: Date.now,
  });
  for (const platform of platforms)
    await until("the initrd", () => !t.passing() || initrds.awaited(image.id, platform) === undefined);
  return { assets, kitOf: (platform: Platform) => join(assets, bootFilesFolder(image.id, platform)) };
}
