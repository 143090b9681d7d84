import { readdir, readFile } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { compressionOf, decompressBytes } from "../debian/decompress.js";
import { Refusal } from "../documents/problems.js";
import type { Architecture } from "./architecture.js";
import { driverFinder } from "./driver-finder.js";
import { readElf } from "./elf.js";
import { runTool } from "./tool.js";

const READERS = 4;
const MAX_MODULE_BYTES = 2 ** 30;
/** Busybox reads xz, but not zstd, and checks only CRC32. Higher levels take thrice as long to save 4%. */
const XZ = ["-1", "--check=crc32", "--threads=1"];
/** The kernel never asks for these by name, and modprobe would read thousands of them each time that it asks. */
const DEVICE_ALIAS = /^(acpi\*?|of|pci|usb):/;

interface Source {
  file: string;
  /** Below kernel/, without the extension. */
  path: string;
}

interface Module {
  /** Below /lib/modules/VERSION. */
  path: string;
  packed: Buffer;
  aliases: string[];
  depends: string[];
  /** Below /lib/firmware. */
  firmware: string[];
  /** Soft dependencies, by name or alias. */
  before: string[];
  after: string[];
}

type IsWanted = (path: string) => boolean;

const moduleName = (text: string): string => text.replaceAll("-", "_");

async function findModules(folder: string, isWanted: IsWanted): Promise<Map<string, Source>> {
  const sources = new Map<string, Source>();
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  for (const file of entries.map(({ parentPath, name }) => join(parentPath, name)).sort()) {
    const path = /(?:^|\/)kernel\/([\w/.,+-]+)\.ko(\.gz|\.xz|\.zst)?$/.exec(relative(folder, file))?.[1];
    if (path) sources.set(moduleName(basename(path)), { file, path });
  }
  if (![...sources.values()].some(({ path }) => isWanted(path)))
    throw new Refusal("invalid", `${folder} holds no drivers: give a folder such as /lib/modules/VERSION`);
  return sources;
}

async function readModule({ file, path }: Source, arch: Architecture, version: string): Promise<Module> {
  const stored = await readFile(file);
  const bytes = await decompressBytes(stored, MAX_MODULE_BYTES).catch((error: unknown) => {
    throw new Refusal("invalid", `${file}: ${(error as Error).message}`);
  });
  const { modinfo } = readElf(file, bytes, arch);
  const values = (key: string): string[] =>
    modinfo.filter((entry) => entry.startsWith(`${key}=`)).map((entry) => entry.slice(key.length + 1));

  const builtFor = values("vermagic")[0]?.split(" ")[0] ?? "an unknown version";
  if (builtFor !== version)
    throw new Refusal("invalid", `${file} is a module of Linux ${builtFor}, but the kernel is ${version}`);

  const [before, after] = [[], values("weakdep")] as [string[], string[]];
  for (const softdep of values("softdep")) {
    let list = after;
    for (const word of softdep.split(" ").filter(Boolean)) {
      if (word.endsWith(":")) list = word === "pre:" ? before : after;
      else list.push(word);
    }
  }
  // Each module is packed alone and whole, so only those that get loaded are unpacked, and signatures stay valid.
  return {
    path: `kernel/${path}.ko.xz`,
    packed: compressionOf(stored) === "xz" ? stored : await runTool("pack modules", "xz", XZ, bytes),
    aliases: values("alias"),
    depends: values("depends").flatMap((list) => list.split(",").filter(Boolean).map(moduleName)),
    firmware: values("firmware"),
    before: before.map(moduleName),
    after: after.map(moduleName),
  };
}

/** The wanted modules and all that they need, by name. */
async function readModules(
  folder: string,
  arch: Architecture,
  version: string,
  isWanted: IsWanted,
): Promise<Map<string, Module>> {
  const sources = await findModules(folder, isWanted);
  const modules = new Map<string, Module>();
  for (let round = [...sources].filter(([, { path }]) => isWanted(path)); round.length > 0;) {
    const queue = round.values();
    const needed = new Set<string>();
    const reader = async (): Promise<void> => {
      for (const [name, source] of queue) {
        const module = await readModule(source, arch, version);
        const missing = module.depends.find((other) => !sources.has(other));
        if (missing) throw new Refusal("missing", `${source.file} needs the module ${missing}, which ${folder} lacks`);
        modules.set(name, module);
        for (const other of [...module.depends, ...module.before, ...module.after]) needed.add(other);
      }
    };
    await Promise.all(Array.from({ length: READERS }, reader));
    round = [...sources].filter(([name]) => needed.has(name) && !modules.has(name));
  }
  return new Map([...modules].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/**
 * A line of modules.dep, which modprobe loads from right to left. Busybox knows no soft dependencies, so those that
 * must come first are listed as hard ones. Code for one kind of CPU is left to its alias, as it fails to load on others.
 */
function dependencyLine(module: Module, modules: Map<string, Module>): string {
  const providers = (word: string): Module[] =>
    [...modules]
      .filter(([name, { aliases }]) => name === word || aliases.some((alias) => moduleName(alias) === word))
      .map(([, provider]) => provider)
      .filter(({ path }) => !path.startsWith("kernel/arch/"));
  const hard = ({ depends }: Module): Module[] => depends.flatMap((name) => modules.get(name) ?? []);
  const reaches = (from: Module, to: Module): boolean => {
    const found = new Set([from]);
    for (const next of found) for (const other of hard(next)) found.add(other);
    return found.has(to);
  };

  const entered = new Set<Module>();
  const finished = new Set<Module>();
  const visit = (next: Module): void => {
    if (entered.has(next)) return;
    entered.add(next);
    hard(next).forEach(visit);
    for (const soft of next.before.flatMap(providers)) {
      if (![...entered].some((waiting) => !finished.has(waiting) && reaches(soft, waiting))) visit(soft);
    }
    finished.add(next);
  };
  visit(module);
  const paths = [...finished].reverse().map(({ path }) => path);
  return [`${module.path}:`, ...paths.slice(1)].join(" ");
}

export interface Drivers {
  /** The files of /lib/modules/VERSION, with the indexes that busybox's modprobe and /init read. */
  files: Map<string, Buffer>;
  /** What the NICs' drivers may ask for, below /lib/firmware. */
  nicFirmware: string[];
}

export async function readDrivers(
  folder: string,
  arch: Architecture,
  version: string,
  isWanted: IsWanted,
): Promise<Drivers> {
  const modules = await readModules(folder, arch, version, isWanted);
  const all = [...modules.values()];
  const lines = (list: string[]): Buffer => Buffer.from(list.map((line) => `${line}\n`).join(""), "latin1");
  const aliases = [...modules].flatMap(([name, module]) => module.aliases.map((pattern) => ({ pattern, name })));
  const named = aliases.filter(({ pattern }) => !DEVICE_ALIAS.test(pattern));
  const files = new Map([
    ["modules.dep", lines(all.map((module) => dependencyLine(module, modules)))],
    ["modules.alias", lines(named.map(({ pattern, name }) => `alias ${pattern} ${name}`))],
    ["drivers.sh", lines(driverFinder(aliases))],
    ...all.map(({ path, packed }) => [path, packed] as const),
  ]);
  const nics = all.filter(({ path }) => path.startsWith("kernel/drivers/net/"));
  return { files, nicFirmware: nics.flatMap(({ firmware }) => firmware) };
}
