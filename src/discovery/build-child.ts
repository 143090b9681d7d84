// The program that builds one image for the daemon.
import { workForParent } from "../debian/subprocess.js";
import type { BuildTask } from "./build-process.js";
import { buildImage, installImage } from "./build.js";
import { partsFromDebian } from "./debian-parts.js";

await workForParent<BuildTask>(
  ({ scratch, draft }) => [scratch, draft],
  async ({ arch, settings, scratch, draft }, reporter) => {
    const parts = await partsFromDebian(arch, { settings, scratch, ...reporter });
    reporter.say("packing the drivers");
    await installImage(await buildImage(arch, parts, []), draft);
  },
);
