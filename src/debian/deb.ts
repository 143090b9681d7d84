import { constants, createReadStream, createWriteStream } from "node:fs";
import { copyFile, lstat, mkdir, open, rm, symlink } from "node:fs/promises";
import { join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { extract, type Header } from "tar-stream";
import { compressionOf, decompress, type Compression } from "./decompress.js";

const AR_MAGIC = "!<arch>\n";
const AR_HEADER_BYTES = 60;

/** Where the files' tar archive lies among the members of the ar archive that a package is: see deb(5). */
async function findData(deb: string): Promise<{ start: number; end: number; compression?: Compression }> {
  const file = await open(deb);
  try {
    const read = async (position: number, length: number): Promise<Buffer> => {
      const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
      return buffer.subarray(0, bytesRead);
    };
    if (String(await read(0, AR_MAGIC.length)) !== AR_MAGIC) throw new Error("it isn't a Debian package");
    const { size: fileSize } = await file.stat();
    for (let at = AR_MAGIC.length; at < fileSize;) {
      const header = (await read(at, AR_HEADER_BYTES)).toString("latin1");
      const [start, size] = [at + AR_HEADER_BYTES, Number(/^(\d+) *`\n$/.exec(header.slice(48))?.[1])];
      if (!(start + size <= fileSize)) throw new Error("it is damaged or cut short");
      const name = header.slice(0, 16).replace(/\/? *$/, "");
      if (name.startsWith("data.tar") && size > 0) {
        const compression = compressionOf(await read(start, 6));
        if (!compression && name !== "data.tar") throw new Error(`its ${name} isn't gzip, xz or zstd data`);
        return { start, end: start + size - 1, compression };
      }
      at = start + size + (size % 2);
    }
    throw new Error("it holds no data.tar");
  } finally {
    await file.close();
  }
}

/** Writes a package's files below a root, and nowhere else, whatever their names and links. */
class Tree {
  /** Paths that are known to be real folders, and not symlinks. */
  readonly #folders = new Set(["."]);

  constructor(private readonly root: string) {}

  async add({ name, type, linkname, mode }: Header, content: AsyncIterable<unknown>): Promise<void> {
    const path = Tree.#pathOf(name);
    if (type === "directory") return this.#makeFolder(path);
    await this.#makeFolder(posix.dirname(path));
    const place = join(this.root, path);
    await rm(place, { force: true });
    if (type === "file") await pipeline(content, createWriteStream(place, { flags: "wx", mode: mode & 0o755 }));
    else if (type === "link") await copyFile(join(this.root, Tree.#pathOf(linkname)), place, constants.COPYFILE_EXCL);
    else if (type === "symlink") {
      // The symlink is made relative, so that it leads where it would if the root were /.
      const folder = posix.resolve("/", posix.dirname(path));
      await symlink(posix.relative(folder, posix.resolve(folder, linkname)) || ".", place);
    } else throw new Error(`${name} is not a file, folder or link`);
  }

  static #pathOf(name: string): string {
    if (name.startsWith("/") || name.split("/").includes("..")) throw new Error(`${name} leads out of the package`);
    return posix.normalize(name).replace(/\/$/, "");
  }

  async #makeFolder(path: string): Promise<void> {
    if (this.#folders.has(path)) return;
    await this.#makeFolder(posix.dirname(path));
    const place = join(this.root, path);
    const stats = await lstat(place).catch(() => undefined);
    if (!stats) await mkdir(place);
    else if (!stats.isDirectory()) throw new Error(`${path} is a link or a file, and the package has it as a folder`);
    this.#folders.add(path);
  }
}

/** Like `dpkg-deb --extract`, except that every link stays inside `root`, and no file is setuid or writable by others. */
export async function unpackDeb(deb: string, root: string, maxBytes: number): Promise<void> {
  const { compression, ...range } = await findData(deb);
  await mkdir(root, { recursive: true });
  const tree = new Tree(root);
  const entries = extract();
  const data = decompress(createReadStream(deb, { ...range, highWaterMark: 2 ** 18 }), compression, maxBytes);
  const writing = async (): Promise<void> => {
    for await (const entry of entries) {
      await tree.add(entry.header, entry);
      entry.resume();
    }
  };
  // A failure of either stream ends the other with a vaguer error, so the more specific one is thrown.
  const [written, read] = await Promise.allSettled([writing(), pipeline(data, entries)]);
  const faults = [written, read].flatMap((result) => (result.status === "rejected" ? [result.reason as Error] : []));
  if (faults[0]) throw faults.find(({ message }) => !/premature close|was destroyed/i.test(message)) ?? faults[0];
}
