import { isUtf8 } from "node:buffer";
import { lstatSync, readdirSync, readFileSync, readlinkSync, realpathSync, statSync, type Stats } from "node:fs";
import { join, posix } from "node:path";
import { LocalFault, resolveLocal, type LocalFile } from "../../ignition/index.js";
import { parseKind } from "../../resources/kinds.js";
import { FILES_LIMIT, MAX_FILES, MAX_FILES_BYTES } from "../../resources/template.js";
import { unixText } from "../../text/line-ends.js";
import { ACTION, includedBy, localPathsIn, type LocalPath } from "./local-paths.js";

const MAX_SEARCHED = 20 * MAX_FILES;

/** Text stays readable in `get`. Anything that YAML or an editor might alter goes as base64. */
function contentFields(content: Buffer): { text: string } | { base64: string } {
  const text = content.toString();
  // Linux can't start a script whose #! line has a BOM or a CR, so no one wants those kept.
  if (isUtf8(content) && /^(\ufeff#!|#!.*\r\n)/.test(text)) return contentFields(Buffer.from(unixText(text)));
  const plain =
    isUtf8(content) && !/^\s|[^\P{Cc}\n\t]|[\u2028\u2029\ufeff]|[ \t]$/u.test(text) && !/[ \t]\n/.test(text);
  return plain ? { text } : { base64: content.toString("base64") };
}

/** For a `filesDir` that also holds resources. It goes by the text, so that one with a syntax error is still reported. */
export function declaresResource({ text, base64 = "" }: LocalFile): boolean {
  const kinds = (text ?? Buffer.from(base64, "base64").toString()).matchAll(/\bkind["']?: *["']?(\w+)/g);
  return [...kinds].some(([, kind = ""]) => parseKind(kind));
}

type Fields = Record<string, unknown>;

/** The entries of `root` that a Template, or one of the `others` that it includes, can reach. */
export function readFilesDir(
  root: string,
  template: Fields,
  others: readonly Fields[],
): { files: LocalFile[]; faults: string[] } {
  if (!statSync(root).isDirectory()) throw new Error("it is not a folder");
  const files = new LocalFiles(realpathSync(root));
  const faults = new Set<string>();
  const reached = new Set([template]);
  for (const each of reached) {
    const body = typeof each.body === "string" ? each.body : "";
    for (const local of localPathsIn(body)) {
      const fault = files.add(local);
      // An included Template may be a file's contents, where `local:` means something else.
      if (fault && each === template)
        faults.add(`${JSON.stringify(local.path.replaceAll(ACTION, "{{...}}"))} ${fault}`);
    }
    for (const name of includedBy(body)) {
      const included = others.find((other) => String(other.name) === name);
      if (included) reached.add(included);
      else faults.add(`Template "${name}" is included and may name local files: give it in the same command`);
    }
  }
  return { files: files.entries, faults: [...faults] };
}

class LocalFiles {
  readonly #root: string;
  readonly #entries = new Map<string, LocalFile>();
  #bytes = 0;
  #searched = 0;

  constructor(root: string) {
    this.#root = root;
  }

  get entries(): LocalFile[] {
    return [...this.#entries.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  /** Returns why the path is of no use, if that can be told before it is rendered. */
  add({ path, mayBeTree }: LocalPath): string | undefined {
    const [start = "", ...rest] = path.split(ACTION);
    try {
      if (rest.length === 0) return this.#addNamed(path, mayBeTree) ? undefined : "doesn't exist";
      const folder = start.slice(0, start.lastIndexOf("/") + 1);
      const end = (rest.at(-1) ?? "").replace(/\/+$/, "");
      this.#addMatches(this.#resolve(folder), start.slice(folder.length), end, mayBeTree);
      return undefined;
    } catch (error) {
      if (error instanceof LocalFault) return error.message;
      throw error;
    }
  }

  #stat(path: string): Stats | undefined {
    // A path through a file is ENOTDIR, and not ENOENT.
    if (path.includes("/") && !this.#stat(posix.dirname(path))?.isDirectory()) return undefined;
    return lstatSync(join(this.#root, path), { throwIfNoEntry: false });
  }

  /** The links on the way are kept, so that the daemon can follow them too. */
  #resolve(local: string): string {
    return resolveLocal(local, (path) => (this.#stat(path)?.isSymbolicLink() ? this.#keep(path)?.link : undefined));
  }

  #addNamed(local: string, mayBeTree: boolean): boolean {
    const path = this.#resolve(local);
    const stats = this.#stat(path);
    if (stats?.isDirectory() && !mayBeTree) throw new LocalFault("is a folder: name a file, or use storage.trees");
    if (stats) this.#addTree(path);
    return stats !== undefined;
  }

  #addTree(path: string): void {
    const names = this.#namesIn(path);
    for (const name of names) this.#addTree(posix.join(path, name));
    if (names.length === 0 && path !== "") this.#keep(path);
  }

  /** An action stands for any text, slashes included, that leads to no hidden file or folder. */
  #addMatches(folder: string, start: string, end: string, mayBeTree: boolean): void {
    for (const name of this.#namesIn(folder)) {
      const hidden = name.startsWith(".") && !start.startsWith(".") && !`${end}/`.includes(`/${name}/`);
      if (hidden || !name.startsWith(start)) continue;
      const path = posix.join(folder, name);
      const stats = this.#stat(path);
      const isFolder = stats?.isDirectory();
      // A link that leads nowhere is kept as it is, and is an error only for a machine whose path names it.
      if (`/${path}`.endsWith(end) && (mayBeTree || !isFolder)) this.add({ path, mayBeTree });
      else if (isFolder) this.#addMatches(path, "", end, mayBeTree);
      else if (stats?.isSymbolicLink() && end.startsWith("/")) this.add({ path: path + end, mayBeTree });
    }
  }

  #namesIn(path: string): string[] {
    const names = this.#stat(path)?.isDirectory() ? readdirSync(join(this.#root, path)) : [];
    this.#searched += names.length;
    if (this.#searched > MAX_SEARCHED) throw new Error(`it has over ${MAX_SEARCHED} entries to search`);
    return names.filter((name) => name !== ".git");
  }

  #keep(path: string): LocalFile | undefined {
    const file = join(this.#root, path);
    if (this.#entries.has(path)) return this.#entries.get(path);
    const stats = lstatSync(file);
    if (stats.isFile()) this.#bytes += stats.size;
    if (this.#entries.size >= MAX_FILES || this.#bytes > MAX_FILES_BYTES) {
      throw new Error(`${path} takes it over ${FILES_LIMIT}; serve large files as assets`);
    }

    let entry: LocalFile;
    if (stats.isSymbolicLink()) entry = { path, link: readlinkSync(file) };
    else if (stats.isDirectory()) entry = { path, directory: true };
    else if (!stats.isFile()) throw new Error(`${path} is not a file, a folder or a symbolic link`);
    else entry = { path, ...contentFields(readFileSync(file)), ...(stats.mode & 0o111 ? { executable: true } : {}) };
    this.#entries.set(path, entry);
    return entry;
  }
}
