import type { ArchiveSettings } from "../debian/archive.js";
import { configuration } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { DISCOVERY, discoveryProfile, PI_SYSTEM, type DiscoveryBuilds } from "../fleet/rules/discovery.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { PI_ROM } from "../net/client.js";
import { printable } from "../telemetry/events.js";
import { imageFilesOf, TARGETS, type Target } from "./architecture.js";
import { BuildProcess } from "./build-process.js";
import { DiscoveryNeed } from "./need.js";
import { awaitPiImage, piVersionAtHand } from "./pi-image.js";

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

const pathsOf = (target: Target): string[] => imageFilesOf(target).map((name) => `${DISCOVERY}/${target}/${name}`);

/** The site brings an image of its own, by a BootProfile or by an Asset that downloads it. */
const isSupplied = (catalog: Catalog, target: Target): boolean =>
  discoveryProfile(catalog, target === "rpi" ? PI_ROM : undefined) === catalog.profiles.get(DISCOVERY) ||
  catalog.definitions.some((one) => one.kind === "Asset" && pathsOf(target).includes(one.path));

/** Builds the discovery OS in the background, for each kind of machine that needs it and lacks it. */
export class DiscoveryBuilder implements DiscoveryBuilds {
  readonly #need: DiscoveryNeed;
  readonly #process: BuildProcess;
  readonly #builds = new Map<Target, Building | Failed>();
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
    // A review follows each `apply` at once, so that `doctor` and `explain` already see the build.
    registry.db.watch(configuration, (id) => {
      if (id === "revision") setImmediate(() => void this.review());
    });
  }

  status(name: string): ReturnType<DiscoveryBuilds["status"]> {
    const target = TARGETS.find((known) => known === name);
    const build = target && this.#builds.get(target);
    if (!target || !build) return undefined;
    const message =
      build.state === "Failed"
        ? this.#failureMessage(target, build)
        : `the discovery OS for ${target} is being built, which takes a few minutes: ${build.progress}`;
    return { state: build.state, message };
  }

  request(name: string): void {
    const target = TARGETS.find((known) => known === name);
    if (target) this.#start(target);
  }

  /** Starts the builds that the site needs, and ends those that are no longer of use. Call it every so often. */
  async review(): Promise<void> {
    try {
      if (!this.#stopped) await this.#review();
    } catch (error) {
      const message = `couldn't tell whether the discovery OS is needed: ${(error as Error).message}`;
      this.registry.events.emitThrottled({ type: "error", level: "warn", message });
    }
  }

  async #review(): Promise<void> {
    const needed = this.#need.targets();
    if (this.#process.versionOf("rpi") !== undefined) needed.push("rpi");
    for (const target of new Set([...needed, ...this.#builds.keys()])) {
      const build = this.#builds.get(target);
      const isThere = await this.#isThere(target);
      // What was seen on the disk is out of date if a build has begun or ended meanwhile.
      if (build !== this.#builds.get(target)) continue;
      if (isThere || this.#isSupplied(target)) this.#drop(target);
      else if (build?.state === "Building") this.#limitTime(build);
      else if (needed.includes(target)) this.#start(target);
      else if (build && this.registry.clock() > build.retryAt + FORGET_MINUTES * MINUTE_MS) this.#drop(target);
    }
  }

  /** Resolves when the build's processes have ended and its temporary files are gone. */
  stop(): Promise<void> {
    this.#stopped = true;
    for (const target of this.#builds.keys()) this.#drop(target);
    return this.#queue;
  }

  #start(target: Target): void {
    const earlier = this.#builds.get(target);
    if (earlier && (earlier.state === "Building" || this.registry.clock() < earlier.retryAt)) return;
    if (this.#stopped || this.#isSupplied(target)) return;
    const build: Building = {
      state: "Building",
      stop: new AbortController(),
      failures: earlier?.failures ?? 0,
      progress: "waiting for its turn",
    };
    this.#builds.set(target, build);
    this.#queue = this.#queue.then(() => this.#run(target, build));
  }

  async #run(target: Target, build: Building): Promise<void> {
    const { clock, events } = this.registry;
    const isCurrent = (): boolean => this.#builds.get(target) === build;
    const isThere = await this.#isThere(target);
    if (isThere && isCurrent()) this.#drop(target);
    if (!isCurrent()) return;

    const started = (build.started = clock());
    const folder = this.#process.folderOf(target);
    build.progress = "starting";
    events.emit({
      type: "discovery-build",
      message: `building the discovery OS for ${target} in ${folder}, from ${target === "rpi" ? `${PI_SYSTEM} and ` : ""}Debian's archive`,
    });
    try {
      const { signal } = build.stop;
      const say = (line: string): void => void (build.progress = printable(line));
      const warn = (line: string): void =>
        events.emit({ type: "discovery-build", level: "warn", message: printable(line) });
      const source = target === "rpi" ? await awaitPiImage(this.registry, this.assets.root, signal, say) : undefined;
      await this.#process.build(target, signal, { say, warn }, source);
      if (!(await this.#hasFiles(target)))
        throw new Error(`${folder} is outside the assets folder, so it isn't served`);
      const seconds = Math.round((clock() - started) / 1000);
      events.emit({ type: "discovery-ready", message: `the discovery OS for ${target} is ready, after ${seconds} s` });
      if (isCurrent()) this.#drop(target);
    } catch (error) {
      // Somebody may have put an image there first.
      if ((await this.#isThere(target)) && isCurrent()) this.#drop(target);
      if (isCurrent()) this.#fail(target, build, error as Error);
      else events.emit({ type: "discovery-cancelled", message: `stopped building the discovery OS for ${target}` });
    }
  }

  #fail(target: Target, { failures }: Building, error: Error): void {
    const failed: Failed = {
      state: "Failed",
      failures: failures + 1,
      cause: printable(error.message).replace(/\.$/, ""),
      retryAt: this.registry.clock() + Math.min(2 ** failures, LONGEST_RETRY_MINUTES) * MINUTE_MS,
    };
    this.#builds.set(target, failed);
    this.registry.events.emit({
      type: "discovery-failed",
      level: "warn",
      message: this.#failureMessage(target, failed),
    });
  }

  #failureMessage(target: Target, { cause, retryAt }: Failed): string {
    const minutes = Math.ceil((retryAt - this.registry.clock()) / MINUTE_MS);
    const elsewhere =
      target === "rpi"
        ? "copy the files that another daemon has built"
        : `run \`bootsmith discovery build --arch ${target}\` on a host that has one, and copy vmlinuz and initrd.img`;
    return [
      `the discovery OS for ${target} couldn't be built: ${cause}`,
      `With no way to Debian's archive, name a copy of it under \`mirrors:\`. Or ${elsewhere} to ${this.#process.folderOf(target)}`,
      "A workflow with `overwrite: true` writes disks without looking at them first",
      `If it is still needed, the daemon tries again${minutes > 0 ? ` after ${minutes} min` : ""}`,
    ].join(". ");
  }

  #limitTime({ started = Infinity, stop }: Building): void {
    if (this.registry.clock() - started > LONGEST_BUILD_MINUTES * MINUTE_MS)
      stop.abort(new Error(`it took more than ${LONGEST_BUILD_MINUTES} minutes`));
  }

  #drop(target: Target): void {
    const build = this.#builds.get(target);
    this.#builds.delete(target);
    if (build?.state === "Building") build.stop.abort();
  }

  #isSupplied(target: Target): boolean {
    return isSupplied(this.registry.catalog(this.registry.db), target);
  }

  /**
   * Whether a build is there and up to date. The Pis' build follows the newest downloaded image, which may support new
   * boards.
   */
  async #isThere(target: Target): Promise<boolean> {
    const built = this.#process.versionOf(target);
    const isCurrent = built === undefined || built === (piVersionAtHand(this.registry) ?? built);
    return isCurrent && this.#hasFiles(target);
  }

  async #hasFiles(target: Target): Promise<boolean> {
    const found = await Promise.all(pathsOf(target).map((path) => this.assets.has(path).catch(() => false)));
    return found.every(Boolean);
  }
}
