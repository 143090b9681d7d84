import { isMap } from "../match/condition.js";
import type { Source } from "../documents/documents.js";
import type { Path } from "../documents/problems.js";
import type { ImportResults, Origin } from "./results.js";

export const isEmpty = (value: unknown): boolean =>
  value === undefined ||
  value === null ||
  value === "" ||
  (typeof value === "object" && Object.values(value).every(isEmpty));

const fold = (key: string): string => key.toLowerCase().replaceAll("_", "");

/** A part of somebody else's document. It remembers what has been read, so that the rest can be named. */
export class Fields {
  readonly #children = new Map<string | number, Fields>();
  #taken = false;

  constructor(
    private readonly source: Source,
    private readonly results: ImportResults,
    readonly value: unknown = source.value,
    private readonly path: Path = [],
  ) {}

  get origin(): Origin {
    return this.source.locate(this.path);
  }

  get keys(): string[] {
    return isMap(this.value) ? Object.keys(this.value) : [];
  }

  /** The field at a dotted path. Letter case and underscores don't count: `allowPXE` is `allow_pxe`. */
  at(names: string): Fields {
    return names
      .split(".")
      .reduce<Fields>(
        (fields, name) => fields.child(fields.keys.find((key) => fold(key) === fold(name)) ?? name),
        this,
      );
  }

  child(key: string | number): Fields {
    const { source, results, value, path } = this;
    const inner =
      typeof value === "object" && value !== null && Object.hasOwn(value, key)
        ? (Reflect.get(value, key) as unknown)
        : null;
    const child = this.#children.get(key) ?? new Fields(source, results, inner ?? null, [...path, key]);
    this.#children.set(key, child);
    return child;
  }

  /** Returns the value, and marks all of it as read. */
  take(): unknown {
    this.#taken = true;
    return isEmpty(this.value) ? undefined : this.value;
  }

  text(): string | undefined {
    const value = this.take();
    if (typeof value === "string" || typeof value === "number" || typeof value === "boolean") return String(value);
    if (value !== undefined) this.fail("must be text");
    return undefined;
  }

  list(): Fields[] {
    if (Array.isArray(this.value)) return this.value.map((_item, index) => this.child(index));
    if (this.take() !== undefined) this.fail("must be a list");
    return [];
  }

  /** A map whose values are text. */
  pairs(): [string, string][] {
    if (!isMap(this.value) && this.take() !== undefined) this.fail("must be a map");
    return this.keys.map((key) => [key, this.child(key).text() ?? ""]);
  }

  get #name(): string {
    return this.path
      .map((part) => (typeof part === "number" ? "[]" : `.${part}`))
      .join("")
      .replace(/^\.(items\[\]\.)?/, "");
  }

  fail(message: string): void {
    this.results.fail(this.origin, `${this.#name} ${message}`.trim());
  }

  /** Notes that the field isn't carried over, unless it is absent or has been read. */
  noteSkipped(why?: string): void {
    if (!this.#taken && this.take() !== undefined)
      this.results.note(this.origin, `${this.#name} isn't carried over${why === undefined ? "" : `: ${why}`}`);
  }

  /** Notes each field below this one that nobody has read. */
  noteUnread(): void {
    if (this.#taken) return;
    if (this.#children.size === 0 || typeof this.value !== "object") return this.noteSkipped();
    for (const key of Array.isArray(this.value) ? this.value.keys() : this.keys) this.child(key).noteUnread();
  }
}

/** What the API server adds to every object says nothing about the machine. */
export function ignoreBookkeeping(object: Fields): void {
  for (const name of ["apiVersion", "kind"]) object.at(name).take();
  for (const name of [
    "creationTimestamp",
    "generation",
    "resourceVersion",
    "uid",
    "managedFields",
    "selfLink",
    "finalizers",
  ])
    object.at(`metadata.${name}`).take();
  object.at("metadata.namespace").noteSkipped("there are no namespaces");
}
