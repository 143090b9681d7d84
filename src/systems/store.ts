import { mkdir, readdir, readFile, rename, rm, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import type { Content } from "../assets/content.js";
import { openRegularFile, unlessMissing } from "../assets/disk-file.js";
import { writeDurably } from "../assets/durable.js";
import { imagePath, IMAGES } from "../fleet/rules/systems.js";
import { ARCHITECTURES } from "../net/client.js";
import { assetPath } from "../resources/fields.js";
import { idOf } from "./recipe.js";
import { compareVersions } from "./sources.js";
import { stampOf, unchanged } from "./stamps.js";
import type { Extent } from "./unpack/sparse-file.js";
import type { DiskLayout } from "./unpack/unpack.js";

/** Under the assets folder, which serves no name that starts with a dot. */
const RELEASES = ".systems/releases";
export const DOWNLOADS = ".systems/downloads";

/** An unfinished download is kept this long, so that it can be resumed. */
const DOWNLOAD_KEPT_MS = 7 * 86_400_000;

const ImageId = z.string().regex(/^[0-9a-f]{64}$/);
const Stamps = z.record(z.string(), z.string());

const StoredRelease = z.object({
  name: z.string(),
  arch: z.enum(ARCHITECTURES),
  recipe: z.string(),
  version: z.string(),
  /** Stands for the checks that its files passed. */
  contents: z.string(),
  /** Highest for the recipe's release that was last found to be current. 0 for a release that was only pinned. */
  rank: z.int(),
  repository: z.string().optional(),
  image: z.object({ id: ImageId, size: z.int() }).optional(),
  files: z.record(z.string(), z.string()),
  /** Those of `files` that the daemon put there, and may remove. */
  downloaded: z.array(assetPath),
  /** Its image and files, as they were when verified. */
  stamps: Stamps,
  inputs: Stamps,
});
export type StoredRelease = z.output<typeof StoredRelease>;

const StoredLayout = z.object({
  stamp: z.string(),
  size: z.int(),
  extents: z.array(z.object({ offset: z.int(), length: z.int() })),
});

export interface OpenImage {
  readonly content: Content;
  /** In rising order. All that lies outside them is zeros. */
  readonly extents: Extent[];
}

/** A note that can't be read is as good as none: what it spoke of is verified or downloaded again. */
async function readNote<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  const text = await unlessMissing(readFile(path, "utf8"));
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

const noteOf = ({ recipe, version }: Pick<StoredRelease, "recipe" | "version">): string =>
  `${RELEASES}/${idOf([recipe, version])}.json`;

/** The verified releases in an assets folder. */
export class ReleaseStore {
  /** By recipe, then by version. */
  readonly #releases = new Map<string, Map<string, StoredRelease>>();

  private constructor(readonly root: string) {}

  /** Writes nothing, so an assets folder that is missing or read-only is no fault until something is asked for. */
  static async open(root: string): Promise<ReleaseStore> {
    const store = new ReleaseStore(root);
    for (const name of await store.#list(RELEASES)) {
      const release = await readNote(join(root, RELEASES, name), StoredRelease);
      if (release && noteOf(release) === `${RELEASES}/${name}`) store.#remember(release);
    }
    return store;
  }

  get all(): StoredRelease[] {
    return [...this.#releases.values()].flatMap((versions) => [...versions.values()]);
  }

  /** A stored release, unless one of its files has changed. */
  find(recipe: string, version: string): StoredRelease | undefined {
    const release = this.#releases.get(recipe)?.get(version);
    return release && unchanged(this.root, release.stamps) ? release : undefined;
  }

  /** The release that was last current, or else the highest version. */
  latest(recipe: string): StoredRelease | undefined {
    return [...(this.#releases.get(recipe)?.values() ?? [])]
      .sort((a, b) => b.rank - a.rank || compareVersions(b.version, a.version))
      .find(({ stamps }) => unchanged(this.root, stamps));
  }

  async save(release: StoredRelease): Promise<StoredRelease> {
    await writeDurably(join(this.root, noteOf(release)), JSON.stringify(release));
    this.#remember(release);
    return release;
  }

  markCurrent(release: StoredRelease): Promise<StoredRelease> {
    const others = [...(this.#releases.get(release.recipe)?.values() ?? [])].filter((other) => other !== release);
    const top = Math.max(0, ...others.map(({ rank }) => rank));
    return release.rank > top ? Promise.resolve(release) : this.save({ ...release, rank: top + 1 });
  }

  async layoutOf(id: string): Promise<DiskLayout | undefined> {
    const layout = await readNote(join(this.root, IMAGES, `${id}.json`), StoredLayout);
    return layout?.stamp === stampOf(this.root, imagePath(id)) ? layout : undefined;
  }

  /** `unpack` makes a raw disk at the path that it is given. */
  async addImage(id: string, unpack: (target: string) => Promise<DiskLayout>): Promise<DiskLayout> {
    const folder = join(this.root, IMAGES);
    const removeDrafts = async (): Promise<void> => {
      for (const name of await this.#list(IMAGES)) if (name.startsWith(`${id}.new`)) await rm(join(folder, name));
    };
    await mkdir(folder, { recursive: true });
    // An unpacker whose daemon was killed may still have a draft open.
    await removeDrafts();
    try {
      const draft = join(folder, `${id}.new-${process.pid}`);
      const layout = await unpack(draft);
      await rename(draft, join(this.root, imagePath(id)));
      await writeDurably(
        join(folder, `${id}.json`),
        JSON.stringify({ ...layout, stamp: stampOf(this.root, imagePath(id)) }),
      );
      return layout;
    } finally {
      await removeDrafts();
    }
  }

  async openImage(id: string): Promise<OpenImage | undefined> {
    const layout = ImageId.safeParse(id).success ? await this.layoutOf(id) : undefined;
    const content = layout && (await openRegularFile(join(this.root, imagePath(id))));
    return layout && content && { content, extents: layout.extents };
  }

  /** Removes these releases, and all that no other one needs. Nothing may be added meanwhile. */
  async remove(releases: readonly StoredRelease[], keptImages: ReadonlySet<string>): Promise<void> {
    for (const { recipe, version } of releases) this.#releases.get(recipe)?.delete(version);
    const needed = new Set(this.all.flatMap(({ image, files }) => (image ? [image.id] : Object.values(files))));
    for (const release of releases) {
      for (const path of release.downloaded.filter((file) => !needed.has(file))) {
        await rm(join(this.root, path), { force: true });
        // The folder stays while it has other files.
        await rmdir(dirname(join(this.root, path))).catch(() => undefined);
      }
      await rm(join(this.root, noteOf(release)), { force: true });
    }
    for (const name of await this.#list(IMAGES)) {
      const [, id = ""] = /^(\w+)\.(raw|json)$/.exec(name) ?? [];
      if (!needed.has(id) && !keptImages.has(id)) await rm(join(this.root, IMAGES, name), { force: true });
    }
    for (const name of await this.#list(DOWNLOADS)) {
      const path = join(this.root, DOWNLOADS, name);
      if (Date.now() - (await stat(path)).mtimeMs > DOWNLOAD_KEPT_MS) await rm(path, { force: true });
    }
  }

  #remember(release: StoredRelease): void {
    const versions = this.#releases.get(release.recipe) ?? new Map<string, StoredRelease>();
    this.#releases.set(release.recipe, versions.set(release.version, release));
  }

  async #list(folder: string): Promise<string[]> {
    return (await unlessMissing(readdir(join(this.root, folder)))) ?? [];
  }
}
