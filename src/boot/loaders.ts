import { LRUCache } from "lru-cache";
import type { FileCache } from "../assets/file-cache.js";
import type { AssetFolder } from "../assets/folder.js";
import type { Content } from "../assets/content.js";
import type { DebianArch } from "../debian/archive.js";

/** The folder under the assets for the loaders that the daemon downloaded. */
export const DOWNLOADED = "loaders";

/** A file in one of Debian's packages. */
interface Packaged {
  readonly package: string;
  readonly arch: DebianArch;
  readonly path: string;
}

interface Loader {
  /** Where to download it from. On a Debian host it is installed at the same path. */
  readonly debian?: Packaged;
  /** Where else distributions put it. */
  readonly installed?: readonly string[];
  /** Its other names in the assets folder. */
  readonly aliases?: readonly string[];
}

/** One package holds iPXE for every architecture. */
const ipxe = (file: string, ...fedora: string[]): Loader => ({
  debian: { package: "ipxe", arch: "amd64", path: `usr/lib/ipxe/${file}` },
  installed: fedora.map((path) => `/usr/share/ipxe/${path}`),
});

const syslinux = (name: string, folder: string, file: string): Loader => ({
  debian: { package: name, arch: "amd64", path: `${folder}/${file}` },
  installed: [`/usr/share/syslinux/${file}`],
});

// Debian's installer has both under one folder, whether it is unpacked into the assets or installed as a package.
const installerFile = (arch: string, name: string): string => `debian-installer/${arch}/${name}`;
const installerPackage = (arch: string, name: string): string[] =>
  [13, 12].map((release) => `/usr/lib/debian-installer/images/${release}/${arch}/text/${installerFile(arch, name)}`);

const shim = (efi: string, arch: DebianArch): Loader => ({
  debian: { package: "shim-signed", arch, path: `usr/lib/shim/shim${efi}.efi.signed` },
  installed: installerPackage(arch, `bootnet${efi}.efi`),
  aliases: [`shim${efi}.efi.signed`, `bootnet${efi}.efi`, installerFile(arch, `bootnet${efi}.efi`)],
});

const grub = (efi: string, arch: DebianArch, platform: string): Loader => ({
  debian: {
    package: `grub-efi-${arch}-signed`,
    arch,
    path: `usr/lib/grub/${platform}-efi-signed/grubnet${efi}.efi.signed`,
  },
  installed: installerPackage(arch, `grub${efi}.efi`),
  aliases: [`grubnet${efi}.efi.signed`, installerFile(arch, `grub${efi}.efi`)],
});

/** Boot loaders by the names under which they are served, and looked for in the assets folder. */
const LOADERS = {
  "undionly.kpxe": ipxe("undionly.kpxe", "undionly.kpxe"),
  "snponly.efi": ipxe("snponly.efi", "ipxe-snponly-x86_64.efi"),
  "ipxe.efi": ipxe("ipxe.efi", "ipxe-x86_64.efi", "x86_64/ipxe.efi"),
  "ipxe-i386.efi": { installed: ["/usr/lib/ipxe/ipxe-i386.efi", "/usr/share/ipxe/ipxe-i386.efi"] },
  "ipxe-arm64.efi": ipxe("ipxe-arm64.efi", "arm64-efi/snponly.efi"),
  "ipxe-arm.efi": {},
  "ipxe-riscv64.efi": ipxe("ipxe-riscv64.efi"),
  "shimx64.efi": shim("x64", "amd64"),
  "grubx64.efi": grub("x64", "amd64", "x86_64"),
  "shimaa64.efi": shim("aa64", "arm64"),
  "grubaa64.efi": grub("aa64", "arm64", "arm64"),
  "pxelinux.0": syslinux("pxelinux", "usr/lib/PXELINUX", "pxelinux.0"),
  "ldlinux.c32": syslinux("syslinux-common", "usr/lib/syslinux/modules/bios", "ldlinux.c32"),
} satisfies Record<string, Loader>;

export type LoaderName = keyof typeof LOADERS;

export const isLoader = (name: string): name is LoaderName => Object.hasOwn(LOADERS, name);

export interface PackagedLoader extends Packaged {
  readonly name: LoaderName;
}

/** The loaders that can be downloaded. */
export const packagedLoaders = (): PackagedLoader[] =>
  Object.entries<Loader>(LOADERS).flatMap(([name, { debian }]) =>
    debian ? { ...debian, name: name as LoaderName } : [],
  );

export type DownloadStatus =
  | { readonly state: "Downloading"; readonly progress: string }
  | { readonly state: "Failed"; readonly cause: string; readonly retryInMs: number };

interface Downloads {
  /** If this starts a download, `status` says so at once. */
  request(name: LoaderName): void;
  status(name: LoaderName): DownloadStatus | undefined;
}

/** How far a loader is looked for. Each takes in the one before: the assets, the host, and what was downloaded. */
type Scope = "assets" | "host" | "anywhere";

/** Finds boot loaders: in the assets folder first, then where the distribution installed them, then among the downloads. */
export class Loaders {
  /** Absent unless this daemon downloads what is missing. */
  downloads?: Downloads;
  readonly #assets: AssetFolder;
  readonly #cache: FileCache;
  /** Keeps DHCP off the disk, while a loader that is installed later is still noticed. */
  readonly #known = new LRUCache<string, Promise<unknown>>({ max: 256, ttl: 1000 });

  constructor(assets: AssetFolder, cache: FileCache) {
    this.#assets = assets;
    this.#cache = cache;
  }

  get root(): string {
    return this.#assets.root;
  }

  async open(name: LoaderName, scope: Scope = "anywhere"): Promise<Content | undefined> {
    const { aliases = [], debian, installed = [] }: Loader = LOADERS[name];
    let content: Content | undefined;
    for (const path of [name, ...aliases]) content ??= await this.#assets.open(path);
    if (scope === "assets") return content;
    for (const path of debian ? [`/${debian.path}`, ...installed] : installed) content ??= await this.#cache.open(path);
    if (scope === "anywhere") content ??= await this.#assets.open(`${DOWNLOADED}/${name}`);
    return content;
  }

  /** Caches the result of `look` for a second. It may depend only on which loaders there are. */
  remembered<T>(question: string, look: () => Promise<T>): Promise<T> {
    let answer = this.#known.get(question) as Promise<T> | undefined;
    if (!answer) this.#known.set(question, (answer = look()));
    return answer;
  }

  has(name: LoaderName, scope: Scope = "anywhere"): Promise<boolean> {
    // One that can't be read is as good as missing.
    return this.remembered(`${scope} ${name}`, () =>
      this.open(name, scope).then(
        (content) => content?.close().then(() => true) ?? false,
        () => false,
      ),
    );
  }

  async lacking(names: readonly LoaderName[], scope?: Scope): Promise<LoaderName[]> {
    const there = await Promise.all(names.map((name) => this.has(name, scope)));
    return names.filter((_name, index) => !there[index]);
  }

  /** Makes `has` see at once the files that have just been written. */
  lookAgain(): void {
    this.#known.clear();
  }

  /** Says that a loader is missing, and how its download is going or how to get it by hand. */
  remedy(name: LoaderName): string {
    const status = this.downloads?.status(name);
    if (status?.state === "Downloading")
      return `the boot loader ${name} is being downloaded from Debian's archive: ${status.progress}`;
    const { debian }: Loader = LOADERS[name];
    const source = debian ? `. It is /${debian.path} in Debian's package ${debian.package} for ${debian.arch}` : "";
    const byHand = `the boot loader ${name} is missing: put it in ${this.root} under that name${source}`;
    if (!status) return byHand;
    const wait = status.retryInMs > 0 ? ` after ${Math.ceil(status.retryInMs / 1000)} s` : "";
    return `${byHand}. Its download failed, and is tried again${wait} if it is still needed: ${status.cause}`;
  }
}
