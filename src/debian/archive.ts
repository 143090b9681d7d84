import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { downloadInto } from "../assets/download.js";
import { fetchDocument, HttpError, type RequestOptions } from "../assets/request.js";
import { UnknownSigner, verifyClearsigned } from "../assets/signature.js";
import { Refusal } from "../documents/problems.js";
import type { Config, Mirrors } from "../resources/config.js";
import { compareVersions, dependenciesOf, stanzasOf } from "./control.js";
import { unpackDeb } from "./deb.js";
import { decompressBytes } from "./decompress.js";
import { DEBIAN_FINGERPRINTS, KEYRING_PACKAGE, keyringsIn } from "./keys.js";
import { indexOf, parseRelease, type IndexFile, type Release } from "./release.js";

interface Suite {
  readonly archive: string;
  readonly codename: string;
}

/** Plain HTTP lets a site's proxy cache the packages, and the signature is what protects them. */
export const ORIGIN = "http://deb.debian.org";
const STABLE: Suite = { archive: `${ORIGIN}/debian`, codename: "trixie" };
const SECURITY: Suite = { archive: `${ORIGIN}/debian-security`, codename: "trixie-security" };
const COMPONENTS = ["main", "non-free-firmware"];

const MiB = 2 ** 20;
/** These bound what is read before any key is known. */
const MAX_RELEASE_BYTES = 4 * MiB;
const MAX_INDEX_BYTES = 256 * MiB;
const MAX_KEYRING_BYTES = 16 * MiB;
const MAX_UNPACKED_BYTES = 4096 * MiB;

export type DebianArch = "amd64" | "arm64";

export type ArchiveSettings = Pick<Config, "mirrors" | "debian">;

/** Where progress and warnings go, a line at a time. */
export type Reporter = Record<"say" | "warn", (line: string) => void>;

export interface ArchiveOptions extends Reporter {
  readonly settings: ArchiveSettings;
  /** An empty folder for downloads, which the caller removes. */
  readonly scratch: string;
}

export interface Package {
  readonly name: string;
  readonly version: string;
  readonly depends: readonly string[];
  readonly isLibrary: boolean;
  readonly url: string;
  readonly sha256: string;
  readonly size: number;
}

interface Index {
  readonly suite: Suite;
  readonly text: Buffer;
}

async function about<T>(subject: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw new Refusal("invalid", `${subject}: ${(error as Error).message}`);
  }
}

/** A host that has a proxy only for https probably has no other way out. */
function mirrorsOf({ mirrors }: ArchiveSettings): Mirrors {
  const { env } = process;
  const onlyHttps = (env.https_proxy ?? env.HTTPS_PROXY) && !(env.http_proxy ?? env.HTTP_PROXY);
  return onlyHttps ? { [ORIGIN]: ORIGIN.replace("http", "https"), ...mirrors } : mirrors;
}

function newestOf(indexes: readonly Index[], name: string): Package | undefined {
  const versions = indexes.flatMap(({ suite, text }) =>
    stanzasOf(text, name).map((stanza): Package => {
      const field = (key: string): string => {
        const value = stanza.get(key.toLowerCase());
        if (!value) throw new Refusal("invalid", `the index of ${suite.codename} gives ${name} no ${key}`);
        return value;
      };
      return {
        name,
        version: field("Version"),
        depends: dependenciesOf(stanza),
        isLibrary: stanza.get("section") === "libs",
        url: `${suite.archive}/${field("Filename")}`,
        sha256: field("SHA256"),
        size: Number(field("Size")),
      };
    }),
  );
  return versions.sort((a, b) => compareVersions(b.version, a.version))[0];
}

/**
 * Debian's archive for one architecture. A pinned key signs InRelease, which has the hash of each index, which has the
 * hash of each package. This takes seconds of CPU time and some 200 MB, so the daemon uses it through `packages.ts`.
 */
export class DebianArchive {
  readonly #indexes: Index[] = [];
  /** By hash, so that the index in which the keys were looked up isn't fetched again once it is known to be signed. */
  readonly #fetched = new Map<string, Buffer>();
  readonly #keys: Uint8Array[] = [];
  readonly #request: RequestOptions;

  private constructor(
    readonly arch: DebianArch,
    private readonly options: ArchiveOptions,
  ) {
    this.#request = { mirrors: mirrorsOf(options.settings), signal: new AbortController().signal };
  }

  static async open(arch: DebianArch, options: ArchiveOptions): Promise<DebianArchive> {
    const archive = new DebianArchive(arch, options);
    const { keyring } = options.settings.debian;
    archive.#keys.push(...(keyring ? [await about("debian.keyring", () => readFile(keyring))] : await keyringsIn("/")));
    await archive.#read(STABLE);
    // Many mirrors carry no security archive. Its fixes reach the stable suite at each point release.
    await archive.#read(SECURITY).catch((error: unknown) => {
      options.warn(`going on without Debian's security updates: ${(error as Error).message}`);
    });
    return archive;
  }

  /** The newest version of a package. */
  find(name: string): Package {
    const found = newestOf(this.#indexes, name);
    if (!found) throw new Refusal("missing", `Debian's ${STABLE.codename} has no package ${name} for ${this.arch}`);
    return found;
  }

  has(name: string): boolean {
    return newestOf(this.#indexes, name) !== undefined;
  }

  /** A package's name, and those of all the libraries that it needs. */
  withLibraries(name: string): string[] {
    const names = new Set([name]);
    for (const next of names)
      for (const other of this.find(next).depends) if (newestOf(this.#indexes, other)?.isLibrary) names.add(other);
    return [...names];
  }

  /** Lays these packages' files over one another in `root`. None of their scripts is run. */
  async unpack(names: readonly string[], root: string): Promise<void> {
    for (const found of names.map((name) => this.find(name))) await this.#unpack(found, root, MAX_UNPACKED_BYTES);
  }

  async #unpack({ name, url, sha256, size }: Package, root: string, maxBytes: number): Promise<void> {
    await about(url, async () => {
      const deb = await this.#download(name, url, sha256, Math.min(size, maxBytes));
      this.options.say(`unpacking ${name}`);
      await unpackDeb(deb, root, maxBytes);
      await rm(deb);
    });
  }

  /** Resolves to the file's path. Progress is told at each tenth of a large file. */
  async #download(title: string, url: string, sha256: string, size: number): Promise<string> {
    const { scratch, say } = this.options;
    let told = "";
    const report = ({ bytes }: { bytes: number }): void => {
      const share = `: ${Math.floor((10 * bytes) / size) * 10}% of ${Math.round(size / 1e6)} MB`;
      const line = `fetching ${title}${size > 20e6 ? share : ""}`;
      if (line !== told) say((told = line));
    };
    await downloadInto(scratch, { url, path: "download", sha256, maxBytes: size }, { ...this.#request, report });
    return join(scratch, "download");
  }

  async #read(suite: Suite): Promise<void> {
    const url = `${suite.archive}/dists/${suite.codename}/InRelease`;
    this.options.say(`reading the index of Debian's ${suite.codename}`);
    const release = await about(url, async () => {
      const document = await fetchDocument(url, MAX_RELEASE_BYTES, this.#request);
      return parseRelease(await this.#verify(suite, document), suite.codename, Date.now());
    });
    const indexes = [];
    for (const component of COMPONENTS) indexes.push(...(await this.#fetchIndex(suite, release, component)));
    this.#indexes.push(...indexes);
  }

  async #verify(suite: Suite, document: Buffer): Promise<string> {
    const fingerprints = [...DEBIAN_FINGERPRINTS, ...this.options.settings.debian.fingerprints];
    const verify = (): Promise<string> => verifyClearsigned(document, { keys: this.#keys, fingerprints });
    try {
      return await verify();
    } catch (error) {
      if (!(error instanceof UnknownSigner)) throw error;
      this.#keys.push(...(await this.#fetchKeys(suite, parseRelease(String(document), suite.codename, Date.now()))));
      return verify();
    }
  }

  /**
   * This release isn't verified yet. Only keys are taken from it, and those count only if their fingerprints are
   * pinned.
   */
  async #fetchKeys(suite: Suite, unverified: Release): Promise<Buffer[]> {
    const indexes = [...this.#indexes, ...(await this.#fetchIndex(suite, unverified, "main"))];
    const keyring = newestOf(indexes, KEYRING_PACKAGE);
    const root = join(this.options.scratch, `keys-${suite.codename}`);
    if (keyring) await this.#unpack(keyring, root, MAX_KEYRING_BYTES);
    return keyringsIn(root);
  }

  /** None if the suite lacks that component. */
  async #fetchIndex(suite: Suite, release: Release, component: string): Promise<Index[]> {
    const file = indexOf(release, component, this.arch);
    if (!file) return [];
    const folder = `${suite.archive}/dists/${suite.codename}`;
    const text =
      this.#fetched.get(file.sha256) ??
      (await about(`${folder}/${file.path}`, async () => {
        const packed = await readFile(await this.#downloadIndex(folder, file, release.byHash));
        return decompressBytes(packed, MAX_INDEX_BYTES);
      }));
    this.#fetched.set(file.sha256, text);
    return [{ suite, text }];
  }

  /** A name by hash stays right while the archive is being updated, but not every mirror copies those names. */
  async #downloadIndex(folder: string, file: IndexFile, byHash: boolean): Promise<string> {
    const path = byHash ? file.path.replace(/[^/]+$/, `by-hash/SHA256/${file.sha256}`) : file.path;
    try {
      return await this.#download(file.path, `${folder}/${path}`, file.sha256, Math.min(file.size, MAX_INDEX_BYTES));
    } catch (error) {
      if (byHash && error instanceof HttpError && error.status === 404) return this.#downloadIndex(folder, file, false);
      throw error;
    }
  }
}
