// Joins the roots of diskless machines, their initrds and their port.
import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { openRegularFile } from "../assets/disk-file.js";
import type { RootService } from "../boot/boot-service.js";
import { DisklessInitrds } from "../discovery/diskless-initrds.js";
import type { Registry } from "../fleet/registry.js";
import { imagePath } from "../fleet/rules/systems.js";
import type { Config } from "../resources/config.js";
import { Roots, type RootRequest } from "../roots/roots.js";

const SWEEP_MS = 3_600_000;

export class DisklessService implements RootService {
  /** Opens the NBD port on every interface that lacks it, and resolves to its number. */
  listen: () => Promise<number> = () => Promise.reject(new Error("the daemon is starting"));
  #sweptAt = -Infinity;

  private constructor(
    private readonly registry: Registry,
    readonly volumes: Roots,
    private readonly initrds: DisklessInitrds,
  ) {}

  static async start(registry: Registry, config: Config, boot: string): Promise<DisklessService> {
    const { events, clock } = registry;
    const pathOf = (image: string): string => join(config.assets, imagePath(image));
    const images = dirname(pathOf(""));
    const everyImage = (): string[] =>
      (existsSync(images) ? readdirSync(images) : []).map((name) => basename(name, ".raw"));
    const roots = await Roots.open({
      folder: join(config.data, "roots"),
      // The image's mtime isn't checked, since copying the folder may have changed it.
      openImage: (id) => openRegularFile(pathOf(id)),
      events,
      boot,
    });
    const initrds = new DisklessInitrds({
      assets: config.assets,
      pathOf,
      settings: config,
      events,
      clock,
    });
    registry.diskless = {
      persistentRootOf: (macs) => roots.persistentRootOf(macs),
      imagesInUse: () => roots.imagesInUse() ?? everyImage(),
      awaited: (image, platform) => initrds.awaited(image, platform),
    };
    return new DisklessService(registry, roots, initrds);
  }

  async attach(request: RootRequest): Promise<{ port: number; name: string }> {
    return { port: await this.listen(), name: await this.volumes.attach(request) };
  }

  /** Removes unused files hourly, and opens the NBD port once a root needs it. Call it often. */
  async review(): Promise<void> {
    const { health, clock } = this.registry;
    try {
      if (clock() - this.#sweptAt > SWEEP_MS) {
        this.#sweptAt = clock();
        await Promise.all([this.volumes.sweep(), this.initrds.sweep()]);
      }
      if (this.volumes.isNeeded) await this.listen();
      health.recover("diskless roots");
    } catch (error) {
      health.fail("diskless roots", (error as Error).message);
    }
  }

  stop(): Promise<void> {
    return this.initrds.stop();
  }
}
