// The program that makes one image's kernel and initrd for the daemon.
import { workForParent } from "../debian/subprocess.js";
import { buildImage, installImage } from "./build.js";
import { toolsFromDebian } from "./debian-parts.js";
import { isWantedDiskless } from "./drivers.js";
import { partsFromImage } from "./image-parts.js";
import type { KitTask } from "./kits.js";

await workForParent<KitTask>(
  ({ scratch, draft }) => [scratch, draft],
  async ({ image, arch, settings, scratch, draft }, reporter) => {
    reporter.say("reading its kernel and drivers");
    const own = await partsFromImage(image, scratch, isWantedDiskless);
    const tools = await toolsFromDebian(arch, { settings, scratch, ...reporter });
    reporter.say("packing its drivers");
    await installImage(await buildImage(arch, { ...own, ...tools, isWanted: isWantedDiskless }, []), draft);
  },
);
