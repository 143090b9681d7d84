import PQueue from "p-queue";
import type { AssetFolder } from "./folder.js";
import type { Pins } from "./pins.js";
import { definitionId, definitions } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { KeyedQueue } from "../store/keyed-queue.js";
import type { Mirrors } from "../resources/config.js";
import type { Definition } from "../resources/kinds.js";
import { AssetJob } from "./asset-job.js";

const DOWNLOADS_AT_ONCE = 4;

/** Follows the store's Assets: pins each one's file at once, and between `start` and `stop` runs a job for it. */
export class AssetKeeper {
  readonly #jobs = new Map<string, AssetJob>();
  readonly #downloads = new PQueue({ concurrency: DOWNLOADS_AT_ONCE });
  /** By path, so that a job has let go of its partial file before the next takes it. */
  readonly #queue = new KeyedQueue();
  #running = false;

  constructor(
    private readonly registry: Registry,
    private readonly assets: AssetFolder,
    private readonly pins: Pins,
    private readonly mirrors: Mirrors,
  ) {
    const prefix = definitionId({ kind: "Asset", name: "" });
    for (const { id, resource } of registry.db.list(definitions, { prefix })) this.#follow(id, resource);
    registry.db.watch(definitions, (id, record) => this.#follow(id, record?.resource));
  }

  start(): void {
    this.#running = true;
    for (const job of this.#jobs.values()) this.#launch(job);
  }

  /** Waits for nothing. Partial files stay, for the next start. */
  stop(): void {
    this.#running = false;
    for (const job of this.#jobs.values()) job.stop();
  }

  #follow(id: string, resource: Definition | undefined): void {
    const old = this.#jobs.get(id);
    if (old) {
      old.stop();
      this.#jobs.delete(id);
      this.pins.delete(old.asset);
      this.registry.assetStatuses.delete(old.asset.name);
      // One that can't be removed is still never served.
      this.#queue.take(old.asset.path, () => old.partial.discard()).catch(() => undefined);
    }
    if (resource?.kind !== "Asset") return;
    const job = new AssetJob(resource, this.registry, this.assets, this.#downloads, this.mirrors);
    this.#jobs.set(id, job);
    this.pins.add(resource);
    // One commit may hand a path from one Asset to another, and the one that leaves must get in line first.
    if (this.#running) queueMicrotask(() => this.#launch(job));
  }

  #launch(job: AssetJob): void {
    void this.#queue.take(job.asset.path, () => job.run());
  }
}
