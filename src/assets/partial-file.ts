import { createHash } from "node:crypto";
import { lstat, mkdir, readFile, realpath, rename, rm, stat, statfs, writeFile } from "node:fs/promises";
import { basename, dirname, join, sep } from "node:path";
import { isInDataFolder } from "./data-folders.js";
import { unlessMissing } from "./disk-file.js";
import { fsync } from "./durable.js";

/** The store may be on the same disk, and a download must not take its last bytes. */
const RESERVE_BYTES = 64 * 2 ** 20;

const fingerprint = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

/** A file to download. It must pass each of the checks that it has. */
export interface RemoteFile {
  readonly url: string;
  /** Where it goes, below a folder. */
  readonly path: string;
  /** In lower-case hex. */
  readonly sha256?: string;
  readonly sha512?: string;
  /** The download ends as soon as it has more bytes than this. */
  readonly maxBytes?: number;
  /** Throws if the bytes that came, which are in `file`, aren't the right ones. */
  readonly verify?: (file: string) => Promise<unknown>;
}

/** What has arrived of a download: a dotfile beside its place, and a note of where those bytes came from. */
export class PartialFile {
  readonly path: string;
  readonly #root: string;
  readonly #target: string;
  readonly #note: string;
  /** A hash of the URL and checksum. The URL itself may hold a password. */
  readonly #source: string;

  constructor(root: string, { path, url, sha256, sha512 }: RemoteFile) {
    this.#root = root;
    this.#target = join(root, path);
    // The file's own name may already be as long as a name can be.
    const stem = join(dirname(this.#target), `.${fingerprint(basename(path))}`);
    this.path = `${stem}.partial`;
    this.#note = `${stem}.source`;
    this.#source = fingerprint(`${url} ${sha256 ?? sha512 ?? ""}`);
  }

  /** Makes the file's folder, and throws if a file there couldn't be served. */
  async prepare(): Promise<void> {
    await mkdir(this.#root, { recursive: true });
    const root = await realpath(this.#root);
    const folder = dirname(this.#target);
    let nearest = folder;
    while (!(await unlessMissing(stat(nearest)))) nearest = dirname(nearest);
    const real = await realpath(nearest);
    if (!join(real, sep).startsWith(join(root, sep)))
      throw new Error(`${nearest} is a link that leaves the assets folder`);
    if (await isInDataFolder(root, real)) throw new Error(`${this.#target} is in a data folder`);
    if ((await unlessMissing(stat(this.#target)))?.isDirectory()) throw new Error(`${this.#target} is a folder`);
    await mkdir(folder, { recursive: true });
  }

  /** Where to resume. Undefined unless the bytes here came from the same source, with an ETag or a date. */
  async resumable(): Promise<{ offset: number; validator: string } | undefined> {
    const note = await unlessMissing(readFile(this.#note, "utf8"));
    const [, source, validator] = /^(\w+)\n([ -~]+)\n$/.exec(note ?? "") ?? [];
    // Appending through a symlink would write to its target.
    const stats = await unlessMissing(lstat(this.path));
    const offset = stats?.isFile() ? stats.size : 0;
    return source === this.#source && validator && offset > 0 ? { offset, validator } : undefined;
  }

  /** Starts again from nothing. */
  async begin(validator = ""): Promise<void> {
    await this.discard();
    await writeFile(this.path, "");
    await writeFile(this.#note, `${this.#source}\n${validator}\n`);
  }

  async requireRoom(bytes: number): Promise<void> {
    const { bavail, blocks, bsize } = await statfs(dirname(this.path));
    const lacking = bytes + RESERVE_BYTES - bavail * bsize;
    // Some network filesystems report no size at all.
    if (blocks > 0 && lacking > 0)
      throw new Error(`the disk lacks ${Math.ceil(lacking / 2 ** 20)} MiB for ${this.#target}`);
  }

  /** Renames the finished download over its target, in one step that survives a power cut. */
  async install(signal: AbortSignal): Promise<void> {
    await fsync(this.path);
    signal.throwIfAborted();
    await rename(this.path, this.#target);
    await fsync(dirname(this.#target));
    await this.discard();
  }

  async discard(): Promise<void> {
    for (const file of [this.#note, this.path]) await unlessMissing(rm(file));
  }
}
