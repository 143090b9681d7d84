import { randomBytes } from "node:crypto";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ArchiveSettings, DebianArch } from "../debian/archive.js";
import { fetchPackageFiles } from "../debian/packages.js";
import { machines } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import type { NetworkConfig } from "../resources/config.js";
import { printable } from "../telemetry/events.js";
import { neededLoaders } from "./boot-file.js";
import {
  DOWNLOADED,
  packagedLoaders,
  type DownloadStatus,
  type LoaderName,
  type Loaders,
  type PackagedLoader,
} from "./loaders.js";

const FIRST_RETRY_MS = 15_000;
const LONGEST_RETRY_MS = 3_600_000;

interface Failure {
  readonly cause: string;
  readonly count: number;
  readonly retryAt: number;
}

/** Downloads missing boot loaders from Debian's archive in the background, one architecture's at a time. */
export class LoaderDownloads {
  readonly #stop = new AbortController();
  /** The loaders that are queued, or being downloaded. */
  readonly #pending = new Map<LoaderName, PackagedLoader>();
  readonly #failures = new Map<LoaderName, Failure>();
  /** The `loader` of each machine that was applied or has netbooted since the start. */
  readonly #ofMachines = new Set<NetworkConfig["loader"]>();
  #progress = "starting";
  #queue = Promise.resolve();

  constructor(
    private readonly registry: Registry,
    private readonly loaders: Loaders,
    private readonly settings: ArchiveSettings,
  ) {
    registry.db.watch(machines, (_id, machine) => {
      if (machine?.spec.loader) this.#ofMachines.add(machine.spec.loader);
    });
  }

  status(name: LoaderName): DownloadStatus | undefined {
    if (this.#pending.has(name)) return { state: "Downloading", progress: this.#progress };
    const failure = this.#failures.get(name);
    return failure && { state: "Failed", cause: failure.cause, retryInMs: failure.retryAt - this.registry.clock() };
  }

  /** Does nothing for a loader that Debian lacks, or that failed a short while ago. */
  request(name: LoaderName): void {
    const loader = packagedLoaders().find((one) => one.name === name);
    if (!loader || this.#pending.has(name) || this.#stop.signal.aborted) return;
    if (this.registry.clock() < (this.#failures.get(name)?.retryAt ?? 0)) return;
    this.#pending.set(name, loader);
    this.#queue = this.#queue.then(() => this.#download(loader.arch));
  }

  /** Requests what the site needs and lacks. Call it every so often. */
  async review(): Promise<void> {
    const { db, settings, events } = this.registry;
    try {
      const chosen = [...settings.networks.map(({ loader }) => loader), ...this.#ofMachines];
      const { x86, arm64 } = await neededLoaders(this.loaders, this.registry.catalog(db), chosen);
      for (const name of await this.loaders.lacking([...x86, ...arm64])) this.request(name);
    } catch (error) {
      const message = `couldn't tell which boot loaders are needed: ${(error as Error).message}`;
      events.emitThrottled({ type: "error", level: "warn", message });
    }
  }

  /** Resolves when the download's process has ended and its temporary files are gone. */
  stop(): Promise<void> {
    this.#stop.abort();
    return this.#queue;
  }

  async #download(arch: DebianArch): Promise<void> {
    const { events } = this.registry;
    // The download before this one may have brought them.
    for (const name of this.#pending.keys()) if (await this.loaders.has(name)) this.#pending.delete(name);
    const batch = [...this.#pending.values()].filter((loader) => loader.arch === arch);
    if (batch.length === 0 || this.#stop.signal.aborted) return;
    const names = batch.map(({ name }) => name);
    this.#progress = "starting";
    events.emit({ type: "loader-download", message: `downloading ${names.join(", ")} from Debian's archive` });
    try {
      const message = await this.#fetch(arch, new Set(batch.map((loader) => loader.package)));
      const [unserved] = await this.loaders.lacking(names);
      if (unserved)
        throw new Error(`${join(this.loaders.root, DOWNLOADED, unserved)} was written, but can't be served`);
      for (const name of names) this.#failures.delete(name);
      events.emit({ type: "loader-ready", message });
    } catch (error) {
      for (const name of names) this.#fail(name, error as Error);
    }
    for (const name of names) this.#pending.delete(name);
    if (this.#stop.signal.aborted as boolean) return;
    for (const name of names.filter((one) => this.#failures.has(one)))
      events.emit({ type: "loader-failed", level: "warn", message: this.loaders.remedy(name) });
  }

  /** Takes every missing loader that these packages hold, so that a later machine needn't wait. Says what it took. */
  async #fetch(arch: DebianArch, packages: ReadonlySet<string>): Promise<string> {
    const folder = join(this.loaders.root, DOWNLOADED);
    // Fail before the download, not after it.
    await mkdir(folder, { recursive: true });
    const held = packagedLoaders().filter((loader) => loader.arch === arch && packages.has(loader.package));
    const lacking = await this.loaders.lacking(held.map(({ name }) => name));
    const taken = held.filter(({ name }) => lacking.includes(name));
    const wanted: Record<string, string[]> = {};
    for (const loader of taken) (wanted[loader.package] ??= []).push(loader.path);

    const fetched = await fetchPackageFiles(arch, wanted, {
      settings: this.settings,
      signal: this.#stop.signal,
      say: (line) => (this.#progress = printable(line)),
      warn: (line) => this.registry.events.emit({ type: "loader-download", level: "warn", message: printable(line) }),
    });
    for (const loader of taken) {
      const draft = join(folder, `.partial-${randomBytes(6).toString("hex")}`);
      try {
        await writeFile(draft, fetched[loader.package]?.files[loader.path] as Uint8Array, { flush: true });
        await rename(draft, join(folder, loader.name));
      } finally {
        await rm(draft, { force: true });
      }
    }
    this.loaders.lookAgain();
    const versions = Object.entries(fetched).map(([name, { version }]) => `${name} ${printable(version)}`);
    return `${folder} now has ${lacking.join(", ")}, from Debian's ${versions.join(" and ")}`;
  }

  #fail(name: LoaderName, { message }: Error): void {
    const count = this.#failures.get(name)?.count ?? 0;
    const retryAt = this.registry.clock() + Math.min(FIRST_RETRY_MS * 2 ** count, LONGEST_RETRY_MS);
    this.#failures.set(name, { cause: printable(message), count: count + 1, retryAt });
  }
}
