import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Refusal } from "../documents/problems.js";
import { sourcesFor } from "./apt-sources.js";
import { type Architecture, architectureOf, ARCHITECTURES } from "./architecture.js";
import type { Parts } from "./build.js";
import { runTool } from "./tool.js";

const KERNEL_PACKAGE = /(?<=Depends: )linux-(image|binary|modules|modules-extra)-\d\S+/g;

/** The parts can't be had from apt on this host. The message adds a remedy for `discovery build` to the `fault`. */
export class AptUnusable extends Refusal {
  constructor(readonly fault: string) {
    super("missing", `${fault}: give --kernel, --modules and --busybox`);
  }
}

export const hasApt = (): Promise<boolean> =>
  runTool("fetch a kernel", "apt-get", ["--version"]).then(
    () => true,
    () => false,
  );

const filesIn = async (folder: string): Promise<string[]> =>
  existsSync(folder) ? (await readdir(folder)).map((name) => join(folder, name)) : [];

/** Copies the host's sources into `folder`, turned to a foreign architecture. */
async function copySources(arch: Architecture, folder: string): Promise<void> {
  const query = ["shell", "LIST", "Dir::Etc::SourceList/f", "PARTS", "Dir::Etc::SourceParts/d"];
  const answer = String(await runTool("find apt's sources", "apt-config", query));
  const [list = "", parts = ""] = ["LIST", "PARTS"].map((key) => new RegExp(`^${key}='(.*)'$`, "m").exec(answer)?.[1]);
  for (const [index, file] of [list, ...(await filesIn(parts))].entries()) {
    if (!/\.(list|sources)$/.test(file)) continue;
    // Like apt, pass over a list that is missing, or that only root may read.
    const text = await readFile(file, "utf8").catch(() => "");
    await writeFile(join(folder, `${index}-${basename(file)}`), sourcesFor(arch, text));
  }
}

/** Arguments that give apt the host's sources, keys and proxy, but a state of its own in which nothing is installed. */
async function privateApt(arch: Architecture, scratch: string): Promise<string[]> {
  for (const folder of ["lists/partial", "archives/partial", "sources"])
    await mkdir(join(scratch, folder), { recursive: true });
  await writeFile(join(scratch, "status"), "");
  // The host's hooks are about the host's own state.
  const cleared = ["APT::Update", "APT::Install", "APT::Architectures", "AptCli::Hooks", "DPkg"];
  await writeFile(join(scratch, "apt.conf"), cleared.map((key) => `#clear ${key};\n`).join(""));

  const foreign = arch !== architectureOf(process.arch);
  if (foreign) await copySources(arch, join(scratch, "sources"));
  const settings = {
    "APT::Architecture": ARCHITECTURES[arch].debian,
    "APT::Architectures::": ARCHITECTURES[arch].debian,
    "APT::Install-Recommends": false,
    "Acquire::Languages": "none",
    "Acquire::Retries": 3,
    "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": false,
    "Acquire::IndexTargets::deb::CNF::DefaultEnabled": false,
    "Dir::State::Lists": join(scratch, "lists"),
    "Dir::State::status": join(scratch, "status"),
    "Dir::State::extended_states": join(scratch, "extended_states"),
    "Dir::Cache": scratch,
    "Dir::Cache::archives": join(scratch, "archives"),
    "Dir::Cache::pkgcache": join(scratch, "pkgcache.bin"),
    "Dir::Cache::srcpkgcache": "",
    ...(foreign && { "Dir::Etc::SourceList": "/dev/null", "Dir::Etc::SourceParts": join(scratch, "sources") }),
  };
  const overrides = Object.entries(settings).flatMap(([key, value]) => ["-o", `${key}=${String(value)}`]);
  return ["-qq", "-c", join(scratch, "apt.conf"), ...overrides];
}

/** The packages behind Debian's or else Ubuntu's generic kernel, without the firmware and tools that it depends on. */
async function kernelPackages(arch: Architecture, apt: string[], complaint: string): Promise<string[]> {
  const dependencies = async (name: string): Promise<string[]> => {
    const args = [...apt, "depends", "--important", name];
    const answer = await runTool("find the kernel", "apt-cache", args, { onComplaint: () => undefined });
    return String(answer).match(KERNEL_PACKAGE) ?? [];
  };
  const names = [`linux-image-${ARCHITECTURES[arch].debian}`, "linux-image-generic"];
  for (const name of names) {
    const packages = new Set(await dependencies(name));
    for (const found of packages) for (const other of await dependencies(found)) packages.add(other);
    if (packages.size > 0) return [...packages];
  }
  const unreachable = /Failed to fetch (.*)/.exec(complaint)?.[1];
  throw new AptUnusable(
    unreachable === undefined
      ? `apt's sources offer neither ${names.join(" nor ")} for ${arch}`
      : `apt can't reach its sources, so check this host's network and proxy (${unreachable})`,
  );
}

/** Downloads the distribution's kernel, busybox and zstd, and unpacks them in `scratch`. The host stays as it is. */
export async function partsFromApt(
  arch: Architecture,
  scratch: string,
  { say, warn }: Record<"say" | "warn", (text: string) => void>,
): Promise<Parts> {
  if (!(await hasApt())) throw new AptUnusable("there is no apt-get here to fetch a kernel");
  const apt = await privateApt(arch, scratch);
  say("reading apt's sources");
  let complaint = "";
  // One broken source of many need not stop the build. apt takes no package from one that it couldn't verify.
  await runTool("read its sources", "apt-get", [...apt, "update"], { onComplaint: (text) => (complaint = text) });
  if (complaint) warn(complaint);

  const packages = [...(await kernelPackages(arch, apt, complaint)), "busybox-static"];
  const archives = join(scratch, "archives");
  say(`fetching ${packages.join(", ")} and zstd`);
  await runTool("fetch zstd", "apt-get", [...apt, "install", "--download-only", "zstd"]);
  await runTool("fetch the kernel and busybox", "apt-get", [...apt, "download", ...packages], { cwd: archives });

  say("unpacking the packages");
  const root = join(scratch, "root");
  for (const file of await filesIn(archives)) {
    if (file.endsWith(".deb")) await runTool(`unpack ${basename(file)}`, "dpkg-deb", ["-x", file, root]);
  }
  const find = async (folder: string, name: RegExp): Promise<string> => {
    const files = [...(await filesIn(join(root, folder))), ...(await filesIn(join(root, "usr", folder)))];
    const file = files.find((path) => name.test(basename(path)));
    if (!file) throw new Refusal("missing", `${packages.join(", ")} hold nothing like ${name.source} in /${folder}`);
    return file;
  };
  const libraries = `lib/${ARCHITECTURES[arch].gnu}-linux-gnu`;
  return {
    kernel: await find("boot", /^vmlinuz-/),
    modules: await find("lib/modules", /^\d/),
    busybox: await find("bin", /^busybox$/),
    zstd: { program: await find("bin", /^zstd$/), libraries: [join(root, libraries), join(root, "usr", libraries)] },
  };
}
