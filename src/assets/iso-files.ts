import { LRUCache } from "lru-cache";
import {
  findFile,
  readDirectory,
  readFile,
  readTree,
  type Directory,
  type IsoFile,
  type Tree,
} from "../disk/iso9660.js";
import type { Content } from "./content.js";
import { openRegularFile, type DiskFile } from "./disk-file.js";
import { isSettled, versionOf, type FileCache } from "./file-cache.js";

/** The directory cache's limit, in bytes of the image. In memory they take about three times as much. */
const DIRECTORY_BYTES = 16 * 2 ** 20;

/** Opens the files inside ISO images. Their directories are kept by the image's version. */
export class IsoFiles {
  readonly #trees = new LRUCache<string, Tree>({ max: 256 });
  readonly #directories = new LRUCache<string, Directory, () => Promise<Directory>>({
    maxSize: DIRECTORY_BYTES,
    sizeCalculation: ({ bytes }) => Math.max(bytes, 1),
    // Concurrent requests share one read.
    fetchMethod: (_key, _stale, { context: read }) => read(),
    ignoreFetchAbort: true,
  });

  constructor(private readonly cache: FileCache) {}

  /** `iso` is a trusted absolute path. Undefined if it has no such file. Throws an IsoError if it can't be read. */
  async open(iso: string, path: string): Promise<Content | undefined> {
    const image = await openRegularFile(iso);
    if (!image) return undefined;
    let fromDisk: Content | undefined;
    try {
      const file = await this.#find(image, path);
      if (!file) return undefined;
      const content: Content = {
        size: file.size,
        modified: image.modified,
        read: (target, position) => readFile(image, file, target, position),
        close: () => image.close(),
      };
      const part = file.extents.map(({ start, size }) => `${start}+${size}`).join();
      return (await this.cache.openPart(iso, image.stats, part, content)) ?? (fromDisk = content);
    } finally {
      if (!fromDisk) await image.close();
    }
  }

  /** Whether `open` would find the file. It reads only directories. */
  async has(iso: string, path: string): Promise<boolean> {
    const image = await openRegularFile(iso);
    return image !== undefined && (await this.#find(image, path).finally(() => image.close())) !== undefined;
  }

  async #find(image: DiskFile, path: string): Promise<IsoFile | undefined> {
    if (!isSettled(image.stats)) return findFile(image, await readTree(image), path);
    const version = versionOf(image.stats);
    const tree = this.#trees.get(version) ?? (await readTree(image));
    this.#trees.set(version, tree);
    return findFile(image, tree, path, (start) =>
      this.#directories.forceFetch(`${version} ${start}`, { context: () => readDirectory(image, tree, start) }),
    );
  }
}
