import { readdir, readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { statRegularFile, unlessMissing } from "../assets/disk-file.js";
import type { AssetFolder } from "../assets/folder.js";
import { fetchDocument, HttpError, type RequestOptions } from "../assets/request.js";
import type { ArchiveSettings } from "../debian/archive.js";
import { assetPath, isUrl } from "../resources/fields.js";
import { Version } from "../resources/operating-system.js";
import { formatMemory } from "../text/size.js";
import { idOf, type Known, type Recipe } from "./recipe.js";
import { stampOf } from "./stamps.js";

const MAX_DOCUMENT_BYTES = 8 * 2 ** 20;
/** This is short because machines wait for the lookup, even where a firewall drops it. */
const DOCUMENT_STALL_MS = 15_000;
const KEY_FILE = "signing-key";

export type Assets = Pick<AssetFolder, "root" | "has">;

/** The path of a URL or an asset, decoded. */
export function pathOf(location: string): string {
  if (!isUrl(location)) return `/${location}`;
  const { pathname } = new URL(location);
  return pathname.replace(/(%[0-7][0-9a-f])/gi, (escape) => decodeURIComponent(escape));
}

/** What a download is called in the assets folder: upstream's own name, if a file can have it. */
export function fileNameOf(location: string): string {
  const name = posix.basename(pathOf(location));
  return name.length <= 200 && assetPath.safeParse(name.replace(/^\./, "")).success
    ? name
    : idOf(location).slice(0, 12);
}

/** Orders versions as people do: 10.10 comes after 10.9. */
export const compareVersions = (a: string, b: string): number => a.localeCompare(b, "en", { numeric: true });

/** Where one attempt at an entry gets things from: the assets folder, files that were put there by hand, or upstream. */
export class Sources {
  /** Each path under the assets folder that was looked at, as it was then. */
  readonly consulted: Record<string, string> = {};

  readonly options: RequestOptions;

  constructor(
    readonly recipe: Recipe,
    readonly assets: Assets,
    readonly settings: ArchiveSettings,
    signal: AbortSignal,
  ) {
    this.options = { mirrors: settings.mirrors, signal };
  }

  /** The entry's folder under the assets folder, or that of one of its versions. */
  folderOf(version?: string): string {
    const { system, arch } = this.recipe;
    return posix.join("systems", system.name, arch, version ?? "");
  }

  /** Where somebody may put what is at this URL. */
  placeOf(field: string, url: string, { version }: Known): string {
    return posix.join(this.folderOf(version), field === "key.url" ? KEY_FILE : fileNameOf(url));
  }

  /** Whether there is a file at this path under the assets folder. */
  async has(path: string): Promise<boolean> {
    this.consulted[path] = stampOf(this.assets.root, path);
    return (await statRegularFile(join(this.assets.root, path))) !== undefined;
  }

  /** Throws unless an entry may use the file at this path, as it may any that would be served. */
  async require(path: string): Promise<void> {
    if (!(await this.has(path)) || !(await this.assets.has(path)))
      throw new Error(`${path} isn't in the assets folder, ${this.assets.root}`);
  }

  /** The versions that have a folder, the highest first. */
  async versionsByHand(): Promise<string[]> {
    const folder = this.folderOf();
    await this.has(folder);
    const entries = (await unlessMissing(readdir(join(this.assets.root, folder), { withFileTypes: true }))) ?? [];
    const names = entries.filter((entry) => !entry.isFile()).map(({ name }) => name);
    return names.filter((name) => Version.safeParse(name).success).sort((a, b) => compareVersions(b, a));
  }

  /** A small file that one of the entry's fields names. */
  async document(field: string, location: string, known: Known): Promise<Buffer> {
    if (!isUrl(location)) return this.require(location).then(() => this.#read(location));
    const place = this.placeOf(field, location, known);
    if (await this.has(place)) return this.#read(place);
    try {
      return await fetchDocument(location, MAX_DOCUMENT_BYTES, { stallMs: DOCUMENT_STALL_MS, ...this.options });
    } catch (error) {
      throw await this.failure(location, known, error as Error);
    }
  }

  async #read(path: string): Promise<Buffer> {
    const file = join(this.assets.root, path);
    if (((await statRegularFile(file))?.size ?? 0) > MAX_DOCUMENT_BYTES)
      throw new Error(`${file} is over the limit of ${formatMemory(MAX_DOCUMENT_BYTES)} for metadata`);
    return readFile(file);
  }

  /** How a message names a location. */
  title(location: string): string {
    if (!isUrl(location) || this.recipe.isPublic) return location;
    return `${fileNameOf(location)} from ${new URL(location).host}`;
  }

  /** The error for a URL that couldn't be had. Unless upstream said that it is gone, it says what to put where. */
  async failure(url: string, known: Known, cause: Error): Promise<Error> {
    const gone = cause instanceof HttpError && [404, 410].includes(cause.status);
    const remedy = gone ? "" : await this.#remedy(known);
    return new Error(`can't get ${this.title(url)}: ${cause.message}${remedy}`, { cause });
  }

  async #remedy(found: Known): Promise<string> {
    const { recipe } = this;
    const anyVersion = found.version === undefined && recipe.followsVersion;
    const known = anyVersion ? { version: "VERSION" } : found;
    const lacking = new Set<string>();
    for (const [field, url] of this.#urlsOf(known)) {
      const place = this.placeOf(field, url, known);
      if (!(await this.has(place)))
        lacking.add(field === "key.url" ? `${this.title(url)} as ${KEY_FILE}` : this.title(url));
    }
    if (lacking.size === 0) return "";
    const files = new Intl.ListFormat("en-GB").format(lacking);
    const folder = join(this.assets.root, this.folderOf(known.version));
    return `. With no internet, put ${files} in ${folder}${anyVersion ? ", for a VERSION of your choice" : ""}`;
  }

  /** Those of the entry's URLs that can be told from what is known so far. */
  #urlsOf(given: Known): [field: string, url: string][] {
    const { recipe } = this;
    const { index, version, metadata, repository, key } = recipe.system;
    const locate = (field: string, source: string | undefined, known: Known): [string, string][] => {
      try {
        return source === undefined ? [] : [[field, recipe.location(field, source, known)]];
      } catch {
        // It needs metadata that isn't here yet, and the next failure will name it.
        return [];
      }
    };
    const needsIndex = given.index === undefined && (recipe.readsIndex || (version !== undefined && !given.version));
    if (needsIndex) return locate("index", index, {});
    const known = { ...given, repository: locate("repository", repository, given)[0]?.[1] };
    return [
      ...locate("metadata", metadata, known),
      ...recipe.downloads.flatMap(([field, { url, checksums, signature }]) =>
        [url, checksums, signature].flatMap((source) => locate(field, source, known)),
      ),
      ...locate("key.url", key?.url, known),
    ].filter(([, location]) => isUrl(location));
  }
}
