// A diskless machine starts its image's own kernel, with an initrd like the discovery OS's that has that image's drivers.
import { existsSync } from "node:fs";
import { mkdir, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import PQueue from "p-queue";
import { unlessMissing } from "../assets/disk-file.js";
import type { ArchiveSettings } from "../debian/archive.js";
import { runSubprocess } from "../debian/subprocess.js";
import { bootFilesFolder } from "../fleet/rules/roots.js";
import type { Unready } from "../fleet/rules/systems.js";
import type { Platform } from "../net/client.js";
import { printable, type Events } from "../telemetry/events.js";
import { imageFilesOf, TARGETS, type Target } from "./architecture.js";
import { runTool } from "./tool.js";

const CHILD = new URL("diskless-child.js", import.meta.url);
const RETRY_MS = 300_000;
const LONGEST_BUILD_MS = 3_600_000;

export interface InitrdTask {
  readonly image: string;
  readonly target: Target;
  readonly settings: ArchiveSettings;
  readonly scratch: string;
  readonly draft: string;
}

interface Options {
  readonly assets: string;
  /** Where the raw image of that id is. */
  readonly pathOf: (image: string) => string;
  readonly settings: ArchiveSettings;
  readonly events: Pick<Events, "emit">;
  readonly clock: () => number;
}

// Node's own rm would put thousands of files in the thread pool's queue, ahead of the store's commits.
const remove = (...folders: string[]): Promise<unknown> => runTool("remove a folder", "rm", ["-rf", "--", ...folders]);

/** Builds the kernel and initrd of each image and platform when they are first needed, one build at a time. */
export class DisklessInitrds {
  /** By folder: how far its build is, or why it failed. */
  readonly #builds = new Map<string, { status: Unready; retryAt: number }>();
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #stop = new AbortController();

  constructor(private readonly options: Options) {}

  /** Why the image can't be booted yet. It starts the build that is lacking. */
  awaited(image: string, platform: Platform): Unready | undefined {
    const { assets, clock } = this.options;
    const target = TARGETS.find((name) => name === platform);
    if (!target) return { state: "Failed", message: `nothing boots without a disk on ${platform}` };
    const folder = join(assets, bootFilesFolder(image, target));
    if (imageFilesOf(target).every((name) => existsSync(join(folder, name)))) return undefined;
    if (clock() >= (this.#builds.get(folder)?.retryAt ?? -Infinity) && !this.#stop.signal.aborted) {
      this.#show(folder, "waiting for its turn");
      void this.#queue.add(() => this.#build(image, target, folder));
    }
    return this.#builds.get(folder)?.status ?? { state: "Failed", message: "the daemon is stopping" };
  }

  /** Removes the initrds of images that are gone. */
  async sweep(): Promise<void> {
    const { assets, pathOf } = this.options;
    const names = (await unlessMissing(readdir(join(assets, bootFilesFolder(""))))) ?? [];
    for (const name of names) {
      const image = /^([\da-f]{64})(-rpi)?$/.exec(name)?.[1];
      if (image && !existsSync(pathOf(image))) await remove(join(assets, bootFilesFolder(name)));
    }
  }

  stop(): Promise<void> {
    this.#stop.abort();
    return this.#queue.onIdle();
  }

  #show(folder: string, progress: string): void {
    const message = `its initrd is being made: ${printable(progress)}`;
    this.#builds.set(folder, { status: { state: "Preparing", message }, retryAt: Infinity });
  }

  async #build(image: string, target: Target, folder: string): Promise<void> {
    const { assets, pathOf, settings, events, clock } = this.options;
    const work = join(assets, bootFilesFolder(".partial"));
    const [scratch, draft] = [join(work, "scratch"), join(work, "draft")];
    try {
      await remove(work, folder);
      await mkdir(scratch, { recursive: true });
      const task: InitrdTask = {
        image: pathOf(image),
        target,
        settings: { mirrors: settings.mirrors, debian: settings.debian },
        scratch,
        draft,
      };
      const signal = AbortSignal.any([this.#stop.signal, AbortSignal.timeout(LONGEST_BUILD_MS)]);
      await runSubprocess(CHILD, task, {
        signal,
        say: (line) => this.#show(folder, line),
        warn: (line) => events.emit({ type: "initrd-build", level: "warn", message: printable(line) }),
      });
      await rename(draft, folder);
      this.#builds.delete(folder);
      events.emit({ type: "initrd-ready", message: `an image is ready to boot without a disk on ${target}` });
    } catch (error) {
      const message = `its initrd couldn't be made: ${printable((error as Error).message)}. The next try is after 5 min`;
      this.#builds.set(folder, { status: { state: "Failed", message }, retryAt: clock() + RETRY_MS });
      if (!this.#stop.signal.aborted)
        events.emit({ type: "initrd-failed", level: "warn", message: `a diskless system can't boot: ${message}` });
    } finally {
      await remove(work).catch(() => undefined);
    }
  }
}
