import { createHash } from "node:crypto";
import { lstatSync, renameSync } from "node:fs";
import { lstat, mkdir, mkdtemp, readdir } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import type { ArchiveSettings, Reporter } from "../debian/archive.js";
import { runSubprocess } from "../debian/subprocess.js";
import { DISCOVERY } from "../fleet/rules/discovery.js";
import { type Architecture, ARCHITECTURE_NAMES } from "./architecture.js";
import { runTool } from "./tool.js";

const CHILD = new URL("build-child.js", import.meta.url);

export const IMAGE_FILES = ["vmlinuz", "initrd.img"];

export interface BuildTask {
  readonly arch: Architecture;
  readonly settings: ArchiveSettings;
  /** For the packages. */
  readonly scratch: string;
  /** For the image. */
  readonly draft: string;
}

/** Builds images in another process, one at a time, so that the daemon spends neither time nor memory on them. */
export class BuildProcess {
  /** In the names of temporary folders. Only one daemon has a data folder, so no other's build is taken for a leftover. */
  readonly #mark: string;

  constructor(
    private readonly assets: string,
    dataFolder: string,
    private readonly settings: ArchiveSettings,
  ) {
    this.#mark = createHash("sha256").update(`${hostname()} ${dataFolder}`).digest("hex").slice(0, 12);
  }

  folderOf(arch: Architecture): string {
    return join(this.assets, DISCOVERY, arch);
  }

  /** Replaces no file. */
  async build(arch: Architecture, signal: AbortSignal, reporter: Reporter): Promise<void> {
    const draft = this.#draftOf(arch);
    try {
      this.#refuseToReplace(arch);
      // Fail before the download, not after it.
      await mkdir(draft, { recursive: true });
      const scratch = await mkdtemp(join(tmpdir(), this.#scratchPrefix));
      const { mirrors, debian } = this.settings;
      const task: BuildTask = { arch, settings: { mirrors, debian }, scratch, draft };
      await runSubprocess(CHILD, task, { signal, ...reporter });
      this.#refuseToReplace(arch);
      for (const name of IMAGE_FILES) renameSync(join(draft, name), join(this.folderOf(arch), name));
    } finally {
      await this.clear();
    }
  }

  /** Removes this daemon's temporary folders, including those that a crash left. Never fails. */
  async clear(): Promise<void> {
    const names = await readdir(tmpdir()).catch(() => []);
    const scratches = names.filter((name) => name.startsWith(this.#scratchPrefix)).map((name) => join(tmpdir(), name));
    for (const folder of [...scratches, ...ARCHITECTURE_NAMES.map((arch) => this.#draftOf(arch))]) {
      const stats = await lstat(folder).catch(() => undefined);
      if (!stats || stats.uid !== process.getuid?.()) continue;
      // Node's own rm would put thousands of files in the thread pool's queue, ahead of the store's commits.
      await runTool("remove a temporary folder", "rm", ["-rf", "--", folder]).catch(() => undefined);
    }
  }

  get #scratchPrefix(): string {
    return `bootsmith-discovery-${this.#mark}-`;
  }

  /** On the image's own file system, under a name that isn't served. */
  #draftOf(arch: Architecture): string {
    return join(this.folderOf(arch), `.partial-${this.#mark}`);
  }

  #refuseToReplace(arch: Architecture): void {
    const folder = this.folderOf(arch);
    const existing = IMAGE_FILES.filter((name) => lstatSync(join(folder, name), { throwIfNoEntry: false }));
    if (existing.length === 0) return;
    const files = existing.join(" and ");
    throw new Error(`${folder} has ${files} but no usable image. Delete ${files} to let the daemon build`);
  }
}
