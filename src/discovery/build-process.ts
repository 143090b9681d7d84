import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { lstat, mkdir, mkdtemp, readdir } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import type { ArchiveSettings, Reporter } from "../debian/archive.js";
import { runSubprocess } from "../debian/subprocess.js";
import { DISCOVERY } from "../fleet/rules/discovery.js";
import { imageFilesOf, TARGETS, type Target } from "./architecture.js";
import { runTool } from "./tool.js";

const CHILD = new URL("build-child.js", import.meta.url);

/** Beside the files that the daemon took from an image, with that image's version in it. */
const STAMP = ".version";

/** A raw image of Raspberry Pi OS. */
export interface PiImage {
  readonly path: string;
  readonly version: string;
}

export interface BuildTask {
  readonly target: Target;
  readonly image?: string;
  readonly settings: ArchiveSettings;
  /** The folder for the unpacked packages. */
  readonly scratch: string;
  /** The folder in which the image is put together. */
  readonly draft: string;
}

/** Builds images in another process, one at a time, so that the daemon spends neither time nor memory on them. */
export class BuildProcess {
  /**
   * Part of each temporary folder's name. It is unique to the data folder, so another daemon's build is never taken for
   * a leftover.
   */
  readonly #mark: string;

  constructor(
    private readonly assets: string,
    dataFolder: string,
    private readonly settings: ArchiveSettings,
  ) {
    this.#mark = createHash("sha256").update(`${hostname()} ${dataFolder}`).digest("hex").slice(0, 12);
  }

  folderOf(target: Target): string {
    return join(this.assets, DISCOVERY, target);
  }

  /** Undefined unless the files were taken from an image by the daemon, which may then replace them. */
  versionOf(target: Target): string | undefined {
    const stamp = join(this.folderOf(target), STAMP);
    return existsSync(stamp) ? readFileSync(stamp, "utf8") : undefined;
  }

  /** Replaces no file that a person may have put there. */
  async build(target: Target, signal: AbortSignal, reporter: Reporter, source?: PiImage): Promise<void> {
    const draft = this.#draftOf(target);
    try {
      this.#refuseToReplace(target);
      // Fail before the download, not after it.
      await mkdir(draft, { recursive: true });
      const scratch = await mkdtemp(join(tmpdir(), this.#scratchPrefix));
      const { mirrors, debian } = this.settings;
      const task: BuildTask = { target, image: source?.path, settings: { mirrors, debian }, scratch, draft };
      await runSubprocess(CHILD, task, { signal, ...reporter });
      this.#refuseToReplace(target);
      if (source) writeFileSync(join(draft, STAMP), source.version);
      const last = imageFilesOf(target);
      const others = readdirSync(draft).filter((name) => !last.includes(name));
      for (const name of [...others, ...last]) {
        const place = join(this.folderOf(target), name);
        if (lstatSync(place, { throwIfNoEntry: false })?.isDirectory()) renameSync(place, join(draft, `.old-${name}`));
        renameSync(join(draft, name), place);
      }
    } finally {
      await this.clear();
    }
  }

  /** Removes this daemon's temporary folders, including those that a crash left. Never fails. */
  async clear(): Promise<void> {
    const names = await readdir(tmpdir()).catch(() => []);
    const scratches = names.filter((name) => name.startsWith(this.#scratchPrefix)).map((name) => join(tmpdir(), name));
    for (const folder of [...scratches, ...TARGETS.map((target) => this.#draftOf(target))]) {
      const stats = await lstat(folder).catch(() => undefined);
      if (!stats || stats.uid !== process.getuid?.()) continue;
      // Node's own rm would put thousands of files in the thread pool's queue, ahead of the store's commits.
      await runTool("remove a temporary folder", "rm", ["-rf", "--", folder]).catch(() => undefined);
    }
  }

  get #scratchPrefix(): string {
    return `bootsmith-discovery-${this.#mark}-`;
  }

  /** A draft is on the image's own file system, under a name that isn't served. */
  #draftOf(target: Target): string {
    return join(this.folderOf(target), `.partial-${this.#mark}`);
  }

  #refuseToReplace(target: Target): void {
    const folder = this.folderOf(target);
    const existing = imageFilesOf(target).filter((name) => lstatSync(join(folder, name), { throwIfNoEntry: false }));
    if (existing.length === 0 || this.versionOf(target) !== undefined) return;
    const files = existing.join(" and ");
    throw new Error(`${folder} has ${files} but no usable image. Delete ${files} to let the daemon build`);
  }
}
