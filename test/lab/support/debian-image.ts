import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache.js";
import { run } from "./command.js";
import { supportFile } from "./paths.js";

/** As Debian names it. */
type Architecture = "amd64" | "arm64";

const rootScript = supportFile("debian-root.sh");
const diskScript = supportFile("debian-disk.sh");

export function digestOf(...scripts: string[]) {
  const digest = createHash("sha256");
  for (const script of scripts) digest.update(readFileSync(script));
  return digest.digest("hex").slice(0, 12);
}

/** Lab files that start together would each spend minutes on the same build. The lock ends with this process. */
async function withLockOn<T>(file: string, build: () => Promise<T>) {
  const holder = spawn("flock", [file, "sh", "-c", "echo locked; read -r _"]);
  await once(holder, "spawn");
  await once(holder.stdout, "readable");
  try {
    return await build();
  } finally {
    holder.stdin.end();
  }
}

/** A tar file of a Debian 13 system that has never booted: systemd, cloud-init for NoCloud, and sshd. */
export async function debianRoot(architecture: Architecture = "amd64") {
  const folder = await withLockOn(rootScript, () =>
    cached(`debian-root-${architecture}-${digestOf(rootScript)}`, (folder, scratch) =>
      run(["unshare", "--mount", "bash", rootScript, architecture, join(folder, "root.tar")], scratch, 3_600_000),
    ),
  );
  return join(folder, "root.tar");
}

/** A stand-in for Debian's "generic" cloud image, of 1 GiB. Every test shares these files: boot only a copy. */
export async function debianImage(architecture: Architecture = "amd64") {
  const filesIn = (folder: string) => ({ raw: join(folder, "disk.raw"), qcow2: join(folder, "disk.qcow2") });
  const folder = await withLockOn(diskScript, () =>
    cached(`debian-image-${architecture}-${digestOf(rootScript, diskScript)}`, async (folder, scratch) => {
      const { raw, qcow2 } = filesIn(folder);
      await run(["bash", diskScript, architecture, await debianRoot(architecture), raw], scratch);
      await run(["qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", raw, qcow2]);
    }),
  );
  return filesIn(folder);
}
