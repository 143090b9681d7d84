// The daemon's downloads of operating systems. The fleet calls `request`, the machines' API `openImage`, and the admin
// API `describe`.
import { WrongFile } from "../assets/download.js";
import { mirrored } from "../assets/request.js";
import type { EventType } from "../resources/event-types.js";
import type { ArchiveSettings } from "../debian/archive.js";
import type { Release, Releases, ReleaseStatus } from "../fleet/rules/systems.js";
import type { Arch } from "../net/client.js";
import { catalogue, type SystemDownload, type SystemStatus } from "../resources/catalogue.js";
import { architecturesOf, Version, type OperatingSystem } from "../resources/operating-system.js";
import { printable, type Events } from "../telemetry/events.js";
import { findVersion, planRelease } from "./plan.js";
import { Preparer, type Report } from "./preparer.js";
import { Recipe, type Known } from "./recipe.js";
import { compareVersions, Sources, type Assets } from "./sources.js";
import { unchanged, type Stamps } from "./stamps.js";
import { ReleaseStore, type OpenImage, type StoredRelease } from "./store.js";
import { summaryOf } from "./summary.js";

const HOUR_MS = 3_600_000;
const RETRY_MS = { first: 2000, longest: 600_000 };
/** Each try after a wrong file costs a whole download, and will probably end the same way. */
const WRONG_FILE_RETRY_MS = { first: 60_000, longest: 6 * HOUR_MS };
/** A failure that nobody has been told of puts its retry off by this much, so that a slow poller sees it too. */
const UNSEEN_MS = 60_000;
const MAX_MESSAGE = 2000;

export interface KeeperOptions {
  readonly assets: Assets;
  readonly config: ArchiveSettings;
  readonly events: Pick<Events, "emit">;
  /** In milliseconds. */
  readonly clock: () => number;
  /** Every entry that can be named: the user's, and those of the catalogue that they don't replace. */
  readonly entries: () => Iterable<OperatingSystem>;
  /** The versions that steps pin, and the versions or image ids of Runs that haven't ended. */
  readonly inUse: () => ReadonlySet<string>;
}

/** The work for one entry, architecture and pinned version, or for its current version. */
interface Job {
  readonly recipe: Recipe;
  readonly wanted?: string;
  /** The status of the latest attempt. After a failure, `release` may be an older one that stands in. */
  status: Exclude<ReleaseStatus, { state: "Ready" }> | undefined;
  release?: StoredRelease;
  running?: Promise<void>;
  failures: number;
  unseen: boolean;
  dueAt: number;
  /** Files that were consulted. A change to one may cure the failure, so it ends the wait for a retry. */
  watched: Stamps;
}

const titleOf = ({ system, arch }: Recipe, version?: string): string =>
  `${system.name}${version === undefined ? "" : ` ${version}`} for ${arch}`;

/** Nothing is downloaded, looked up again or retried unless `request` asks for it. */
export class SystemKeeper implements Releases {
  readonly #jobs = new Map<string, Job>();
  /** When each release was last handed out. */
  readonly #usedAt = new WeakMap<StoredRelease, number>();
  readonly #stop = new AbortController();
  readonly #preparer: Preparer;
  readonly #timer = setInterval(() => void this.sweep(), HOUR_MS).unref();
  #sweeping = Promise.resolve();

  private constructor(
    private readonly store: ReleaseStore,
    private readonly options: KeeperOptions,
  ) {
    this.#preparer = new Preparer(store);
    for (const release of store.all) this.#usedAt.set(release, options.clock());
  }

  static async start(options: KeeperOptions): Promise<SystemKeeper> {
    return new SystemKeeper(await ReleaseStore.open(options.assets.root), options);
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.#stop.abort();
    await Promise.all([this.#sweeping, ...[...this.#jobs.values()].flatMap(({ running }) => running ?? [])]);
  }

  request(os: OperatingSystem, arch: Arch, version?: string): ReleaseStatus {
    const recipe = Recipe.of(os, arch);
    if (!recipe)
      return {
        state: "Failed",
        message: `${os.name} isn't made for ${arch}, only for ${architecturesOf(os).join(" and ")}`,
      };
    const fault = version === undefined ? undefined : Version.safeParse(version).error?.issues[0];
    if (fault) return { state: "Failed", message: `${os.name}: ${fault.message}` };
    const wanted = version ?? recipe.pin;
    const settled = this.#settled(recipe, wanted);
    if (settled) return this.#ready(settled);

    const job = this.#jobOf(recipe, wanted);
    if (job.release && !this.#isUsable(job.release)) [job.release, job.dueAt] = [undefined, -Infinity];
    if (this.#isDue(job)) job.running = this.#run(job).finally(() => delete job.running);
    job.unseen = false;
    if (job.release) return this.#ready(job.release);
    return job.status ?? { state: "Failed", message: "the daemon is stopping" };
  }

  /** The raw disk of a `Release`. Whoever opens it closes its content. */
  openImage(id: string): Promise<OpenImage | undefined> {
    return this.store.openImage(id);
  }

  /** What `get os` shows of an entry. It starts nothing. */
  describe(os: OperatingSystem): SystemStatus {
    const downloads = Recipe.allOf(os).flatMap((recipe): SystemDownload[] => {
      const { arch } = recipe;
      const ready = this.store.all
        .filter((release) => release.recipe === recipe.id && this.store.find(recipe.id, release.version))
        .sort((a, b) => b.rank - a.rank || compareVersions(b.version, a.version))
        .map(({ version, image }) => ({ arch, version, state: "Ready" as const, size: image?.size }));
      const others = [...this.#jobs.values()].flatMap(({ recipe: { id }, wanted, status }) =>
        id === recipe.id && status && !this.#settled(recipe, wanted) ? { arch, version: wanted, ...status } : [],
      );
      return [...ready, ...others];
    });
    return { ...summaryOf(os), builtIn: catalogue().get(os.name) === os, downloads };
  }

  /** Removes each release that isn't an entry's latest, pinned, in use or asked for in the last hour. Never fails. */
  sweep(): Promise<void> {
    this.#sweeping = this.#sweeping
      .then(() => this.#removeUnused())
      .catch((error: unknown) =>
        this.#emit("system-failed", `can't remove old downloads: ${(error as Error).message}`, "warn"),
      );
    return this.#sweeping;
  }

  async #removeUnused(): Promise<void> {
    const { store, options } = this;
    if (this.#stop.signal.aborted || [...this.#jobs.values()].some(({ running }) => running !== undefined)) return;
    const now = options.clock();
    for (const [key, { dueAt }] of this.#jobs) if (now > dueAt + HOUR_MS) this.#jobs.delete(key);
    const inUse = options.inUse();
    const kept = new Set(
      (store.all.length === 0 ? [] : [...options.entries()])
        .flatMap((os) => Recipe.allOf(os))
        .map(({ id, pin }) => (pin === undefined ? store.latest(id) : store.find(id, pin))),
    );
    const unused = store.all.filter((release) => {
      const isRecent = now - (this.#usedAt.get(release) ?? -Infinity) < HOUR_MS;
      const isInUse = inUse.has(release.version) || (release.image !== undefined && inUse.has(release.image.id));
      return !isRecent && !isInUse && !kept.has(release);
    });
    await store.remove(unused, inUse);
    for (const { name, version, arch } of unused)
      this.#emit("system-removed", `${name} ${version} for ${arch} is removed`);
  }

  /** The release, if it is here and upstream can have nothing to add. */
  #settled(recipe: Recipe, wanted?: string): StoredRelease | undefined {
    if (wanted === undefined) return recipe.mayChangeUpstream ? undefined : this.#latest(recipe);
    const release = this.store.find(recipe.id, wanted);
    // A version that is a checksum means the same bytes, whatever has become of the file that they came from.
    return release && (recipe.system.version === undefined || this.#isUsable(release)) ? release : undefined;
  }

  #latest(recipe: Recipe): StoredRelease | undefined {
    const release = this.store.latest(recipe.id);
    return release && unchanged(this.store.root, release.inputs) ? release : undefined;
  }

  #isUsable(release: StoredRelease): boolean {
    const { store } = this;
    return store.find(release.recipe, release.version) === release && unchanged(store.root, release.inputs);
  }

  #ready(stored: StoredRelease): ReleaseStatus {
    this.#usedAt.set(stored, this.options.clock());
    const { version, image, files, repository } = stored;
    const release: Release = {
      version,
      files,
      ...(image && { image }),
      ...(repository && { repository: mirrored(repository, this.options.config.mirrors).href }),
    };
    return { state: "Ready", release };
  }

  #jobOf(recipe: Recipe, wanted?: string): Job {
    const key = JSON.stringify([recipe.id, recipe.system.index, recipe.system.version, wanted]);
    const fresh = { status: undefined, failures: 0, unseen: false, dueAt: -Infinity, watched: {} };
    const job = this.#jobs.get(key) ?? { recipe, wanted, ...fresh };
    this.#jobs.set(key, job);
    return job;
  }

  #isDue({ running, dueAt, unseen, watched }: Job): boolean {
    if (running || this.#stop.signal.aborted) return false;
    return this.options.clock() >= dueAt + (unseen ? UNSEEN_MS : 0) || !unchanged(this.store.root, watched);
  }

  async #run(job: Job): Promise<void> {
    const { recipe, wanted } = job;
    const { assets, config, clock } = this.options;
    const { signal } = this.#stop;
    const sources = new Sources(recipe, assets, config, signal);
    // Machines wait for a newer version. Once that has failed, they get the older one until a retry succeeds.
    if (job.failures === 0) job.release = undefined;
    job.status = { state: "Preparing", message: `looking up ${titleOf(recipe, wanted)}` };
    try {
      await this.#sweeping;
      const release =
        wanted === undefined ? await this.#current(job, sources) : await this.#pinned(job, sources, wanted);
      this.#usedAt.set(release, clock());
      Object.assign(job, { release, status: undefined, failures: 0, dueAt: clock() + HOUR_MS, watched: {} });
    } catch (error) {
      if (signal.aborted) job.status = undefined;
      else this.#fail(job, error as Error, sources.consulted);
    }
  }

  async #pinned(job: Job, sources: Sources, wanted: string): Promise<StoredRelease> {
    return this.#prepare(job, sources, await findVersion(sources, wanted), wanted);
  }

  async #current(job: Job, sources: Sources): Promise<StoredRelease> {
    const release = await findVersion(sources).then(
      (found) => this.#prepare(job, sources, found),
      (error: unknown) => this.#suppliedByHand(job, sources, error as Error),
    );
    return this.store.markCurrent(release);
  }

  /** With no word from upstream, the highest version whose files were put in place, if it is above the one at hand. */
  async #suppliedByHand(job: Job, sources: Sources, cause: Error): Promise<StoredRelease> {
    const atHand = this.#latest(job.recipe)?.version;
    const errors: Error[] = [];
    for (const version of job.recipe.followsVersion ? await sources.versionsByHand() : []) {
      if (atHand !== undefined && compareVersions(version, atHand) <= 0) break;
      try {
        return await this.#prepare(job, sources, { version });
      } catch (error) {
        errors.push(error as Error);
      }
    }
    throw errors[0] ?? cause;
  }

  async #prepare(job: Job, sources: Sources, found: Known, wanted?: string): Promise<StoredRelease> {
    const { recipe } = job;
    const plan = await planRelease(sources, found, this.store.latest(recipe.id) !== undefined);
    if (wanted !== undefined && plan.version !== wanted)
      throw new Error(`that version isn't here, and the only one that the entry can get is ${plan.version}`);
    const title = titleOf(recipe, plan.version);
    let last: string | undefined;
    const report: Report = (doing, bytes, size) => {
      job.status = { state: "Preparing", message: `${title}: ${doing}`, bytes, size };
      if (doing !== last && !doing.startsWith("waiting")) this.#emit("system-progress", job.status.message);
      last = doing;
    };
    const before = this.store.find(recipe.id, plan.version);
    const release = await this.#preparer.prepare(sources, plan, report);
    if (release !== before) this.#emit("system-ready", `${title} is verified`);
    return release;
  }

  #fail(job: Job, error: Error, watched: Stamps): void {
    const { first, longest } = error instanceof WrongFile ? WRONG_FILE_RETRY_MS : RETRY_MS;
    const wait = Math.min(first * 2 ** job.failures++, longest);
    const release = job.wanted === undefined ? this.#latest(job.recipe) : undefined;
    const message = [
      `${titleOf(job.recipe, job.wanted)}: ${printable(error.message, MAX_MESSAGE)}`,
      ...(release ? [`Version ${release.version} is used meanwhile`] : []),
      `The next try is after ${wait / 1000} s`,
    ].join(". ");
    const dueAt = this.options.clock() + wait;
    Object.assign(job, { release, status: { state: "Failed", message }, unseen: true, dueAt, watched });
    this.#emit("system-failed", message, "warn");
  }

  #emit(type: EventType, message: string, level?: "warn"): void {
    this.options.events.emit({ type, level, message });
  }
}
