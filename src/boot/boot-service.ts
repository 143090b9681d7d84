import { contentOf } from "../assets/content.js";
import type { AssetFolder } from "../assets/folder.js";
import { pollAgent } from "../fleet/netboot/agent.js";
import { serveBootScript, type ScriptRequest } from "../fleet/netboot/boot-script.js";
import { accessOf, type RunAccess } from "../fleet/netboot/downloads.js";
import { machines, type RenderedStep } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { parseMac } from "../net/mac.js";
import { pace } from "../net/pace.js";
import type { RootRequest } from "../roots/roots.js";
import type { Volumes } from "../roots/volume.js";
import { agentAnswer } from "./agent-answer.js";
import { delivered, missing, type FileClient, type Delivery } from "./delivery.js";
import { grubEntry, grubScript } from "./grub.js";
import { imageObstacle, kernelDelivery, taskObstacle } from "./images.js";
import { openInitrd } from "./initrds.js";
import type { Images } from "./install-disk.js";
import { autoexecScript, ipxeMenu, ipxeScript } from "./ipxe.js";
import { isLoader, type Loaders } from "./loaders.js";
import { pxelinuxConfig } from "./pxelinux.js";
import { PiFiles } from "./raspberry-pi.js";
import type { Order } from "./script.js";
import { tracked } from "./transfers.js";

/** Each GRUB looks under the prefix that it was built with, such as /grub or /debian-installer/amd64/grub. */
const GRUB_ENTRY = /(^|\/)grub\.cfg(-01-[\da-f-]{17})?$/i;

export interface RootService {
  readonly volumes: Volumes;
  /** Gives a diskless machine its root for this boot: the NBD port, and the name to ask for there. */
  attach(request: RootRequest): Promise<{ port: number; name: string }>;
}

/** The files that boot loaders ask for, whether by TFTP or by HTTP. */
export class BootService {
  readonly pis: PiFiles;

  constructor(
    readonly registry: Registry,
    readonly assets: AssetFolder,
    readonly loaders: Loaders,
    readonly images: Images,
    readonly roots: RootService,
  ) {
    this.pis = new PiFiles(registry, assets);
  }

  /** A boot loader, what it looks for beside itself, or anything in the assets folder. Nothing here starts a step. */
  async #file(name: string, { server }: FileClient): Promise<Delivery> {
    if (isLoader(name)) return delivered(await this.loaders.open(name));
    // One that came with an installer's files would show its menu to every machine.
    if (GRUB_ENTRY.test(name)) return delivered(contentOf(grubEntry(server)));
    const content = await this.assets.open(name);
    return delivered(content ?? (name === "autoexec.ipxe" ? contentOf(autoexecScript(server)) : undefined));
  }

  async httpFile(name: string, client: FileClient): Promise<Delivery> {
    return tracked(this.registry, "http", name, client, await this.#file(name, client));
  }

  async httpKernel(access: RunAccess, client: FileClient): Promise<Delivery> {
    return tracked(this.registry, "http", "run/TOKEN/kernel", client, await this.#kernel(access));
  }

  async httpInitrd({ secrets }: RunAccess, index: number, client: FileClient): Promise<Delivery> {
    const content = await openInitrd(this.assets, secrets.rendered, index);
    return tracked(this.registry, "http", secrets.rendered.initrd[index] ?? "an initrd", client, delivered(content));
  }

  async tftpFile(name: string, client: FileClient): Promise<Delivery> {
    // Requests that share a sync would all go on at once after it, so each takes another turn in `pace`.
    if (this.registry.db.shared && !isLoader(name)) await this.registry.db.sync().then(() => pace.turn());
    return tracked(this.registry, "tftp", name, client, await this.#tftpFile(name, client));
  }

  /** Every TFTP name, in one place. */
  async #tftpFile(name: string, client: FileClient): Promise<Delivery> {
    const [, token, image] = /^run\/([\da-f]{32})\/(kernel|initrd)\b/.exec(name) ?? [];
    if (token !== undefined) {
      const access = accessOf(this.registry, token);
      if (!access) return missing();
      return image === "kernel"
        ? this.#kernel(access)
        : delivered(await openInitrd(this.assets, access.secrets.rendered));
    }
    const grub = parseMac(/^boot\/([^/]+)\/grub\.cfg$/.exec(name)?.[1] ?? "");
    if (grub !== undefined) return this.#script("GRUB", grub, client, (order) => grubScript(order, client.server));
    if (/(^|\/)pxelinux\.cfg\//.test(name)) {
      // Only the MAC's name is answered: a `default` among the assets would boot machines that should be left alone.
      const mac = parseMac(/\/01-([^/]+)$/.exec(name)?.[1] ?? "");
      return mac === undefined
        ? missing()
        : this.#script("PXELINUX or U-Boot", mac, client, (order) => pxelinuxConfig(order, mac));
    }
    return (isLoader(name) ? undefined : await this.pis.file(name, client)) ?? this.#file(name, client);
  }

  /** `choice` is absent until the machine has been past its menu. */
  ipxeScript(mac: string, client: FileClient, choice?: string): Promise<Delivery> {
    const menu = choice === undefined ? ({ show: true } as const) : choice === "" ? undefined : { choice };
    return this.#script("iPXE", mac, { ...client, menu }, (order) => ipxeScript(order, client.server, mac));
  }

  async agentStep(mac: string, session: string, client: FileClient): Promise<string> {
    const obstacle = (rendered: RenderedStep): Promise<string | undefined> =>
      rendered.task
        ? taskObstacle(this, rendered)
        : this.pis.obstacle(this.registry.db.find(machines, "mac", mac), rendered);
    return agentAnswer(await pollAgent(this.registry, { ...client, mac, session, obstacle }), client.server);
  }

  async #kernel(access: RunAccess): Promise<Delivery> {
    return kernelDelivery(this.registry, access, await this.assets.open(access.secrets.rendered.kernel ?? ""));
  }

  async #script(
    loader: string,
    mac: string,
    client: FileClient & Pick<ScriptRequest, "menu">,
    write: (order: Order) => string | undefined,
  ): Promise<Delivery> {
    const obstacle = (rendered: RenderedStep): Promise<string | undefined> =>
      imageObstacle({ assets: this.assets, registry: this.registry, builds: true }, rendered, loader);
    const instruction = await serveBootScript(this.registry, { ...client, mac, obstacle });
    if (instruction.action === "refuse") return missing(instruction.reason);
    const text = instruction.action === "menu" ? ipxeMenu(instruction, client.server, mac) : write(instruction);
    return delivered(text === undefined ? undefined : contentOf(text));
  }
}
