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
  /** Keyed by path, so that one job has closed its partial file before the next opens it. */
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

  /** Aborts the jobs without waiting for them. Partial files stay, to be resumed at the next start. */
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
      // A partial file that can't be removed is harmless: it is never served.
      this.#queue.take(old.asset.path, () => old.partial.discard()).catch(() => undefined);
    }
    if (resource?.kind !== "Asset") return;
    const job = new AssetJob(resource, this.registry, this.assets, this.#downloads, this.mirrors);
    this.#jobs.set(id, job);
    this.pins.add(resource);
    // One commit may move a path from one Asset to another. The old Asset's clean-up must be queued first.
    if (this.#running) queueMicrotask(() => this.#launch(job));
  }

  #launch(job: AssetJob): void {
    void this.#queue.take(job.asset.path, () => job.run());
  }
}
