import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type PQueue from "p-queue";
import { statRegularFile } from "./disk-file.js";
import { download, WrongFile } from "./download.js";
import type { EventType } from "../resources/event-types.js";
import type { AssetFolder } from "./folder.js";
import { PartialFile } from "./partial-file.js";
import { mirrored } from "./request.js";
import type { Mirrors } from "../resources/config.js";
import { printable } from "../telemetry/events.js";
import type { Registry } from "../fleet/registry.js";
import { titleOf, type Asset } from "../resources/kinds.js";
import type { AssetStatus } from "../resources/server-status.js";

/** How often the file is looked at, so that one that is removed, spoilt or supplied by hand is noticed. */
const TICK_MS = 500;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 600_000;
const WRONG_FILE_RETRY_MS = 3_600_000;
const PROGRESS_EVENT_MS = 30_000;

/** Keeps one version of one Asset in the assets folder, until it is stopped. */
export class AssetJob {
  readonly partial: PartialFile;
  readonly #stop = new AbortController();
  #status: AssetStatus = { state: "Verifying", bytes: 0 };
  #failures = 0;
  #furthest = 0;
  #retryAt = 0;
  #lastEventAt = 0;

  constructor(
    readonly asset: Asset,
    private readonly registry: Registry,
    private readonly assets: AssetFolder,
    private readonly downloads: PQueue,
    private readonly mirrors: Mirrors,
  ) {
    this.partial = new PartialFile(assets.root, asset);
    this.#setStatus(this.#status);
  }

  async run(): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      try {
        if (!(await this.#isThere()) && this.registry.clock() >= this.#retryAt) await this.#fetch();
      } catch (error) {
        await this.#fail(error as Error);
      }
      await sleep(TICK_MS, undefined, { signal }).catch(() => undefined);
    }
  }

  stop(): void {
    this.#stop.abort();
  }

  async #isThere(): Promise<boolean> {
    const { path } = this.asset;
    // A file that can't be read is replaced like a wrong one.
    if (!(await this.assets.has(path).catch(() => false))) return false;
    if (this.#status.state === "Ready") return true;
    const size = Number((await statRegularFile(join(this.assets.root, path)))?.size ?? 0);
    await this.partial.discard().catch(() => undefined);
    this.#failures = this.#furthest = this.#retryAt = 0;
    this.#setStatus({ state: "Ready", bytes: size, size });
    this.#emit("asset-ready", `${path} is verified, ${size} bytes`);
    return true;
  }

  async #fetch(): Promise<void> {
    const { asset, partial } = this;
    const { signal } = this.#stop;
    if (this.#status.state !== "Failed" && (await statRegularFile(join(this.assets.root, asset.path))))
      this.#emit("asset-mismatch", `${asset.path} isn't the right file, and isn't served until it is replaced`, "warn");
    const bytes = (await partial.resumable())?.offset ?? 0;
    this.#setStatus({ state: "Pending", bytes, message: "waits for other downloads" });
    let attempt: Promise<void> | undefined;
    // At an abort the queue rejects at once, while the attempt may still have the partial file open.
    await this.downloads.add(() => (attempt = this.#download(bytes)), { signal }).finally(() => attempt);
  }

  async #download(bytes: number): Promise<void> {
    const { asset, partial, mirrors } = this;
    const { signal } = this.#stop;
    if (await this.#isThere()) return;
    this.#setStatus({ state: "Downloading", bytes });
    const resuming = bytes > 0 ? `, with ${bytes} bytes already here` : "";
    this.#emit("asset-download", `downloading from ${mirrored(asset.url, mirrors).host}${resuming}`);
    await download({ ...asset, url: this.#url }, partial, {
      signal,
      mirrors,
      report: (status) => this.#progress(status),
    });
    if (!(await this.#isThere())) throw new Error(`${asset.path} changed as soon as it was written`);
  }

  /** The Asset's URL, with the password that its Secret has now. */
  get #url(): string {
    const { registry, asset } = this;
    const password = registry.catalog(registry.db).secrets.get(asset.passwordSecret ?? "");
    if (password === undefined) return asset.url;
    return Object.assign(new URL(asset.url), { password: encodeURIComponent(password) }).href;
  }

  #progress(status: AssetStatus): void {
    this.#setStatus(status);
    if (this.registry.clock() - this.#lastEventAt < PROGRESS_EVENT_MS) return;
    this.#emit("asset-progress", `${status.bytes}${status.size === undefined ? "" : ` of ${status.size}`} bytes`);
  }

  async #fail(error: Error): Promise<void> {
    const bytes = (await this.partial.resumable().catch(() => undefined))?.offset ?? 0;
    // A download that gets further at each try will finish, so its backoff starts over.
    if (bytes > this.#furthest) [this.#furthest, this.#failures] = [bytes, 0];
    const backoff = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS);
    const wait = error instanceof WrongFile ? WRONG_FILE_RETRY_MS : backoff;
    this.#retryAt = this.registry.clock() + wait;
    const message = `${printable(error.message)}; the next try is after ${wait / 1000} s`;
    this.#setStatus({ state: "Failed", bytes, size: this.#status.size, message });
    this.#emit("asset-failed", message, "warn");
  }

  #setStatus(status: AssetStatus): void {
    this.#status = status;
    // After this job has stopped, the Asset's name may belong to another job.
    if (!this.#stop.signal.aborted) this.registry.assetStatuses.set(this.asset.name, status);
  }

  #emit(type: EventType, message: string, level?: "warn"): void {
    if (this.#stop.signal.aborted) return;
    this.#lastEventAt = this.registry.clock();
    this.registry.events.emit({ type, level, message: `${titleOf(this.asset)}: ${message}` });
  }
}
