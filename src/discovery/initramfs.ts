import { constants } from "node:fs";
import { lstat, readdir, readFile, readlink } from "node:fs/promises";
import { join, posix } from "node:path";
import { cpioHeader } from "../disk/cpio.js";
import { Refusal } from "../documents/problems.js";

const { S_IFCHR, S_IFDIR, S_IFLNK, S_IFREG } = constants;
const FOLDER = S_IFDIR | 0o755;

/** Links into /usr, as on today's distributions, so that files taken from either kind end up together. */
const MERGED = new Map([
  ["bin", "usr/bin"],
  ["sbin", "usr/bin"],
  ["usr/sbin", "usr/bin"],
  ["lib", "usr/lib"],
  ["lib64", "usr/lib64"],
]);

interface Entry {
  mode: number;
  data?: Buffer;
  device?: [major: number, minor: number];
}

function member(path: string, { data = Buffer.alloc(0), ...entry }: Entry, inode: number): Buffer[] {
  return [cpioHeader(path, { ...entry, inode, size: data.length }), data, Buffer.alloc(-data.length & 3)];
}

/** A root filesystem in memory, where owners and device nodes need no privilege. A later file replaces an earlier one. */
export class Initramfs {
  readonly #entries = new Map<string, Entry>();

  constructor() {
    for (const [link, target] of MERGED) {
      this.folder(target);
      this.#entries.set(link, {
        mode: S_IFLNK | 0o777,
        data: Buffer.from(posix.relative(posix.dirname(link), target)),
      });
    }
    this.#add("dev/console", { mode: S_IFCHR | 0o600, device: [5, 1] });
  }

  folder(path: string): void {
    this.#add(path, { mode: FOLDER });
  }

  file(path: string, data: Buffer | string, permissions = 0o644): void {
    this.#add(path, { mode: S_IFREG | permissions, data: typeof data === "string" ? Buffer.from(data) : data });
  }

  link(path: string, target: string): void {
    if (!MERGED.has(path)) this.#add(path, { mode: S_IFLNK | 0o777, data: Buffer.from(target) });
  }

  /** Lays a folder of the host over the root. */
  async include(folder: string, below = ""): Promise<void> {
    for (const name of (await readdir(folder)).sort()) {
      const [file, path] = [join(folder, name), posix.join(below, name)];
      const stats = await lstat(file);
      if (stats.isFile()) this.file(path, await readFile(file), stats.mode & 0o777);
      else if (stats.isSymbolicLink()) this.link(path, await readlink(file));
      else if (stats.isDirectory()) {
        this.folder(path);
        await this.include(file, path);
      } else throw new Refusal("invalid", `${file} is not a file, folder or link, so it can't be included`);
    }
  }

  toCpio(): Buffer {
    const members = [...this.#entries, ["TRAILER!!!", { mode: 0 }] as const];
    return Buffer.concat(members.flatMap(([path, entry], index) => member(path, entry, index + 1)));
  }

  #add(given: string, entry: Entry): void {
    const path = given.replace(/^(usr\/)?[^/]+/, (start) => MERGED.get(start) ?? start);
    const earlier = this.#entries.get(path);
    if (earlier && (earlier.mode === FOLDER) !== (entry.mode === FOLDER))
      throw new Refusal("conflict", `/${given} would be both a folder and a file in the discovery OS`);
    // The kernel makes no missing folders, so each must come before what it holds.
    if (path.includes("/")) this.folder(posix.dirname(path));
    this.#entries.set(path, entry);
  }
}
