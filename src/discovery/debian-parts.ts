import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { DebianArchive, type ArchiveOptions } from "../debian/archive.js";
import { Refusal } from "../documents/problems.js";
import { type Architecture, ARCHITECTURES } from "./architecture.js";
import type { Parts } from "./build.js";
import { FIRMWARE_PACKAGES } from "./firmware.js";

/** The packages behind Debian's generic kernel, without the tools that it depends on. */
function kernelPackages(archive: DebianArchive): string[] {
  const names = new Set([`linux-image-${archive.arch}`]);
  for (const name of names)
    for (const other of archive.find(name).depends)
      if (/^linux-(image|binary|modules)-\d/.test(other)) names.add(other);
  return [...names].slice(1);
}

/** Downloads Debian's kernel, busybox, zstd and NIC firmware, and unpacks them in `scratch`. */
export async function partsFromDebian(arch: Architecture, options: ArchiveOptions): Promise<Parts> {
  const archive = await DebianArchive.open(ARCHITECTURES[arch].debian, options);
  const firmware = FIRMWARE_PACKAGES.filter((name) => archive.has(name));
  const lacking = FIRMWARE_PACKAGES.filter((name) => !firmware.includes(name));
  if (lacking.length > 0) options.warn(`going on without ${lacking.join(", ")}, which the archive lacks`);

  const packages = [...kernelPackages(archive), "busybox-static", ...archive.withLibraries("zstd"), ...firmware];
  const root = join(options.scratch, "root");
  await archive.unpack(packages, root);

  const find = async (folder: string, pattern: RegExp): Promise<string> => {
    const names = existsSync(join(root, folder)) ? await readdir(join(root, folder)) : [];
    const name = names.find((one) => pattern.test(one));
    if (!name) throw new Refusal("missing", `${packages.join(", ")} hold nothing like ${pattern.source} in /${folder}`);
    return join(root, folder, name);
  };
  return {
    kernel: await find("boot", /^vmlinuz-/),
    modules: await find("usr/lib/modules", /^\d/),
    busybox: await find("usr/bin", /^busybox$/),
    zstd: {
      program: await find("usr/bin", /^zstd$/),
      libraries: [join(root, `usr/lib/${ARCHITECTURES[arch].gnu}-linux-gnu`)],
    },
    firmware: join(root, "usr/lib/firmware"),
  };
}
