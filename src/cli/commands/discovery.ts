import { accessSync, constants, rmSync, statSync } from "node:fs";
import { mkdir, mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { type Architecture, architectureOf } from "../../discovery/architecture.js";
import type { Parts } from "../../discovery/build.js";
import { Refusal } from "../../documents/problems.js";
import { stopRequested } from "../signals.js";

interface Options extends Partial<Parts> {
  assets?: string;
  config?: string;
  arch?: Architecture[];
  include?: string[];
}

const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

function addArchitecture(text: string, earlier: Architecture[] = []): Architecture[] {
  const named = text.split(",").map((name) => architectureOf(name.trim().toLowerCase()));
  if (!named.every((arch) => arch !== undefined)) throw new InvalidArgumentError("It must be x86_64 or arm64.");
  return [...new Set([...earlier, ...named])];
}

const existing = (kind: "file" | "folder") => (path: string) => {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (kind === "file" ? stats?.isFile() : stats?.isDirectory()) return path;
  throw new InvalidArgumentError(stats ? `It is not a ${kind}.` : `There is no such ${kind}.`);
};

function givenParts({ kernel, modules, busybox, arch = [] }: Options): Parts | undefined {
  if (!kernel && !modules && !busybox) return undefined;
  if (!kernel || !modules || !busybox)
    throw new Refusal("invalid", "give all of --kernel, --modules and --busybox, or none to take them from Debian");
  if (arch.length > 1) throw new Refusal("invalid", "a --kernel is for one architecture: build each by itself");
  return { kernel, modules, busybox };
}

/** The folder is removed even after Ctrl-C, since the unpacked packages take 400 MB. */
async function inScratchFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "bootsmith-discovery-"));
  const remove = (): void => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  void stopRequested().then(() => {
    remove();
    // Later, so that each folder's turn comes first.
    setImmediate(() => process.exit(1));
  });
  return work(folder).finally(remove);
}

async function build(options: Options): Promise<void> {
  const { partsFromDebian } = await import("../../discovery/debian-parts.js");
  const { buildImage, installImage } = await import("../../discovery/build.js");
  const given = givenParts(options);
  const host = architectureOf(process.arch);
  const architectures = options.arch ?? (host && [host]);
  if (!architectures) throw new Refusal("invalid", `there is no discovery OS for ${process.arch}: give --arch`);

  const { readConfig } = await import("../serve-config.js");
  const settings = readConfig(options);
  const target = join(options.assets ?? (options.config ? settings.assets : "assets"), "discovery");
  // Fail before the download, not after it.
  await mkdir(target, { recursive: true });
  accessSync(target, constants.W_OK);

  for (const arch of architectures) {
    const includes = options.include ?? [];
    const say = (line: string): void => console.error(`${arch}: ${line}`);
    const image = await (given
      ? buildImage(arch, given, includes)
      : inScratchFolder(async (scratch) =>
          buildImage(arch, await partsFromDebian(arch, { settings, scratch, say, warn: say }), includes),
        ));
    await installImage(image, join(target, arch));
    const files = Object.entries(image.files);
    const total = files.reduce((sum, [, bytes]) => sum + bytes.length, 0);
    console.log(`${arch}: Linux ${image.version}, ${megabytes(total)}`);
    for (const [name, bytes] of files) console.log(`  ${join(target, arch, name)}  ${megabytes(bytes.length)}`);
  }
}

export const discoveryCommand = new Command("discovery").description(
  "work on the discovery OS, which inspects machines and writes their disks",
);

discoveryCommand
  .command("build")
  .description("build the discovery OS from Debian's packages, without root or a daemon")
  .option("--assets <dir>", "the daemon's assets folder (default: ./assets)")
  .option("--config <file>", "the daemon's config file, for its `mirrors`, `debian` and `assets`")
  .option(
    "--arch <arch...>",
    "x86_64, arm64 or both; only one with --kernel (default: this machine's)",
    addArchitecture,
  )
  .option("--kernel <file>", "a kernel, in place of Debian's: a bzImage or an arm64 Image", existing("file"))
  .option("--modules <dir>", "that kernel's modules, such as /lib/modules/VERSION", existing("folder"))
  .option("--busybox <file>", "a static busybox, in place of Debian's", existing("file"))
  .option("--include <dir...>", "folders to lay over the root, for firmware and tools", (path, earlier?: string[]) => [
    ...(earlier ?? []),
    existing("folder")(path),
  ])
  .action((options: Options) =>
    build(options).catch((error: unknown) => {
      // A full disk or a file that only root may read: the system's message names the path and the cause.
      throw error instanceof Error && "syscall" in error ? new Refusal("invalid", error.message) : error;
    }),
  );
