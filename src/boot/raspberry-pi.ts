import { posix } from "node:path";
import { contentOf } from "../assets/content.js";
import type { AssetFolder } from "../assets/folder.js";
import { serveBootScript } from "../fleet/netboot/boot-script.js";
import { accessOf, type Access } from "../fleet/netboot/downloads.js";
import { isAt } from "../fleet/netboot/whereabouts.js";
import { runSecrets, type MachineRecord, type RenderedStep } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { upcomingProfile } from "../fleet/runs/plan.js";
import { openRunOf } from "../fleet/runs/run.js";
import { delivered, missing, type Asker, type Delivery } from "./delivery.js";
import { kernelDelivery } from "./images.js";
import { PiFinder, type PiRequest } from "./pi-finder.js";
import { PiFirmware } from "./pi-firmware.js";

const BOOTCODE = "bootcode.bin";

/** A Pi netboots for as long as it is given these. A Pi 5 has no start.elf, and goes by config.txt. */
const START_FILES = /^(bootcode\.bin|start\w*\.elf|config\.txt|boot\.img)$/;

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

  /** Undefined if this isn't a Pi that asks. */
  async file(name: string, asker: Asker): Promise<Delivery | undefined> {
    const request = await this.#finder.find(name, asker.address);
    if (name === BOOTCODE) return this.#bootcode(request?.pi, asker);
    if (!request) return undefined;
    // A Pi 3's ROM probes for bootsig.bin without a prefix, before the rules can know its serial.
    const early = name !== request.path && openRunOf(this.#registry.db, request.pi)?.state === "Pending";
    const access = await this.#access(request, asker, early || START_FILES.test(posix.basename(request.path)));
    // Never the assets' root: a start file or kernel there would boot a Pi without its Run knowing.
    return access ? this.#open(access, request.path) : missing();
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
    const obstacle = async (rendered: RenderedStep): Promise<string> =>
      (await this.obstacle(known, rendered)) ?? `${rendered.rpi?.firmware ?? ""} has no ${BOOTCODE}`;
    await serveBootScript(this.#registry, { ...asker, piRom: true, mac: known.presence?.mac ?? "", obstacle });
    return missing();
  }

  /** A start file begins a step. Other files belong to the step that has begun, which may have ended with its kernel. */
  async #access({ pi, serial }: PiRequest, asker: Asker, starts: boolean): Promise<Access | undefined> {
    const registry = this.#registry;
    const mac = pi.presence?.mac ?? "";
    if (starts) {
      const instruction = await serveBootScript(registry, {
        ...asker,
        mac,
        piRom: true,
        serial,
        obstacle: (rendered) => this.obstacle(pi, rendered),
      });
      return instruction.action === "run" ? accessOf(registry, instruction.token) : undefined;
    }
    const secrets = pi.tokenRun === undefined ? undefined : registry.db.get(runSecrets, pi.tokenRun);
    return secrets && (await isAt(registry, registry.db, pi, { ...asker, mac, piRom: true }))
      ? accessOf(registry, secrets.token)
      : undefined;
  }

  async obstacle(pi: MachineRecord, rendered: RenderedStep): Promise<string | undefined> {
    const { profile, rpi } = rendered;
    if (!rpi) return `BootProfile "${profile}" has no rpi.firmware, which a Raspberry Pi's ROM needs`;
    const { definitions } = this.#registry.catalog(this.#registry.db);
    const downloads = definitions.flatMap((resource) => (resource.kind === "Asset" ? resource.path : []));
    const lacking = await new PiFirmware(this.#assets, rendered, rpi.firmware).lacking(pi.boot?.model, downloads);
    return lacking && `${lacking} isn't in the assets folder, ${this.#assets.root}`;
  }

  async #open(access: Access, path: string): Promise<Delivery> {
    const { rendered } = access.secrets;
    const { rpi, args } = rendered;
    const name = posix.basename(path);
    if (!rpi) return missing();
    if (name === "config.txt" && rpi.config !== undefined) return delivered(contentOf(rpi.config));
    if (name === "cmdline.txt" && args !== "") return delivered(contentOf(`${args}\n`));
    const firmware = new PiFirmware(this.#assets, rendered, rpi.firmware);
    const isKernel = await firmware.isKernel(name);
    const content = await firmware.open(path);
    return isKernel ? kernelDelivery(this.#registry, access, content) : delivered(content);
  }
}
