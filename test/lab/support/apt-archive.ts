import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache.js";
import { run } from "./command.js";
import { kernelPackageName } from "./debian.js";
import type { Lab } from "./lab.js";

const ZSTD = ["zstd", "libc6", "libgcc-s1", "gcc-12-base", "libstdc++6", "liblz4-1", "liblzma5", "zlib1g"];

/** Debian's own packages for a discovery OS, with an index. The cloud kernel stands for the generic one, to save time. */
async function archive() {
  const kernel = await kernelPackageName("cloud-amd64");
  return cached(`apt-archive-${kernel}`, async (folder) => {
    await run(["apt-get", "-o", "Acquire::Retries=3", "download", kernel, "busybox-static", ...ZSTD], folder);
    const entries = [
      `Package: linux-image-amd64\nVersion: 1\nArchitecture: amd64\nDepends: ${kernel}\nFilename: none\n`,
    ];
    for (const name of readdirSync(folder)) {
      const bytes = readFileSync(join(folder, name));
      const fields = (await run(["dpkg-deb", "--field", name], folder)).trimEnd();
      const sha256 = createHash("sha256").update(bytes).digest("hex");
      entries.push(`${fields}\nFilename: ./${name}\nSize: ${bytes.length}\nSHA256: ${sha256}\n`);
    }
    writeFileSync(join(folder, "Packages"), entries.join("\n"));
  });
}

/** The lab's hosts can't reach Debian. This gives `APT_CONFIG=FILE`, with which apt has one source and no other. */
export function aptConfig(lab: Lab, source: string) {
  const folder = lab.folder("apt");
  writeFileSync(join(folder, "sources.list"), `deb [trusted=yes] ${source} ./\n`);
  const settings = [`Dir::Etc::SourceList "${folder}/sources.list";`, 'Dir::Etc::SourceParts "/dev/null";'];
  writeFileSync(join(folder, "apt.conf"), `${settings.join("\n")}\n`);
  return `APT_CONFIG=${folder}/apt.conf`;
}

export const localApt = async (lab: Lab) => aptConfig(lab, `copy:${await archive()}`);
