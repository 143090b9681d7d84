import { join } from "node:path";
import { fetchPackageFiles, type PackageFiles, type Wanted } from "../debian/packages.js";
import type { Sources } from "./sources.js";

const DEBIAN_NAMES = { x86_64: "amd64", arm64: "arm64" } as const;

/** The files that an entry takes from Debian's packages. Each lookup downloads the archive's whole index. */
export class PackagedFiles {
  #versions?: Promise<Record<string, PackageFiles>>;
  #contents?: Promise<Record<string, PackageFiles>>;

  /**
   * With `versionsFirst`, the packages are downloaded only if a file is read. Without it, they come with their
   * versions.
   */
  constructor(
    private readonly sources: Sources,
    private readonly versionsFirst: boolean,
  ) {}

  async versionOf(name: string): Promise<string> {
    const packages = this.versionsFirst
      ? (this.#versions ??= this.#fetch(false))
      : (this.#contents ??= this.#fetch(true));
    return (await packages)[name]?.version ?? "";
  }

  async read(name: string, version: string, path: string): Promise<Uint8Array> {
    const found = (await (this.#contents ??= this.#fetch(true)))[name];
    const bytes = found?.version === version && found.files[path];
    if (!bytes) throw new Error(`Debian's ${name} ${version} was replaced while it was downloaded`);
    return bytes;
  }

  async #fetch(withFiles: boolean): Promise<Record<string, PackageFiles>> {
    const { recipe, assets, settings, options } = this.sources;
    const { arch } = recipe;
    if (arch !== "x86_64" && arch !== "arm64")
      throw new Error(`Debian's packages can be had only for x86_64 and arm64`);
    const files = recipe.downloads.flatMap(([, { package: name, path }]) => (name && path ? { name, path } : []));
    const pathsOf = (wanted: string): string[] => files.flatMap(({ name, path }) => (name === wanted ? path : []));
    const wanted: Wanted = Object.fromEntries(files.map(({ name }) => [name, withFiles ? pathsOf(name) : []]));
    try {
      return await fetchPackageFiles(DEBIAN_NAMES[arch], wanted, { settings, signal: options.signal });
    } catch (error) {
      const list = new Intl.ListFormat("en-GB").format(files.map(({ name, path }) => `${path} of Debian's ${name}`));
      const remedy = `With no internet, put ${list} in ${join(assets.root, this.sources.folderOf())}`;
      throw new Error(`${(error as Error).message}. ${remedy}`, { cause: error });
    }
  }
}
