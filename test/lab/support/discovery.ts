import { createHash } from "node:crypto";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { assetsOf } from "./assets.js";
import { discoveryOs } from "./discovery-os.js";
import type { Lab } from "./lab.js";
import { netbootLan } from "./site.js";

export const MiB = 2 ** 20;

/** A LAN whose daemon has the x86_64 discovery OS, and these files, among its assets. */
export async function discoveryLan(lab: Lab, site: string, files = {}, config = {}) {
  const assets = assetsOf(lab, { ".": await discoveryOs("x86_64"), ...files });
  return { ...(await netbootLan(lab, { ...config, assets }, site)), assets };
}

/** A disk's file, which starts with `content`. */
export function diskFile(lab: Lab, size: number, content: string | Buffer = "") {
  const file = join(lab.folder("disk"), "disk.img");
  writeFileSync(file, content);
  truncateSync(file, size);
  return file;
}

export const sha256Of = (file: string) => createHash("sha256").update(readFileSync(file)).digest("hex");

/** Resolves to the machine's latest Run once that has ended, however it did. */
export function endOfRun(daemon, serial, count = 1) {
  return serial.until(`Run ${count} to end`, async () => {
    const run = (await daemon.list("runs"))[count - 1];
    return run?.status.ended && run;
  });
}

/** What QEMU is told of a guest, as inventory has it. */
export const essentials = ({ cpu, memory, disks, nics }) => ({
  cores: cpu.cores,
  memory,
  disks: disks.map(({ size, serial, path }) => ({ size, serial, path })).sort((a, b) => a.size - b.size),
  nics: nics.map(({ mac, driver }) => `${mac} ${driver}`).sort(),
});
