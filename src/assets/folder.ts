import { realpath } from "node:fs/promises";
import { dirname, isAbsolute, join, sep } from "node:path";
import { LRUCache } from "lru-cache";
import { IsoError } from "../disk/iso9660.js";
import type { Content } from "./content.js";
import { isInDataFolder } from "./data-folders.js";
import { statRegularFile, unlessMissing } from "./disk-file.js";
import type { FileCache } from "./file-cache.js";
import { IsoFiles } from "./iso-files.js";
import type { Pins } from "./pins.js";

/** A dot hides a name, which covers `..` and partial downloads. But apt sends `./`, and Anaconda needs `.treeinfo`. */
const HIDDEN = /(^|\/)\.(?!\/|treeinfo$)/;

/** A requested path, resolved to a file or to an ISO that holds the file. */
interface Resolved {
  readonly path: string;
  readonly real: string;
  /** Set if the path goes through an ISO. `real` is then the ISO's own file. */
  readonly iso?: { readonly path: string; readonly inside: string };
}

/** Adds the ISO's name to any IsoError. */
const withIsoName = <R>(iso: string, reading: Promise<R>): Promise<R> =>
  reading.catch((error: unknown) => {
    throw error instanceof IsoError ? new IsoError(`can't read inside ${iso}: ${error.message}`) : error;
  });

/** The public files under one folder, opened by names that come from the network. */
export class AssetFolder {
  /**
   * Files recently found to be outside every data folder. This saves a lookup for each parent folder at every request.
   * It is keyed by file, not by folder, so that a new file is always checked.
   */
  private readonly outsideData = new LRUCache<string, true>({ max: 1024, ttl: 1000 });
  private readonly isos: IsoFiles;

  constructor(
    readonly root: string,
    private readonly cache: FileCache,
    private readonly pins?: Pins,
    /** The data folder. It may hold the root, and nothing else of it is served. */
    private readonly dataFolder?: string,
  ) {
    this.isos = new IsoFiles(cache);
  }

  /**
   * Undefined for anything that is not a regular file inside the root, and for a hidden name.
   * Symlinks work as long as they end inside the root. A pinned file is there only while its checksum is right.
   * A path may go on inside a file whose name ends in `.iso`. If that can't be read, an IsoError is thrown.
   */
  async open(path: string): Promise<Content | undefined> {
    const resolved = await this.find(path);
    if (!resolved || !(await this.allows(resolved))) return undefined;
    const { real, iso } = resolved;
    const content = await (iso ? withIsoName(iso.path, this.isos.open(real, iso.inside)) : this.cache.open(real));
    let allowed = false;
    try {
      // The file or its pin may have changed while it was being opened.
      allowed = await this.allows(resolved, content?.modified);
    } finally {
      if (!allowed) await content?.close();
    }
    return allowed ? content : undefined;
  }

  /** Whether `open` would give a file. It reads only an ISO's directories and a pinned file, and those once. */
  async has(path: string): Promise<boolean> {
    return (await this.check(path)) === true;
  }

  /** Why the ISO that a path goes through can't give its file. Undefined if the file is there, or is merely missing. */
  async faultOf(path: string): Promise<string | undefined> {
    const result = await this.check(path);
    return result instanceof IsoError ? result.message : undefined;
  }

  private async check(path: string): Promise<boolean | IsoError> {
    const resolved = await this.find(path);
    if (!resolved || !(await statRegularFile(resolved.real)) || !(await this.allows(resolved))) return false;
    try {
      const { real, iso } = resolved;
      return !iso || (await withIsoName(iso.path, this.isos.has(real, iso.inside)));
    } catch (error) {
      if (error instanceof IsoError) return error;
      throw error;
    }
  }

  /**
   * A pin on a path inside an ISO is checked against the ISO itself, and so fails. Its Asset must not pass as verified.
   */
  private async allows({ path, real, iso }: Resolved, opened?: Date): Promise<boolean> {
    for (const name of iso ? [iso.path, path] : [path])
      if ((await this.pins?.allows(name, real, opened)) === false) return false;
    return true;
  }

  private async find(path: string): Promise<Resolved | undefined> {
    // The first `.iso` that isn't a folder is the image, so a long path costs no more lookups than there are folders.
    for (const { index, 0: ending } of path.matchAll(/\.iso(?=\/)/gi)) {
      const [iso, inside] = [path.slice(0, index + ending.length), path.slice(index + ending.length + 1)];
      const real = await this.locate(iso);
      if (real === undefined) return undefined;
      if (!(await statRegularFile(real))) continue;
      // The whole ISO is public, so a dot hides nothing in it, and installers read `.disk/info` and `.discinfo`.
      return inside.split("/").includes("..") ? undefined : { path, real, iso: { path: iso, inside } };
    }
    const real = await this.locate(path);
    return real === undefined ? undefined : { path, real };
  }

  private async locate(path: string): Promise<string | undefined> {
    if (isAbsolute(path) || path.includes("\0") || HIDDEN.test(path)) return undefined;
    // The root is looked up each time: it may appear later, or be a symlink that is moved to a new release.
    const [root, real] = await Promise.all([
      unlessMissing(realpath(this.root)),
      unlessMissing(realpath(join(this.root, path))),
    ]);
    if (root === undefined || !real?.startsWith(join(root, sep))) return undefined;
    if (this.outsideData.has(real)) return real;
    if (await isInDataFolder(root, dirname(real), this.dataFolder)) return undefined;
    this.outsideData.set(real, true);
    return real;
  }
}
