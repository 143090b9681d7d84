import { LRUCache } from "lru-cache";
import type { FileCache } from "../assets/file-cache.js";
import type { AssetFolder } from "../assets/folder.js";
import type { Content } from "../assets/content.js";

interface Loader {
  /** Where distributions put it. */
  readonly installed: readonly string[];
  /** Its other names in the assets folder. */
  readonly aliases?: readonly string[];
  readonly install?: string;
}

const IPXE_PACKAGES = "`apt install ipxe` or `dnf install ipxe-bootimgs`";
const SYSLINUX_PACKAGES = "`apt install pxelinux syslinux-common` or `dnf install syslinux`";

// Debian's installer has both under one folder, whether it is unpacked into the assets or installed as a package.
const installerFile = (arch: string, name: string): string => `debian-installer/${arch}/${name}`;
const installerPackage = (arch: string, name: string): string[] =>
  [13, 12].map((release) => `/usr/lib/debian-installer/images/${release}/${arch}/text/${installerFile(arch, name)}`);

const shim = (efi: string, arch: string): Loader => ({
  aliases: [`shim${efi}.efi.signed`, `bootnet${efi}.efi`, installerFile(arch, `bootnet${efi}.efi`)],
  installed: [`/usr/lib/shim/shim${efi}.efi.signed`, ...installerPackage(arch, `bootnet${efi}.efi`)],
  install: `\`apt install ${arch === "amd64" ? "shim-signed" : `debian-installer-12-netboot-${arch}`}\``,
});

const grub = (efi: string, arch: string, platform: string): Loader => ({
  aliases: [`grubnet${efi}.efi.signed`, installerFile(arch, `grub${efi}.efi`)],
  installed: [
    `/usr/lib/grub/${platform}-efi-signed/grubnet${efi}.efi.signed`,
    ...installerPackage(arch, `grub${efi}.efi`),
  ],
  install: `\`apt install ${arch === "amd64" ? "grub-efi-amd64-signed" : `debian-installer-12-netboot-${arch}`}\``,
});

/** Boot loaders by the names under which they are served, and looked for in the assets folder. */
const LOADERS = {
  "undionly.kpxe": {
    installed: ["/usr/lib/ipxe/undionly.kpxe", "/usr/share/ipxe/undionly.kpxe"],
    install: IPXE_PACKAGES,
  },
  "snponly.efi": {
    installed: ["/usr/lib/ipxe/snponly.efi", "/usr/share/ipxe/ipxe-snponly-x86_64.efi"],
    install: IPXE_PACKAGES,
  },
  "ipxe.efi": {
    installed: ["/usr/lib/ipxe/ipxe.efi", "/usr/share/ipxe/ipxe-x86_64.efi", "/usr/share/ipxe/x86_64/ipxe.efi"],
    install: IPXE_PACKAGES,
  },
  "ipxe-i386.efi": { installed: ["/usr/lib/ipxe/ipxe-i386.efi", "/usr/share/ipxe/ipxe-i386.efi"] },
  "ipxe-arm64.efi": { installed: ["/usr/lib/ipxe/ipxe-arm64.efi", "/usr/share/ipxe/arm64-efi/snponly.efi"] },
  "ipxe-arm.efi": { installed: [] },
  "ipxe-riscv64.efi": { installed: ["/usr/lib/ipxe/ipxe-riscv64.efi"] },
  "shimx64.efi": shim("x64", "amd64"),
  "grubx64.efi": grub("x64", "amd64", "x86_64"),
  "shimaa64.efi": shim("aa64", "arm64"),
  "grubaa64.efi": grub("aa64", "arm64", "arm64"),
  "pxelinux.0": {
    installed: ["/usr/lib/PXELINUX/pxelinux.0", "/usr/share/syslinux/pxelinux.0"],
    install: SYSLINUX_PACKAGES,
  },
  "ldlinux.c32": {
    installed: ["/usr/lib/syslinux/modules/bios/ldlinux.c32", "/usr/share/syslinux/ldlinux.c32"],
    install: SYSLINUX_PACKAGES,
  },
} satisfies Record<string, Loader>;

export type LoaderName = keyof typeof LOADERS;

export const isLoader = (name: string): name is LoaderName => Object.hasOwn(LOADERS, name);

/** Where a loader is looked for: only in the assets folder, or on the host too. */
type Scope = "assets" | "anywhere";

/** Finds boot loaders: in the assets folder first, then where the distribution installed them. */
export class Loaders {
  readonly #assets: AssetFolder;
  readonly #cache: FileCache;
  /** Keeps DHCP off the disk, while a loader that is installed later is still noticed. */
  readonly #known = new LRUCache<`${Scope} ${LoaderName}`, Promise<boolean>>({ max: 64, ttl: 2000 });

  constructor(assets: AssetFolder, cache: FileCache) {
    this.#assets = assets;
    this.#cache = cache;
  }

  async open(name: LoaderName, scope: Scope = "anywhere"): Promise<Content | undefined> {
    const { aliases = [], installed }: Loader = LOADERS[name];
    let content: Content | undefined;
    for (const path of [name, ...aliases]) content ??= await this.#assets.open(path);
    if (scope === "anywhere") for (const path of installed) content ??= await this.#cache.open(path);
    return content;
  }

  has(name: LoaderName, scope: Scope = "anywhere"): Promise<boolean> {
    let found = this.#known.get(`${scope} ${name}`);
    if (!found) {
      // One that can't be read is as good as missing.
      found = this.open(name, scope).then(
        (content) => content?.close().then(() => true) ?? false,
        () => false,
      );
      this.#known.set(`${scope} ${name}`, found);
    }
    return found;
  }

  /** Says that a loader is missing, and how to get it. */
  remedy(name: LoaderName): string {
    const { install }: Loader = LOADERS[name];
    return `the boot loader ${name} is missing: ${install ? `run ${install}, or ` : ""}put it in ${this.#assets.root}`;
  }
}
