import { realpath } from "node:fs/promises";
import { dirname, isAbsolute, join, sep } from "node:path";
import { LRUCache } from "lru-cache";
import type { Content } from "./content.js";
import { isInDataFolder } from "./data-folders.js";
import { statRegularFile, unlessMissing } from "./disk-file.js";
import type { FileCache } from "./file-cache.js";
import type { Pins } from "./pins.js";

/** A dot hides a name, which covers `..` and partial downloads. But apt sends `./`, and Anaconda needs `.treeinfo`. */
const HIDDEN = /(^|\/)\.(?!\/|treeinfo$)/;

/** The public files under one folder, opened by names that come from the network. */
export class AssetFolder {
  /**
   * Files lately found to be in no data folder, which spares a crowd a lookup for each folder above them. It goes by
   * file, not by folder, so that a file which has just arrived is always checked.
   */
  private readonly cleared = new LRUCache<string, true>({ max: 1024, ttl: 1000 });

  constructor(
    readonly root: string,
    private readonly cache: FileCache,
    private readonly pins?: Pins,
    /** The data folder. It may hold the root, and nothing else of it is served. */
    private readonly secret?: string,
  ) {}

  /**
   * Undefined for anything that is not a regular file inside the root, and for a hidden name.
   * Symlinks work as long as they end inside the root. A pinned file is there only while its checksum is right.
   */
  async open(path: string): Promise<Content | undefined> {
    const real = await this.locate(path);
    if (real === undefined || !(await this.allows(path, real))) return undefined;
    const content = await this.cache.open(real);
    let allowed = false;
    try {
      // The file or its pin may have changed while it was being opened.
      allowed = await this.allows(path, real, content?.modified);
    } finally {
      if (!allowed) await content?.close();
    }
    return allowed ? content : undefined;
  }

  /** The same test as `open` makes, which reads only a pinned file, and that once. */
  async has(path: string): Promise<boolean> {
    const real = await this.locate(path);
    return real !== undefined && (await statRegularFile(real)) !== undefined && this.allows(path, real);
  }

  private async allows(path: string, real: string, opened?: Date): Promise<boolean> {
    return this.pins?.allows(path, real, opened) ?? true;
  }

  private async locate(path: string): Promise<string | undefined> {
    if (isAbsolute(path) || path.includes("\0") || HIDDEN.test(path)) return undefined;
    // The root is looked up each time: it may appear later, or be a symlink that is moved to a new release.
    const [root, real] = await Promise.all([
      unlessMissing(realpath(this.root)),
      unlessMissing(realpath(join(this.root, path))),
    ]);
    if (root === undefined || !real?.startsWith(join(root, sep))) return undefined;
    if (this.cleared.has(real)) return real;
    if (await isInDataFolder(root, dirname(real), this.secret)) return undefined;
    this.cleared.set(real, true);
    return real;
  }
}
