import { posix } from "node:path";
import type { AssetFolder } from "../assets/folder.js";
import { contentOf, type Content } from "../facts/content.js";
import { handOut, isAt } from "../fleet/lifecycle/hand-out.js";
import { upcomingProfile } from "../fleet/lifecycle/plan.js";
import { accessOf, type Access } from "../fleet/lifecycle/progress.js";
import { openRunOf } from "../fleet/lifecycle/run.js";
import { grants, type Handout, type MachineRecord } from "../fleet/registry/records.js";
import type { Registry } from "../fleet/registry/registry.js";
import { delivered, missing, type Asker, type Delivery } from "./delivery.js";
import { kernelDelivery } from "./images.js";
import { PiFinder, type PiRequest } from "./pi-finder.js";

const BOOTCODE = "bootcode.bin";

/** A Pi netboots for as long as it is given these. A Pi 5 has no start.elf, and goes by config.txt. */
const START_FILES = /^(bootcode\.bin|start\w*\.elf|config\.txt|boot\.img)$/;

const DEFAULT_KERNELS = /^(kernel(7l?|8|_2712)?|boot)\.img$/;

type Boot = NonNullable<Handout["rpi"]>;

/** Serves a Raspberry Pi's ROM the firmware folder of its profile, with config.txt and cmdline.txt of its own. */
export class PiFiles {
  readonly #registry: Registry;
  readonly #assets: AssetFolder;
  readonly #finder: PiFinder;

  constructor(registry: Registry, assets: AssetFolder) {
    this.#registry = registry;
    this.#assets = assets;
    this.#finder = new PiFinder(registry);
  }

  /** Undefined if this isn't a Pi asking for a boot file. */
  async file(name: string, asker: Asker): Promise<Delivery | undefined> {
    const request = await this.#finder.find(name, asker.address);
    if (name === BOOTCODE) return this.#bootcode(request?.pi, asker);
    if (!request) return undefined;
    const starts = START_FILES.test(posix.basename(request.path));
    const access = await this.#access(request, asker, starts);
    const delivery = access && (await this.#open(access, request.path));
    // A start file from the assets' root would netboot a Pi that should boot its disk.
    return delivery ?? (starts || name !== request.path ? missing() : undefined);
  }

  /** A Pi 3 asks for this before it has told its serial, which its templates may need, so it starts no step. */
  async #bootcode(known: MachineRecord | undefined, asker: Asker): Promise<Delivery | undefined> {
    // With no prefix, and beyond a relay on a proxy network, nothing says who asks. The file is the same for all boards.
    for (const pi of known ? [known] : this.#finder.unplaced()) {
      const firmware = upcomingProfile(this.#registry, pi)?.rpi?.firmware;
      const content = firmware === undefined ? undefined : await this.#assets.open(`${firmware}/${BOOTCODE}`);
      if (content) return delivered(content);
    }
    if (!known) return undefined;
    if (known.openRun === undefined) return missing();
    // Asking for the step, with an obstacle that always stands, puts the reason where the user looks.
    const obstacle = async (handout: Handout): Promise<string> =>
      (await this.#obstacle(handout)) ?? `${handout.rpi?.firmware ?? ""} has no ${BOOTCODE}`;
    await handOut(this.#registry, { ...asker, mac: known.presence?.mac ?? "", obstacle });
    return missing();
  }

  /** A start file begins a step. Other files belong to the step that has begun, which may have ended with its kernel. */
  async #access({ pi, serial }: PiRequest, asker: Asker, starts: boolean): Promise<Access | undefined> {
    const registry = this.#registry;
    const mac = pi.presence?.mac ?? "";
    if (starts || openRunOf(registry.db, pi)?.state === "Pending") {
      const instruction = await handOut(registry, {
        ...asker,
        mac,
        serial,
        obstacle: (handout) => this.#obstacle(handout),
      });
      return instruction.action === "run" ? accessOf(registry, instruction.token) : undefined;
    }
    const grant = pi.grant === undefined ? undefined : registry.db.get(grants, pi.grant);
    return grant && isAt(registry, registry.db, pi, mac, asker.address) ? accessOf(registry, grant.token) : undefined;
  }

  async #obstacle({ profile, rpi }: Handout): Promise<string | undefined> {
    if (!rpi) return `BootProfile "${profile}" has no rpi.firmware, which a Raspberry Pi's ROM needs`;
    // A Pi 5 needs no firmware but its device tree, and so any of these shows that the folder is there.
    const signs = [
      "start4.elf",
      "start.elf",
      "config.txt",
      "boot.img",
      "kernel8.img",
      "kernel_2712.img",
      "bcm2712-rpi-5-b.dtb",
    ];
    for (const sign of signs) if (await this.#assets.has(`${rpi.firmware}/${sign}`)) return undefined;
    return `${rpi.firmware} in the assets folder, ${this.#assets.root}, holds no Raspberry Pi boot files`;
  }

  async #open(access: Access, path: string): Promise<Delivery | undefined> {
    const { rpi, args, kernel, initrd } = access.grant.handout;
    const name = posix.basename(path);
    if (!rpi || path.split("/").includes("..")) return undefined;
    if (name === "config.txt" && rpi.config !== undefined) return delivered(contentOf(rpi.config));
    if (name === "cmdline.txt" && args !== "") return delivered(contentOf(`${args}\n`));
    const candidates = [
      `${rpi.firmware}/${path}`,
      // The EEPROM's TFTP_PREFIX_STR can be any folder.
      ...(path.includes("/") ? [`${rpi.firmware}/${path.replace(/^[^/]*\//, "")}`] : []),
      ...[kernel ?? "", ...initrd].filter((image) => posix.basename(image) === name),
    ];
    const isKernel = await this.#isKernel(rpi, name, kernel);
    let content: Content | undefined;
    for (const candidate of candidates) content ??= await this.#assets.open(candidate);
    return content && (isKernel ? kernelDelivery(this.#registry, access, content) : delivered(content));
  }

  async #isKernel(rpi: Boot, name: string, own = ""): Promise<boolean> {
    if (DEFAULT_KERNELS.test(name) || posix.basename(own) === name) return true;
    // U-Boot is only the next stage, and asks DHCP what to boot.
    if (name.startsWith("u-boot")) return false;
    const configs = new Set(["config.txt"]);
    for (const file of configs) {
      const text = (file === "config.txt" ? rpi.config : undefined) ?? (await this.#read(`${rpi.firmware}/${file}`));
      for (const [, key, value = ""] of text.matchAll(/^\s*(kernel=|include )\s*(\S+)/gm)) {
        if (key === "include ") configs.add(value);
        else if (posix.basename(value) === name) return true;
      }
    }
    return false;
  }

  async #read(path: string): Promise<string> {
    const content = await this.#assets.open(path);
    if (!content) return "";
    const bytes = Buffer.alloc(Math.min(content.size, 65_536));
    await content.read(bytes, 0).finally(() => content.close());
    return bytes.toString();
  }
}
