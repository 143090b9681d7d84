import { posix } from "node:path";
import type { Content } from "../assets/content.js";
import type { AssetFolder } from "../assets/folder.js";
import type { RenderedStep } from "../fleet/records/index.js";

const DEFAULT_KERNELS = /^(kernel(7l?|8|_2712)?|boot)\.img$/;

/** By model: the files of which it needs one. A Pi 5 has its firmware in EEPROM. */
const FIRST_FILES: Record<string, readonly string[] | undefined> = {
  "Raspberry Pi 3": ["start.elf", "start_x.elf", "start_cd.elf"],
  "Raspberry Pi 4": ["start4.elf", "start4x.elf", "start4cd.elf", "boot.img"],
};
const ANY_FIRST_FILE = [
  "config.txt",
  "start4.elf",
  "start.elf",
  "bcm2712-rpi-5-b.dtb",
  "kernel_2712.img",
  "kernel8.img",
  "boot.img",
];

/** A step's folder of Raspberry Pi boot files, and what its config.txt makes of them. */
export class PiFirmware {
  readonly #assets: AssetFolder;
  readonly #rendered: RenderedStep;
  readonly #folder: string;

  constructor(assets: AssetFolder, rendered: RenderedStep, folder: string) {
    this.#assets = assets;
    this.#rendered = rendered;
    this.#folder = folder;
  }

  async open(path: string): Promise<Content | undefined> {
    const parts = path.split("/");
    if (parts.includes("..")) return undefined;
    // The EEPROM's TFTP_PREFIX_STR can put any folders before a name.
    const inFolder = parts.slice(0, 8).map((_, skipped) => [this.#folder, ...parts.slice(skipped)].join("/"));
    let content: Content | undefined;
    for (const candidate of [...inFolder, ...this.#images(parts.slice(-1))])
      content ??= await this.#assets.open(candidate);
    return content;
  }

  async isKernel(name: string): Promise<boolean> {
    if (DEFAULT_KERNELS.test(name) || posix.basename(this.#rendered.kernel ?? "") === name) return true;
    // U-Boot is only the next stage, and asks DHCP what to boot.
    return !name.startsWith("u-boot") && (await this.#named("kernel")).includes(name);
  }

  /** Says which file a Pi of this model would find missing. `downloads` are the paths of all Assets. */
  async lacking(model: string | undefined, downloads: readonly string[]): Promise<string | undefined> {
    const assets = this.#assets;
    const first = FIRST_FILES[model ?? ""] ?? ANY_FIRST_FILE;
    const found = await Promise.all(first.map((name) => assets.has(`${this.#folder}/${name}`)));
    if (!found.includes(true)) return `${this.#folder}/${first[0] ?? ""}`;
    const named = [...(await this.#named("kernel")), ...(await this.#named("initramfs"))];
    for (const path of [...this.#images(named), ...downloads.filter((path) => path.startsWith(`${this.#folder}/`))]) {
      if (!(await assets.has(path))) return path;
    }
    return undefined;
  }

  /** The profile's own kernel and initrds that have these names. */
  #images(names: readonly string[]): string[] {
    const { kernel, initrd } = this.#rendered;
    return [kernel ?? [], initrd].flat().filter((image) => names.includes(posix.basename(image)));
  }

  /** The files that config.txt, and what it includes, name with a setting. */
  async #named(setting: "kernel" | "initramfs"): Promise<string[]> {
    const names: string[] = [];
    const configs = new Set(["config.txt"]);
    for (const file of configs) {
      const text = (file === "config.txt" ? this.#rendered.rpi?.config : undefined) ?? (await this.#read(file));
      for (const [, key, value = ""] of text.matchAll(/^\s*(\w+)[= \t]+(\S+)/gm)) {
        if (key === "include") configs.add(value);
        if (key === setting) names.push(...value.split(",").map((path) => posix.basename(path)));
      }
    }
    return names;
  }

  async #read(file: string): Promise<string> {
    const content = await this.#assets.open(`${this.#folder}/${file}`);
    if (!content) return "";
    const bytes = Buffer.alloc(Math.min(content.size, 65_536));
    await content.read(bytes, 0).finally(() => content.close());
    return bytes.toString();
  }
}
