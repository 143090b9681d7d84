import type { ArchiveSettings } from "../debian/archive.js";
import { configuration } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { DISCOVERY, type DiscoveryBuilds } from "../fleet/rules/discovery.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { printable } from "../telemetry/events.js";
import { type Architecture, ARCHITECTURE_NAMES } from "./architecture.js";
import { BuildProcess, IMAGE_FILES } from "./build-process.js";
import { DiscoveryNeed } from "./need.js";

const MINUTE_MS = 60_000;
const LONGEST_RETRY_MINUTES = 60;
/** Machines wait for a build, so one that hangs must end. */
const LONGEST_BUILD_MINUTES = 60;
/** A failure is forgotten if the site doesn't need that image, and no machine asks for it again. */
const FORGET_MINUTES = 60;

interface Building {
  readonly state: "Building";
  readonly stop: AbortController;
  readonly failures: number;
  progress: string;
  /** Undefined while it waits for its turn. */
  started?: number;
}

interface Failed {
  readonly state: "Failed";
  readonly failures: number;
  readonly cause: string;
  readonly retryAt: number;
}

const pathsOf = (arch: Architecture): string[] => IMAGE_FILES.map((name) => `${DISCOVERY}/${arch}/${name}`);

/** The site brings an image of its own, by a BootProfile or by an Asset that downloads it. */
const isSupplied = ({ profiles, definitions }: Catalog, arch: Architecture): boolean =>
  profiles.has(DISCOVERY) || definitions.some((one) => one.kind === "Asset" && pathsOf(arch).includes(one.path));

/** Builds the discovery OS in the background, for each architecture that needs it and lacks it. */
export class DiscoveryBuilder implements DiscoveryBuilds {
  readonly #need: DiscoveryNeed;
  readonly #process: BuildProcess;
  readonly #builds = new Map<Architecture, Building | Failed>();
  /** Builds take turns, since each needs 400 MB of disk. */
  #queue: Promise<void>;
  #stopped = false;

  constructor(
    private readonly registry: Registry,
    private readonly assets: { readonly root: string; has(path: string): Promise<boolean> },
    dataFolder: string,
    settings: ArchiveSettings,
  ) {
    this.#need = new DiscoveryNeed(registry);
    this.#process = new BuildProcess(assets.root, dataFolder, settings);
    this.#queue = this.#process.clear();
    // So that a `doctor` or `explain` right after an `apply` already sees the build.
    registry.db.watch(configuration, (id) => {
      if (id === "revision") setImmediate(() => void this.review());
    });
  }

  status(name: string): ReturnType<DiscoveryBuilds["status"]> {
    const arch = ARCHITECTURE_NAMES.find((known) => known === name);
    const build = arch && this.#builds.get(arch);
    if (!arch || !build) return undefined;
    const message =
      build.state === "Failed"
        ? this.#failureMessage(arch, build)
        : `the discovery OS for ${arch} is being built, which takes a few minutes: ${build.progress}`;
    return { state: build.state, message };
  }

  request(name: string): void {
    const arch = ARCHITECTURE_NAMES.find((known) => known === name);
    if (arch) this.#start(arch);
  }

  /** Starts the builds that the site needs, and ends those that are no longer of use. Call it every so often. */
  async review(): Promise<void> {
    try {
      if (!this.#stopped) await this.#review();
    } catch (error) {
      const message = `couldn't tell whether the discovery OS is needed: ${(error as Error).message}`;
      this.registry.events.emitSparingly({ type: "error", level: "warn", message });
    }
  }

  async #review(): Promise<void> {
    const needed = this.#need.architectures();
    for (const arch of new Set([...needed, ...this.#builds.keys()])) {
      const build = this.#builds.get(arch);
      const isThere = await this.#isThere(arch);
      // What was seen on the disk is out of date if a build has begun or ended meanwhile.
      if (build !== this.#builds.get(arch)) continue;
      if (isThere || this.#isSupplied(arch)) this.#drop(arch);
      else if (build?.state === "Building") this.#limitTime(build);
      else if (needed.includes(arch)) this.#start(arch);
      else if (build && this.registry.clock() > build.retryAt + FORGET_MINUTES * MINUTE_MS) this.#drop(arch);
    }
  }

  /** Resolves when the build's processes have ended and its temporary files are gone. */
  stop(): Promise<void> {
    this.#stopped = true;
    for (const arch of this.#builds.keys()) this.#drop(arch);
    return this.#queue;
  }

  #start(arch: Architecture): void {
    const earlier = this.#builds.get(arch);
    if (earlier && (earlier.state === "Building" || this.registry.clock() < earlier.retryAt)) return;
    if (this.#stopped || this.#isSupplied(arch)) return;
    const build: Building = {
      state: "Building",
      stop: new AbortController(),
      failures: earlier?.failures ?? 0,
      progress: "waiting for its turn",
    };
    this.#builds.set(arch, build);
    this.#queue = this.#queue.then(() => this.#run(arch, build));
  }

  async #run(arch: Architecture, build: Building): Promise<void> {
    const { clock, events } = this.registry;
    const isCurrent = (): boolean => this.#builds.get(arch) === build;
    const isThere = await this.#isThere(arch);
    if (isThere && isCurrent()) this.#drop(arch);
    if (!isCurrent()) return;

    const started = (build.started = clock());
    const folder = this.#process.folderOf(arch);
    build.progress = "starting";
    events.emit({
      type: "discovery-build",
      message: `building the discovery OS for ${arch} in ${folder}, from Debian's archive`,
    });
    try {
      await this.#process.build(arch, build.stop.signal, {
        say: (line) => (build.progress = printable(line)),
        warn: (line) => events.emit({ type: "discovery-build", level: "warn", message: printable(line) }),
      });
      if (!(await this.#isThere(arch))) throw new Error(`${folder} is outside the assets folder, so it isn't served`);
      const seconds = Math.round((clock() - started) / 1000);
      events.emit({ type: "discovery-ready", message: `the discovery OS for ${arch} is ready, after ${seconds} s` });
      if (isCurrent()) this.#drop(arch);
    } catch (error) {
      // Somebody may have put an image there first.
      if ((await this.#isThere(arch)) && isCurrent()) this.#drop(arch);
      if (isCurrent()) this.#fail(arch, build, error as Error);
      else events.emit({ type: "discovery-cancelled", message: `stopped building the discovery OS for ${arch}` });
    }
  }

  #fail(arch: Architecture, { failures }: Building, error: Error): void {
    const failed: Failed = {
      state: "Failed",
      failures: failures + 1,
      cause: printable(error.message).replace(/\.$/, ""),
      retryAt: this.registry.clock() + Math.min(2 ** failures, LONGEST_RETRY_MINUTES) * MINUTE_MS,
    };
    this.#builds.set(arch, failed);
    this.registry.events.emit({ type: "discovery-failed", level: "warn", message: this.#failureMessage(arch, failed) });
  }

  #failureMessage(arch: Architecture, { cause, retryAt }: Failed): string {
    const minutes = Math.ceil((retryAt - this.registry.clock()) / MINUTE_MS);
    return [
      `the discovery OS for ${arch} couldn't be built: ${cause}`,
      `With no way to Debian's archive, name a copy of it under \`mirrors:\`. Or run \`bootsmith discovery build --arch ${arch}\` on a host that has one, and copy ${IMAGE_FILES.join(" and ")} to ${this.#process.folderOf(arch)}`,
      "A workflow with `overwrite: true` writes disks without looking at them first",
      `If it is still needed, the daemon tries again${minutes > 0 ? ` after ${minutes} min` : ""}`,
    ].join(". ");
  }

  #limitTime({ started = Infinity, stop }: Building): void {
    if (this.registry.clock() - started > LONGEST_BUILD_MINUTES * MINUTE_MS)
      stop.abort(new Error(`it took more than ${LONGEST_BUILD_MINUTES} minutes`));
  }

  #drop(arch: Architecture): void {
    const build = this.#builds.get(arch);
    this.#builds.delete(arch);
    if (build?.state === "Building") build.stop.abort();
  }

  #isSupplied(arch: Architecture): boolean {
    return isSupplied(this.registry.catalog(this.registry.db), arch);
  }

  async #isThere(arch: Architecture): Promise<boolean> {
    const found = await Promise.all(pathsOf(arch).map((path) => this.assets.has(path).catch(() => false)));
    return found.every(Boolean);
  }
}
