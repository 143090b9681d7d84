import { realpath } from "node:fs/promises";
import { isAbsolute, join, sep } from "node:path";
import type { Content } from "../facts/content.js";
import { statRegularFile, unlessMissing } from "./disk-file.js";
import type { FileCache } from "./file-cache.js";

/** The public files under one folder, opened by names that come from the network. */
export class AssetFolder {
  constructor(
    readonly root: string,
    private readonly cache: FileCache,
  ) {}

  /**
   * Undefined for anything that is not a regular file inside the root, and for any name with a segment that starts with
   * a dot. Symlinks work as long as they end inside the root.
   */
  async open(path: string): Promise<Content | undefined> {
    const real = await this.locate(path);
    return real === undefined ? undefined : this.cache.open(real);
  }

  /** The same test as `open` makes, without reading the file. */
  async has(path: string): Promise<boolean> {
    const real = await this.locate(path);
    return real !== undefined && (await statRegularFile(real)) !== undefined;
  }

  private async locate(path: string): Promise<string | undefined> {
    // The rule on dots covers `..` as well as partial downloads.
    if (isAbsolute(path) || path.includes("\0") || path.split("/").some((segment) => segment.startsWith("."))) {
      return undefined;
    }
    // The root is looked up each time: it may appear later, or be a symlink that is moved to a new release.
    const [root, real] = await Promise.all([
      unlessMissing(realpath(this.root)),
      unlessMissing(realpath(join(this.root, path))),
    ]);
    return root !== undefined && real?.startsWith(join(root, sep)) ? real : undefined;
  }
}
