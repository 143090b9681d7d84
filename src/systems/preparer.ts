import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import PQueue from "p-queue";
import { hashOf } from "../assets/checksum.js";
import { downloadInto, WrongFile } from "../assets/download.js";
import { verifyFile } from "../assets/signature.js";
import { imagePath } from "../fleet/rules/systems.js";
import { isUrl } from "../resources/fields.js";
import { KeyedQueue } from "../store/keyed-queue.js";
import type { Plan, PlannedDownload, PlannedPackage } from "./plan.js";
import { writeDurably } from "../assets/durable.js";
import { idOf } from "./recipe.js";
import { fileNameOf, type Sources } from "./sources.js";
import { stampOf, unchanged } from "./stamps.js";
import { DOWNLOADS, type ReleaseStore, type StoredRelease } from "./store.js";
import { BadImage } from "./unpack/input.js";
import { unpackInChild } from "./unpack/process.js";

/** What is being done, such as "downloading disk.qcow2", and how far it is. */
export type Report = (doing: string, bytes?: number, size?: number) => void;

interface Attempt {
  readonly sources: Sources;
  readonly plan: Plan;
  readonly report: Report;
}

/** Throws unless the file at `path` passes its checks. */
async function verify({ digest, signature }: PlannedDownload, path: string, signal: AbortSignal): Promise<void> {
  if (digest) {
    const found = await hashOf(digest.algorithm, path, signal);
    if (found !== digest.hex) throw new Error(`it has ${digest.algorithm} ${found}, not ${digest.hex}`);
  }
  if (signature) await verifyFile(path, signature.bytes, signature.signers, signal);
}

/** Why the file at this path under the assets folder isn't the planned one, if it isn't. */
async function faultOf({ sources, report }: Attempt, file: PlannedDownload, path: string): Promise<string | undefined> {
  const { root } = sources.assets;
  const { signal } = sources.options;
  if (file.stamp === stampOf(root, path)) return undefined;
  report(`verifying ${fileNameOf(file.location)}`);
  try {
    await verify(file, join(root, path), signal);
    return undefined;
  } catch (error) {
    signal.throwIfAborted();
    return `${join(root, path)}: ${(error as Error).message}`;
  }
}

async function download({ sources, plan, report }: Attempt, file: PlannedDownload, path: string): Promise<void> {
  const { location: url, digest, signature } = file;
  const { signal } = sources.options;
  const checks = {
    ...(digest && { [digest.algorithm]: digest.hex }),
    verify: signature && ((bytes: string) => verifyFile(bytes, signature.bytes, signature.signers, signal)),
  };
  report(`downloading ${fileNameOf(url)}`);
  try {
    await downloadInto(
      sources.assets.root,
      { url, path, ...checks },
      {
        ...sources.options,
        report: ({ state, bytes, size }) => report(`${state.toLowerCase()} ${fileNameOf(url)}`, bytes, size),
      },
    );
  } catch (caught) {
    const error = caught as Error;
    if (error instanceof WrongFile) throw new WrongFile(`${sources.title(url)}: ${error.message}`);
    const hostsFault = /^the disk lacks|^E[A-Z]+: /.test(error.message);
    throw hostsFault
      ? new Error(`can't store ${sources.title(url)}: ${error.message}`)
      : await sources.failure(url, plan.known, error);
  }
}

/** The path under the assets folder of a verified copy: the user's own, one at any of `places`, or a new download. */
async function obtain(attempt: Attempt, file: PlannedDownload, places: readonly string[]): Promise<string> {
  const { sources } = attempt;
  if (!isUrl(file.location)) {
    await sources.require(file.location);
    const fault = await faultOf(attempt, file, file.location);
    if (fault) throw new WrongFile(fault);
    return file.location;
  }
  const downloaded = `${DOWNLOADS}/${file.id}`;
  const faults = [];
  for (const place of new Set([...places, downloaded])) {
    const isThere = place === downloaded ? stampOf(sources.assets.root, place) !== "" : await sources.has(place);
    if (!isThere) continue;
    const fault = await faultOf(attempt, file, place);
    if (!fault) return place;
    faults.push(fault);
  }
  try {
    await download(attempt, file, downloaded);
  } catch (error) {
    if (faults.length > 0 && error instanceof Error) error.message = `${faults.join("; ")}; and ${error.message}`;
    throw error;
  }
  return downloaded;
}

/** Turns plans into verified releases in a store. */
export class Preparer {
  /** Two entries, or a pin and the current version, may come to the same bytes at the same time. */
  readonly #turns = new KeyedQueue();
  readonly #unpacking = new PQueue({ concurrency: 1 });

  constructor(private readonly store: ReleaseStore) {}

  prepare(sources: Sources, plan: Plan, report: Report): Promise<StoredRelease> {
    const { system, arch, id: recipe } = sources.recipe;
    const { version, inputs } = plan;
    const { repository } = plan.known;
    const contents = idOf([plan.image?.id, Object.entries(plan.files).map(([name, { id }]) => [name, id]), repository]);
    const turn = `${system.name} ${arch} ${version}`;
    if (this.#turns.waiting(turn) > 0) report("waiting for another download of it");
    return this.#turns.take(turn, async () => {
      const stored = this.store.find(recipe, version);
      if (stored?.contents === contents && unchanged(this.store.root, stored.inputs)) return stored;
      const attempt = { sources, plan, report };
      const parts = plan.image ? await this.#image(attempt, plan.image) : await this.#files(attempt);
      return this.store.save({
        name: system.name,
        arch,
        recipe,
        version,
        contents,
        rank: 0,
        repository,
        inputs,
        ...parts,
      });
    });
  }

  async #image(attempt: Attempt, file: PlannedDownload): Promise<Parts> {
    const { store } = this;
    const { id } = file;
    const size = await this.#turns.take(
      id,
      async () => (await store.layoutOf(id))?.size ?? this.#unpack(attempt, file),
    );
    const stamps = { [imagePath(id)]: stampOf(store.root, imagePath(id)) };
    return { image: { id, size }, files: {}, downloaded: [], stamps };
  }

  /** Resolves to the disk's size. */
  async #unpack(attempt: Attempt, file: PlannedDownload): Promise<number> {
    const { sources, plan, report } = attempt;
    const { root } = this.store;
    const { location, unpackedSha256 } = file;
    const name = fileNameOf(location);
    const path = await obtain(attempt, file, [sources.placeOf("image", location, plan.known)]);
    const isDownload = path.startsWith(DOWNLOADS);
    const stamp = isDownload ? stampOf(root, path) : sources.consulted[path];
    const source = join(root, path);
    report(`waiting to unpack ${name}`);
    try {
      const { size } = await this.#unpacking.add(() =>
        this.store.addImage(file.id, async (target) => {
          report(`unpacking ${name}`);
          const layout = await unpackInChild(
            { source, target, unpackedSha256 },
            sources.options.signal,
            (bytes, total) => report(`unpacking ${name}`, bytes, total),
          );
          if (stampOf(root, path) !== stamp) throw new Error("it changed while it was read");
          return layout;
        }),
      );
      if (isDownload) await rm(source);
      return size;
    } catch (caught) {
      const { code, message } = caught as NodeJS.ErrnoException;
      const title = isDownload ? sources.title(location) : source;
      if (code === "ENOSPC" || code === "EDQUOT")
        throw new Error(`the disk of ${root} has no room to unpack ${title}`, { cause: caught });
      if (!(caught instanceof BadImage)) throw new Error(`can't unpack ${title}: ${message}`, { cause: caught });
      // Nothing has said that these are upstream's bytes, so the next download may be better.
      if (isDownload && !file.digest && !file.signature) await rm(source);
      throw new WrongFile(`${title}: ${message}`);
    }
  }

  async #files(attempt: Attempt): Promise<Parts> {
    const { sources, plan } = attempt;
    const { root } = this.store;
    const names = Object.values(plan.files).map(ownName);
    const ours = new Set(this.store.all.flatMap(({ downloaded }) => downloaded));
    const files: Record<string, string> = {};
    for (const [key, file] of Object.entries(plan.files)) {
      const name = ownName(file);
      const isUsable = !name.startsWith(".") && names.indexOf(name) === names.lastIndexOf(name);
      const target = posix.join(sources.folderOf(plan.version), isUsable ? name : `${key}-${name}`);
      files[key] = await this.#turns.take(file.id, async () => {
        if ("read" in file) {
          attempt.report(`downloading ${name}`);
          await writeDurably(join(root, target), await file.read());
        } else {
          const path = await obtain(attempt, file, [target, sources.placeOf(key, file.location, plan.known)]);
          if (!path.startsWith(DOWNLOADS)) return path;
          await mkdir(dirname(join(root, target)), { recursive: true });
          await rename(join(root, path), join(root, target));
        }
        ours.add(target);
        sources.consulted[target] = stampOf(root, target);
        return target;
      });
    }
    const paths = Object.values(files);
    const stamps = Object.fromEntries(paths.map((path) => [path, stampOf(root, path)]));
    return { files, downloaded: paths.filter((path) => ours.has(path)), stamps };
  }
}

type Parts = Pick<StoredRelease, "image" | "files" | "downloaded" | "stamps">;

const ownName = (file: PlannedDownload | PlannedPackage): string =>
  fileNameOf("read" in file ? file.path : file.location);
