// The program that builds one image for the daemon: build-child.js ARCH SCRATCH DRAFT
// It prints its progress on standard output, and why it failed on standard error.
import { rmSync } from "node:fs";
import { AptUnusable, partsFromApt } from "./apt.js";
import type { Architecture } from "./architecture.js";
import { buildImage, installImage } from "./build.js";

const [arch, scratch, draft] = process.argv.slice(2) as [Architecture, string, string];

/** Standard input ends only if the daemon was killed. Then nobody else would stop apt, or remove what it fetched. */
function abandon(): void {
  process.on("SIGTERM", () => undefined);
  process.kill(-process.pid, "SIGTERM");
  for (const folder of [scratch, draft]) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  process.exit(1);
}

process.stdin.on("end", abandon).resume();
for (const stream of [process.stdout, process.stderr]) stream.on("error", abandon);

try {
  // If a broken source matters, the error says so.
  const parts = await partsFromApt(arch, scratch, { say: console.log, warn: () => undefined });
  console.log("packing the drivers");
  await installImage(await buildImage(arch, parts, []), draft);
} catch (error) {
  console.error(error instanceof AptUnusable ? error.fault : (error as Error).message);
  process.exitCode = 1;
}
process.stdin.destroy();
