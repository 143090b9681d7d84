import { join, posix } from "node:path";
import { hashOf } from "../assets/checksum.js";
import { verifyDetached, type Signers } from "../assets/signature.js";
import { isUrl } from "../resources/fields.js";
import type { Download } from "../resources/operating-system.js";
import { unixText } from "../text/line-ends.js";
import { checksumIn, type Digest } from "./checksum-list.js";
import { PackagedFiles } from "./packaged.js";
import { idOf, type Known } from "./recipe.js";
import { pathOf, type Sources } from "./sources.js";
import { stampOf, type Stamps } from "./stamps.js";

/** A file, and the checks that it must pass. Two with the same `id` are the same bytes. */
export interface PlannedDownload {
  readonly id: string;
  readonly location: string;
  readonly digest?: Digest;
  readonly unpackedSha256?: string;
  readonly signature?: { readonly bytes: Uint8Array; readonly signers: Signers };
  /** For a user's own file with no checks: its size and time when `digest` was taken from it. */
  readonly stamp?: string;
}

export interface PlannedPackage {
  readonly id: string;
  readonly version: string;
  readonly path: string;
  read(): Promise<Uint8Array>;
}

/** All that upstream's metadata says of one version, checked as far as it can be without the large files. */
export interface Plan {
  readonly version: string;
  readonly known: Known;
  readonly image?: PlannedDownload;
  readonly files: Readonly<Record<string, PlannedDownload | PlannedPackage>>;
  /** The user's own files that have no checks. If one changes, the entry stands for something else. */
  readonly inputs: Stamps;
}

const SHORT_ID = 12;

/** JSON as its value, and anything else as text. */
async function readMetadata(sources: Sources, field: string, source: string, known: Known): Promise<unknown> {
  const location = sources.recipe.location(field, source, known);
  const text = unixText((await sources.document(field, location, known)).toString());
  // A .treeinfo starts with a bracket too.
  if (!/^\s*(\{|\[\s*[[\]{"])/.test(text)) return text;
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`${sources.title(location)} starts like JSON, but isn't`);
  }
}

/** The version to plan for: `wanted` if its files can be found from that alone, and else whichever is current. */
export async function findVersion(sources: Sources, wanted?: string): Promise<Known> {
  const { recipe } = sources;
  const { index: source, version } = recipe.system;
  if (wanted !== undefined && recipe.followsVersion) return { version: wanted };
  const needsIndex = source !== undefined && (recipe.pin === undefined || recipe.readsIndex);
  const index = needsIndex ? await readMetadata(sources, "index", source, {}) : undefined;
  return { index, version: version === undefined ? undefined : recipe.version({ index }) };
}

/** Reads each document once, however many files it speaks for. */
class Planner {
  readonly #documents = new Map<string, Promise<Buffer>>();

  constructor(
    private readonly sources: Sources,
    private readonly known: Known,
  ) {}

  async download(field: string, file: Download): Promise<PlannedDownload> {
    const { sources, known } = this;
    const { recipe } = sources;
    const location = recipe.location(`${field}.url`, file.url ?? "", known);
    const signed = file.signature
      ? { bytes: await this.#read(`${field}.signature`, file.signature), signers: await this.#signers() }
      : undefined;
    const signature = file.checksums ? undefined : signed;
    const unpackedSha256 = file.unpackedSha256 && recipe.sha256(`${field}.unpackedSha256`, file.unpackedSha256, known);
    let digest: Digest | undefined;
    let stamp: string | undefined;
    if (file.sha256) digest = { algorithm: "sha256", hex: recipe.sha256(`${field}.sha256`, file.sha256, known) };
    else if (file.checksums) digest = await this.#listed(`${field}.checksums`, file.checksums, location, signed);
    else if (!signature && !unpackedSha256 && !isUrl(location)) {
      await sources.require(location);
      stamp = stampOf(sources.assets.root, location);
      const hex = await hashOf("sha256", join(sources.assets.root, location), sources.options.signal);
      digest = { algorithm: "sha256", hex };
    }
    const signer = signature && [Buffer.from(signature.bytes).toString("base64"), signature.signers.fingerprints];
    return { id: idOf([digest, unpackedSha256, signer]), location, digest, unpackedSha256, signature, stamp };
  }

  async #listed(field: string, source: string, file: string, signed: PlannedDownload["signature"]): Promise<Digest> {
    const location = this.sources.recipe.location(field, source, this.known);
    const list = await this.#read(field, source);
    try {
      if (signed) await verifyDetached(list, signed.bytes, signed.signers);
      return checksumIn(list.toString(), posix.relative(posix.dirname(pathOf(location)), pathOf(file)));
    } catch (error) {
      throw new Error(`${this.sources.title(location)}: ${(error as Error).message}`, { cause: error });
    }
  }

  async #signers(): Promise<Signers> {
    const { url = "", fingerprints = [] } = this.sources.recipe.system.key ?? {};
    return { keys: [await this.#read("key.url", url)], fingerprints };
  }

  #read(field: string, source: string): Promise<Buffer> {
    const location = this.sources.recipe.location(field, source, this.known);
    const document = this.#documents.get(location) ?? this.sources.document(field, location, this.known);
    this.#documents.set(location, document);
    return document;
  }
}

/** A package's own version, or else the one that the entry finds, or else the start of a checksum. */
function versionOf(planned: readonly (PlannedDownload | PlannedPackage)[], { version }: Known): string {
  const [first] = planned;
  if (first && "version" in first) return first.version;
  const hex = planned.length === 1 ? (first?.digest?.hex ?? first?.unpackedSha256) : undefined;
  return version ?? (hex ?? idOf(planned.map(({ id }) => id))).slice(0, SHORT_ID);
}

/** Plans one release. `atHand` says that an earlier one is stored, which this one will usually turn out to be. */
export async function planRelease(sources: Sources, found: Known, atHand = false): Promise<Plan> {
  const { recipe } = sources;
  const { system, arch } = recipe;
  const metadata = system.metadata && (await readMetadata(sources, "metadata", system.metadata, found));
  const repository = system.repository && recipe.location("repository", system.repository, { ...found, metadata });
  const known = { ...found, metadata, repository };
  const planner = new Planner(sources, known);
  const packaged = new PackagedFiles(sources, atHand);

  const image = system.image && (await planner.download("image", system.image));
  const files: Record<string, PlannedDownload | PlannedPackage> = {};
  for (const [name, file] of Object.entries(system.files ?? {})) {
    const { package: debian, path = "" } = file;
    const byHand = sources.placeOf(name, path, {});
    if (!debian) files[name] = await planner.download(`files.${name}`, file);
    else if (await sources.has(byHand)) files[name] = await planner.download(`files.${name}`, { url: byHand });
    else {
      const version = await packaged.versionOf(debian);
      files[name] = {
        id: idOf([file, arch, version]),
        version,
        path,
        read: () => packaged.read(debian, version, path),
      };
    }
  }
  const planned = image ? [image] : Object.values(files);
  const inputs = planned.flatMap((file) =>
    "stamp" in file && file.stamp ? [[file.location, file.stamp] as const] : [],
  );
  return { version: versionOf(planned, known), known, image, files, inputs: Object.fromEntries(inputs) };
}
