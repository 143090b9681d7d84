// The program that makes one image's kernel and initrd for the daemon.
import { workForParent } from "../debian/subprocess.js";
import { buildImage, installImage } from "./build.js";
import { toolsFromDebian } from "./debian-parts.js";
import { isWantedDiskless } from "./drivers.js";
import { partsFromImage } from "./image-parts.js";
import type { InitrdTask } from "./diskless-initrds.js";
import { buildPiFiles } from "./pi-files.js";

await workForParent<InitrdTask>(
  ({ scratch, draft }) => [scratch, draft],
  async ({ image, target, settings, scratch, draft }, reporter) => {
    const options = { settings, scratch, ...reporter };
    if (target === "rpi") return installImage(await buildPiFiles(image, options), draft);
    reporter.say("reading its kernel and drivers");
    const own = await partsFromImage(image, scratch, isWantedDiskless);
    const tools = await toolsFromDebian(target, options);
    reporter.say("packing its drivers");
    await installImage(await buildImage(target, { ...own, ...tools, isWanted: isWantedDiskless }, []), draft);
  },
);
