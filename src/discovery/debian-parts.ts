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

type Tools = Omit<Parts, "kernel" | "modules">;
type Find = (folder: string, pattern: RegExp) => Promise<string>;

/** The package that holds each program. */
const PROGRAMS = { zstd: "zstd", perl: "perl-base" };

interface Wanted {
  readonly programs: readonly (keyof typeof PROGRAMS)[];
  readonly nicFirmware: readonly string[];
  readonly more?: (archive: DebianArchive) => string[];
}

/** Downloads busybox and the wanted packages, and unpacks them in `scratch`. */
async function download(
  arch: Architecture,
  options: ArchiveOptions,
  { programs, nicFirmware, more = () => [] }: Wanted,
): Promise<[Tools, Find]> {
  const archive = await DebianArchive.open(ARCHITECTURES[arch].debian, options);
  const firmware = nicFirmware.filter((name) => archive.has(name));
  const lacking = nicFirmware.filter((name) => !firmware.includes(name));
  if (lacking.length > 0) options.warn(`going on without ${lacking.join(", ")}, which the archive lacks`);

  const withLibraries = new Set(programs.flatMap((name) => archive.withLibraries(PROGRAMS[name])));
  const packages = [...more(archive), "busybox-static", ...withLibraries, ...firmware];
  const root = join(options.scratch, "root");
  await archive.unpack(packages, root);

  const find = async (folder: string, pattern: RegExp): Promise<string> => {
    const names = existsSync(join(root, folder)) ? await readdir(join(root, folder)) : [];
    const name = names.find((one) => pattern.test(one));
    if (!name) throw new Refusal("missing", `${packages.join(", ")} hold nothing like ${pattern.source} in /${folder}`);
    return join(root, folder, name);
  };
  const libraries = [join(root, `usr/lib/${ARCHITECTURES[arch].gnu}-linux-gnu`)];
  const tools = {
    busybox: await find("usr/bin", /^busybox$/),
    tools: { programs: await Promise.all(programs.map((name) => find("usr/bin", new RegExp(`^${name}$`)))), libraries },
    firmware: join(root, "usr/lib/firmware"),
  };
  return [tools, find];
}

/** The discovery OS's kernel, drivers and tools. */
export async function partsFromDebian(arch: Architecture, options: ArchiveOptions): Promise<Parts> {
  const [tools, find] = await download(arch, options, {
    programs: ["zstd"],
    nicFirmware: FIRMWARE_PACKAGES,
    more: kernelPackages,
  });
  return { ...tools, kernel: await find("boot", /^vmlinuz-/), modules: await find("usr/lib/modules", /^\d/) };
}

/** The tools for a diskless machine's initrd. Its kernel and drivers come from its image. */
export async function toolsFromDebian(arch: Architecture, options: ArchiveOptions): Promise<Tools> {
  return (await download(arch, options, { programs: ["perl"], nicFirmware: FIRMWARE_PACKAGES }))[0];
}

/** The tools for a Raspberry Pi's initrd. A Pi netboots only from its own NIC, which needs no firmware. */
export async function toolsForPis(options: ArchiveOptions): Promise<Tools> {
  return (await download("arm64", options, { programs: ["zstd", "perl"], nicFirmware: [] }))[0];
}
