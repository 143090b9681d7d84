import { LRUCache } from "lru-cache";
import type { FileCache } from "../assets/file-cache.js";
import type { AssetFolder } from "../assets/folder.js";
import type { Content } from "../facts/content.js";

interface Loader {
  /** Where distributions put it. */
  readonly installed: readonly string[];
  readonly install?: string;
}

const IPXE_PACKAGES = "`apt install ipxe` or `dnf install ipxe-bootimgs`";

/** Boot loaders by the names under which they are served, and looked for in the assets folder. */
const LOADERS = {
  "undionly.kpxe": {
    installed: ["/usr/lib/ipxe/undionly.kpxe", "/usr/share/ipxe/undionly.kpxe"],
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
} satisfies Record<string, Loader>;

export type LoaderName = keyof typeof LOADERS;

export const isLoader = (name: string): name is LoaderName => Object.hasOwn(LOADERS, name);

/** Finds boot loaders: in the assets folder first, then where the distribution installed them. */
export class Loaders {
  readonly #assets: AssetFolder;
  readonly #cache: FileCache;
  /** Keeps DHCP off the disk, while a loader that is installed later is still noticed. */
  readonly #known = new LRUCache<LoaderName, Promise<boolean>>({ max: 64, ttl: 2000 });

  constructor(assets: AssetFolder, cache: FileCache) {
    this.#assets = assets;
    this.#cache = cache;
  }

  async open(name: LoaderName): Promise<Content | undefined> {
    let content = await this.#assets.open(name);
    for (const path of LOADERS[name].installed) content ??= await this.#cache.open(path);
    return content;
  }

  has(name: LoaderName): Promise<boolean> {
    let found = this.#known.get(name);
    if (!found) {
      // One that can't be read is as good as missing.
      found = this.open(name).then(
        (content) => content?.close().then(() => true) ?? false,
        () => false,
      );
      this.#known.set(name, found);
    }
    return found;
  }

  /** Says that a loader is missing, and how to get it. */
  remedy(name: LoaderName): string {
    const { install }: Loader = LOADERS[name];
    return `the boot loader ${name} is missing: ${install ? `run ${install}, or ` : ""}put it in ${this.#assets.root}`;
  }
}
