import { posix } from "node:path";
import { LRUCache } from "lru-cache";
import { contentOf } from "../assets/content.js";
import type { AssetFolder } from "../assets/folder.js";
import { serveBootScript, type ScriptRequest } from "../fleet/netboot/boot-script.js";
import { accessOf, type RunAccess } from "../fleet/netboot/downloads.js";
import { isFromMachine } from "../fleet/netboot/requester.js";
import { bootMacOf, runSecrets, type MachineRecord, type RenderedStep } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { RenderError } from "../fleet/render/renderer.js";
import { discoveryProfile } from "../fleet/rules/discovery.js";
import { renderWaiting, upcomingPiFolder } from "../fleet/runs/plan.js";
import { openRunOf } from "../fleet/runs/run.js";
import { PI_ROM } from "../net/client.js";
import { delivered, missing, type FileClient, type Delivery } from "./delivery.js";
import { whyMissing, kernelDelivery } from "./images.js";
import { PiFinder, type PiRequest } from "./pi-finder.js";
import { PiFirmware } from "./pi-firmware.js";

const BOOTCODE = "bootcode.bin";

/** A Pi netboots for as long as it is given these. A Pi 5 has no start.elf, and goes by config.txt. */
const START_FILES = /^(bootcode\.bin|start\w*\.elf|config\.txt|boot\.img)$/;

/** What a Pi is booting. It has no `access` if that is only to wait. */
interface PiBoot {
  readonly rendered: RenderedStep;
  readonly access?: RunAccess;
}

const bootWith = (access: RunAccess | undefined): PiBoot | undefined =>
  access && { rendered: access.secrets.rendered, access };

/** Serves a Raspberry Pi's ROM the firmware folder of its profile, with config.txt and cmdline.txt of its own. */
export class PiFiles {
  readonly #registry: Registry;
  readonly #assets: AssetFolder;
  readonly #finder: PiFinder;
  /** By machine: those whose last start file was given them to wait with. */
  readonly #waiting = new LRUCache<string, PiBoot>({ max: 4096, ttl: 600_000 });

  constructor(registry: Registry, assets: AssetFolder) {
    this.#registry = registry;
    this.#assets = assets;
    this.#finder = new PiFinder(registry);
  }

  /** Undefined if this isn't a Pi that asks. */
  async file(name: string, client: FileClient): Promise<Delivery | undefined> {
    const request = this.#finder.find(name, client.address);
    if (name === BOOTCODE) return this.#bootcode(request?.pi, client);
    if (!request) return undefined;
    // A Pi 3's ROM probes for bootsig.bin without a prefix, before the rules can know its serial.
    const isPending = openRunOf(this.#registry.db, request.pi)?.state === "Pending";
    const early = name !== request.path && isPending && !this.#waiting.has(request.pi.id);
    const boot = await this.#bootOf(request, client, early || START_FILES.test(posix.basename(request.path)));
    // Never the assets' root: a start file or kernel there would boot a Pi without its Run knowing.
    return boot ? this.#open(boot, request.path) : missing();
  }

  /** A Pi 3 asks for this before it has told its serial, which its templates may need, so it starts no step. */
  async #bootcode(known: MachineRecord | undefined, client: FileClient): Promise<Delivery | undefined> {
    const registry = this.#registry;
    // With no prefix, and beyond a relay on a proxy network, nothing says who asks. The file is the same for all boards.
    const folders = (known ? [known] : this.#finder.unplaced()).flatMap((pi) => upcomingPiFolder(registry, pi) ?? []);
    for (const folder of [...folders, discoveryProfile(registry.catalog(registry.db), PI_ROM).rpi?.firmware]) {
      const content = await this.#assets.open(`${folder ?? ""}/${BOOTCODE}`);
      if (content) return delivered(content);
    }
    if (!known) return undefined;
    // Asking for the step, with an obstacle that always stands, puts the reason where the user looks.
    const obstacle = async (rendered: RenderedStep): Promise<string> =>
      (await this.obstacle(known, rendered, true)) ?? `${rendered.rpi?.firmware ?? ""} has no ${BOOTCODE}`;
    await this.#instruct({ pi: known, path: BOOTCODE }, client, obstacle);
    return missing();
  }

  /** A start file begins a step. Other files belong to the step that has begun, which may have ended with its kernel. */
  async #bootOf(request: PiRequest, client: FileClient, starts: boolean): Promise<PiBoot | undefined> {
    const registry = this.#registry;
    const { pi } = request;
    if (starts) return this.#instruct(request, client, (rendered) => this.obstacle(pi, rendered, true));
    if (!isFromMachine(registry, registry.db, pi, { ...client, mac: bootMacOf(pi), piRom: true })) return undefined;
    const secrets = pi.tokenRun === undefined ? undefined : registry.db.get(runSecrets, pi.tokenRun);
    return this.#waiting.get(pi.id) ?? (secrets && bootWith(accessOf(registry, secrets.token)));
  }

  /** A ROM can't poll, and a Pi 3's never asks again, so a Pi that must wait is sent to do that in the discovery OS. */
  async #instruct(
    { pi, serial }: PiRequest,
    client: FileClient,
    obstacle: ScriptRequest["obstacle"],
  ): Promise<PiBoot | undefined> {
    const registry = this.#registry;
    const instruction = await serveBootScript(registry, {
      ...client,
      mac: bootMacOf(pi),
      piRom: true,
      serial,
      obstacle,
    });
    if (instruction.action !== "refuse") this.#waiting.delete(pi.id);
    if (instruction.action === "run") return bootWith(accessOf(registry, instruction.token));
    if (instruction.action !== "wait") return undefined;
    try {
      const rendered = renderWaiting(registry, { ...pi, boot: instruction.boot }, client.server);
      if (await this.obstacle(pi, rendered, true)) return undefined;
      this.#waiting.set(pi.id, { rendered });
      return { rendered };
    } catch (error) {
      if (error instanceof RenderError) return undefined;
      throw error;
    }
  }

  /** With `builds`, the Pi has come for its files, so a missing discovery OS is built. */
  async obstacle(pi: MachineRecord | undefined, rendered: RenderedStep, builds?: boolean): Promise<string | undefined> {
    const { profile, rpi, system } = rendered;
    if (!rpi && system) return `${system.os} has no image, which a Raspberry Pi's ROM needs`;
    if (!rpi) return `BootProfile "${profile}" has no rpi.firmware, which a Raspberry Pi's ROM needs`;
    const [assets, registry] = [this.#assets, this.#registry];
    const { definitions } = registry.catalog(registry.db);
    const downloads = definitions.flatMap((resource) => (resource.kind === "Asset" ? resource.path : []));
    const lacking = await new PiFirmware(assets, rendered, rpi.firmware).lacking(pi?.boot?.model, downloads);
    return lacking && whyMissing({ assets, registry, builds }, lacking);
  }

  async #open({ rendered, access }: PiBoot, path: string): Promise<Delivery> {
    const { rpi, args } = rendered;
    const name = posix.basename(path);
    if (!rpi) return missing();
    if (name === "config.txt" && rpi.config !== undefined) return delivered(contentOf(rpi.config));
    if (name === "cmdline.txt" && args !== "") return delivered(contentOf(`${args}\n`));
    const firmware = new PiFirmware(this.#assets, rendered, rpi.firmware);
    const isKernel = await firmware.isKernel(name);
    const content = await firmware.open(path);
    return isKernel && access ? kernelDelivery(this.#registry, access, content) : delivered(content);
  }
}
