// The program that builds one image for the daemon.
import { workForParent } from "../debian/subprocess.js";
import type { BuildTask } from "./build-process.js";
import { buildImage, installImage } from "./build.js";
import { partsFromDebian } from "./debian-parts.js";
import { buildPiFiles } from "./pi-files.js";

await workForParent<BuildTask>(
  ({ scratch, draft }) => [scratch, draft],
  async ({ target, image = "", settings, scratch, draft }, reporter) => {
    const options = { settings, scratch, ...reporter };
    if (target === "rpi") return installImage(await buildPiFiles(image, options), draft);
    const parts = await partsFromDebian(target, options);
    reporter.say("packing the drivers");
    await installImage(await buildImage(target, parts, []), draft);
  },
);
