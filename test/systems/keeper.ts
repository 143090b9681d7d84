import { setTimeout as sleep } from "node:timers/promises";
import { FileCache } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";
import type { Arch } from "../../src/net/client.js";
import { Config } from "../../src/resources/config.js";
import { OperatingSystem } from "../../src/resources/operating-system.js";
import { SystemKeeper, type KeeperOptions } from "../../src/systems/keeper.js";

export const entry = (fields: object) => OperatingSystem.parse({ kind: "OperatingSystem", name: "mine", ...fields });

/** A keeper of this folder, with a clock that the test moves on. */
export async function keeperOf(t, root: string, mirrors = {}, options: Partial<KeeperOptions> = {}) {
  const world = { now: 0, entries: [] as OperatingSystem[], inUse: new Set<string>(), said: [] as string[] };
  const keeper = await SystemKeeper.start({
    assets: new AssetFolder(root, new FileCache()),
    config: Config.parse({ mirrors }),
    events: { emit: ({ message }) => void world.said.push(message) },
    clock: () => world.now,
    entries: () => world.entries,
    inUse: () => world.inUse,
    ...options,
  });
  t.teardown(() => keeper.stop());

  /** Polls as a waiting machine does. */
  async function outcome(os: OperatingSystem, arch: Arch = "x86_64", version?: string) {
    for (const deadline = Date.now() + 600_000; Date.now() < deadline; await sleep(2)) {
      const status = keeper.request(os, arch, version);
      if (status.state !== "Preparing") return status;
    }
    throw new Error(`${os.name} was never ready`);
  }
  return {
    keeper,
    world,
    async ready(...request: Parameters<typeof outcome>) {
      const status = await outcome(...request);
      if (status.state === "Failed") throw new Error(status.message);
      return status.release;
    },
    async failure(...request: Parameters<typeof outcome>) {
      const status = await outcome(...request);
      if (status.state === "Ready") throw new Error(`version ${status.release.version} is ready`);
      return status.message;
    },
    /** The disk as an agent would write it: only its extents, over zeros. */
    async diskOf(id: string) {
      const { content, extents } = await keeper.openImage(id);
      const disk = Buffer.alloc(content.size);
      for (const { offset, length } of extents) await content.read(disk.subarray(offset, offset + length), offset);
      await content.close();
      return disk;
    },
  };
}

/** Data, a hole of two blocks, and data that ends within a block. */
export function smallDisk(mark: string) {
  const disk = Buffer.alloc(3 * 2 ** 16 + 1024);
  disk.fill(mark, 0, 600).fill(mark, disk.length - 100);
  return disk;
}
