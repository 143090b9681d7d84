import { createHash } from "node:crypto";
import type { z } from "zod";
import type { Arch } from "../net/client.js";
import { catalogue } from "../resources/catalogue.js";
import * as field from "../resources/fields.js";
import {
  architecturesOf,
  systemFor,
  Version,
  type Download,
  type OperatingSystem,
} from "../resources/operating-system.js";
import { parseTemplate, renderText, TemplateError } from "../template/index.js";

/** What an entry's templates over upstream's metadata see, beside `.arch`. Each is absent until it is known. */
export interface Known {
  readonly index?: unknown;
  readonly version?: string;
  readonly metadata?: unknown;
  readonly repository?: string;
}

export const idOf = (value: unknown): string => createHash("sha256").update(JSON.stringify(value)).digest("hex");

const isLiteral = field.LITERAL[0];

/** How one entry's files for one architecture are found and verified. */
export class Recipe {
  /** The same for entries that would get the same files for the same version. */
  readonly id: string;
  readonly #sources: string;

  private constructor(
    readonly system: OperatingSystem,
    readonly arch: Arch,
  ) {
    const { metadata, repository, key, image, files } = system;
    this.#sources = JSON.stringify([metadata, repository, key, image, files]);
    this.id = idOf([system.name, arch, this.#upstreamArch, this.#sources]);
  }

  /** Undefined if the entry doesn't have that architecture. */
  static of(os: OperatingSystem, arch: Arch): Recipe | undefined {
    const system = systemFor(os, arch);
    return system && new Recipe(system, arch);
  }

  static allOf(os: OperatingSystem): Recipe[] {
    return architecturesOf(os).flatMap((arch) => Recipe.of(os, arch) ?? []);
  }

  get #upstreamArch(): string {
    return this.system.architectures?.[this.arch] ?? this.arch;
  }

  /** The entry's downloads, each with the path of its field. */
  get downloads(): [field: string, Download][] {
    const { image, files = {} } = this.system;
    return image ? [["image", image]] : Object.entries(files).map(([name, file]) => [`files.${name}`, file]);
  }

  /** The version that the entry itself keeps to. */
  get pin(): string | undefined {
    const { version } = this.system;
    return version !== undefined && isLiteral(version) ? version : undefined;
  }

  get readsIndex(): boolean {
    return /\{\{[^}]*\.index\b/.test(this.#sources);
  }

  /** Whether a version alone says where its files are, so that any version can be asked for. */
  get followsVersion(): boolean {
    return this.system.version !== undefined && /\{\{[^}]*\.version\b/.test(this.#sources) && !this.readsIndex;
  }

  /** Whether upstream may serve other files tomorrow for the same entry. */
  get mayChangeUpstream(): boolean {
    const { index, metadata } = this.system;
    const listed = this.downloads.some(([, file]) => file.checksums ?? file.signature ?? file.package);
    return index !== undefined || metadata !== undefined || listed;
  }

  /** Whether its URLs are the catalogue's own. In any others, all but the host may be a secret. */
  get isPublic(): boolean {
    const entry = catalogue().get(this.system.name);
    const builtIn = entry && Recipe.of(entry, this.arch);
    return builtIn?.id === this.id && builtIn.system.index === this.system.index;
  }

  version(known: Known): string {
    return this.#render("version", this.system.version ?? "", known, Version);
  }

  sha256(name: string, source: string, known: Known): string {
    return this.#render(name, source, known, field.sha256);
  }

  /** A URL, or a path under the assets folder. Only the entry, and never upstream, can choose such a path. */
  location(name: string, source: string, known: Known): string {
    const location = this.#render(name, source, known, field.diskImage);
    const fits = field.isUrl(location) ? URL.canParse(location) : !source.startsWith("{{") && name !== "repository";
    if (!fits) throw new Error(`the entry's ${name} must be an http or https URL`);
    return location;
  }

  #render(name: string, source: string, known: Known, schema: z.ZodType<string>): string {
    const data = Object.entries({ arch: this.#upstreamArch, ...known }).filter(([, value]) => value !== undefined);
    try {
      const { data: value, error } = schema.safeParse(
        renderText(parseTemplate(name, source), Object.fromEntries(data)),
      );
      if (error)
        throw new Error(`the entry's ${name} doesn't fit upstream's metadata: ${error.issues[0]?.message ?? ""}`);
      return value;
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      throw new Error(`the entry's ${name} doesn't fit upstream's metadata: ${error.reason}`, { cause: error });
    }
  }
}
