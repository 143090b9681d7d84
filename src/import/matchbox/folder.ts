import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, extname, join, resolve } from "node:path";
import { isMap } from "../../match/condition.js";
import { readDocuments } from "../../documents/documents.js";
import { Fields } from "../fields.js";
import { Unconvertible, type ImportResults, type Origin } from "../results.js";
import { holdsPlaceholder } from "../terraform.js";
import { macFrom } from "../values.js";

export type ReadText = (file: string) => string;

/** Matchbox's kinds of config. Each is both a URL path and a folder's name. */
export const CONFIG_KINDS = ["ignition", "generic", "cloud"] as const;
export type ConfigKind = (typeof CONFIG_KINDS)[number];

export interface Group {
  readonly id: string;
  readonly origin: Origin;
  readonly profile: string;
  readonly selector: ReadonlyMap<string, string>;
  /** Its metadata and selector, as Matchbox gives them to a template. */
  readonly vars: Readonly<Record<string, unknown>>;
}

export interface Profile {
  readonly id: string;
  readonly origin: Origin;
  readonly kernel: string;
  readonly initrd: readonly string[];
  readonly args: readonly string[];
  readonly configs: Readonly<Partial<Record<ConfigKind, string>>>;
}

const MAX_SELECTORS = 10_000;

const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
const entriesOf = (folder: string): string[] =>
  isFolder(folder)
    ? readdirSync(folder)
        .filter((name) => !name.startsWith("."))
        .sort()
        .map((name) => join(folder, name))
    : [];

/** The data folder, if `path` is one, or is one of several sets of groups in it. */
export function matchboxRootOf(path: string): string | undefined {
  const candidates = [path, ...(basename(dirname(resolve(path))) === "groups" ? [join(path, "../..")] : [])];
  return candidates.find((root) => isFolder(join(root, "profiles")) && isFolder(join(root, "groups")));
}

const selectorText = ({ selector }: Group): string =>
  Array.from(selector, (pair) => pair.join("="))
    .sort()
    .join();

/** Matchbox tries the groups with the most selectors first, and among those the last in the alphabet. */
const byPrecedence = (a: Group, b: Group): number =>
  b.selector.size - a.selector.size ||
  Number(selectorText(a) < selectorText(b)) - Number(selectorText(a) > selectorText(b));

/** A Matchbox data folder. It remembers which files were asked for, so that the rest can be named. */
export class MatchboxFolder {
  readonly #texts = new Map<string, string>();
  readonly #profiles = new Map<string, Profile | undefined>();

  constructor(
    readonly root: string,
    private readonly readText: ReadText,
    private readonly results: ImportResults,
  ) {}

  /**
   * The sets of groups, each in order of precedence. A folder under groups/ is a set of its own, as in Matchbox's
   * examples.
   */
  groupSets(path: string): Group[][] {
    const folder = path === this.root ? join(path, "groups") : path;
    const entries = entriesOf(folder);
    const own = entries.filter((entry) => !isFolder(entry));
    const inner = entries.filter(isFolder);
    const setOf = (files: readonly string[], prefix = ""): Group[] =>
      files.flatMap((file) => this.#group(file, prefix)).sort(byPrecedence);
    if (own.length === 0)
      return inner.map((set) =>
        setOf(
          entriesOf(set).filter((entry) => !isFolder(entry)),
          `${basename(set)}-`,
        ),
      );
    for (const file of inner)
      this.results.note({ file }, "Matchbox doesn't read this folder either. Import it by itself if it is wanted");
    return [setOf(own)];
  }

  profile(id: string): Profile {
    if (!this.#profiles.has(id)) this.#profiles.set(id, this.#readProfile(id));
    const profile = this.#profiles.get(id);
    if (!profile) throw new Unconvertible(`there is no profile "${id}"`);
    return profile;
  }

  config(kind: ConfigKind, name: string): { text: string; file: string } {
    const file = this.#inside(kind, name);
    if (!existsSync(file)) throw new Unconvertible(`there is no file ${file}`);
    return { text: this.#read(file), file };
  }

  noteUnused(): void {
    for (const file of ["profiles", ...CONFIG_KINDS].flatMap((name) => entriesOf(join(this.root, name))))
      if (!this.#texts.has(file) && !isFolder(file))
        this.results.note({ file }, "no group that was imported uses it, so it isn't carried over");
  }

  /** As in Matchbox, a name can't lead out of its folder. */
  #inside(folder: string, name: string): string {
    return join(this.root, folder, join("/", name));
  }

  #read(file: string): string {
    const text = this.#texts.get(file) ?? this.readText(file);
    this.#texts.set(file, text);
    return text;
  }

  #fields(file: string): Fields | undefined {
    const known = this.results.problems.length;
    const [source] = readDocuments(this.#read(file), file, this.results.problems);
    if (source && isMap(source.value)) return new Fields(source, this.results);
    if (this.results.problems.length === known) this.results.fail({ file }, "must be a JSON object");
    return undefined;
  }

  #group(file: string, prefix: string): Group[] {
    if (extname(file).toLowerCase() !== ".json") {
      this.results.note({ file }, "isn't a group's .json file, so it isn't carried over");
      return [];
    }
    const fields = this.#fields(file);
    if (!fields) return [];
    const selectors = this.#selectors(fields.at("selector"));
    const metadata = this.#metadata(fields.at("metadata"));
    const id = prefix + (fields.at("id").text() ?? basename(file, extname(file)));
    const profile = fields.at("profile").text() ?? "";
    fields.at("name").noteSkipped("resources have no titles");
    fields.noteUnread();
    return selectors.map((pairs) => {
      const vars = { ...metadata, ...Object.fromEntries(pairs) };
      return { id, origin: { file }, profile, selector: new Map(pairs), vars };
    });
  }

  /** A list means any of its items, so there is a selector for each. */
  #selectors(fields: Fields): [string, string][][] {
    if (fields.keys.length === 0) return [fields.pairs()];
    let selectors: [string, string][][] = [[]];
    for (const name of fields.keys) {
      const key = name.toLowerCase();
      const values = this.#selectorValues(key, fields.child(name));
      if (selectors.length * values.length > MAX_SELECTORS) {
        fields.fail(`has lists that make over ${MAX_SELECTORS.toLocaleString("en-US")} combinations`);
        return [];
      }
      selectors = selectors.flatMap((pairs) => values.map((value): [string, string][] => [...pairs, [key, value]]));
    }
    return selectors;
  }

  #selectorValues(key: string, fields: Fields): string[] {
    const items = Array.isArray(fields.value) ? fields.list() : [fields];
    if (items.length === 0) fields.fail("is an empty list, which selects nothing");
    if (items.length > 1 && key === "mac")
      this.results.note(fields.origin, "each MAC of the list is taken for a machine: join those that are one's NICs");
    const values = items.flatMap((item) => {
      const problems = this.results.problems.length;
      const text = item.text() ?? "";
      if (this.results.problems.length > problems) return [];
      return key === "mac" ? (macFrom(text, item.origin, this.results) ?? []) : text;
    });
    return [...new Set(values)];
  }

  #metadata(fields: Fields): Record<string, unknown> {
    if (fields.take() !== undefined && !isMap(fields.value)) fields.fail("must be a map");
    const unfilled = fields.keys.filter((key) => holdsPlaceholder(fields.child(key).value));
    for (const key of unfilled)
      fields.child(key).noteSkipped("it is a placeholder that Terraform never filled in. Give the rule that var");
    const filled = fields.keys.filter((key) => !unfilled.includes(key));
    return Object.fromEntries(filled.map((key) => [key, fields.child(key).value]));
  }

  #readProfile(id: string): Profile | undefined {
    const file = this.#inside("profiles", `${id}.json`);
    const fields = existsSync(file) ? this.#fields(file) : undefined;
    if (!fields) return undefined;
    const texts = (name: string): string[] =>
      fields
        .at(name)
        .list()
        .flatMap((item) => item.text() ?? []);
    const configs = Object.fromEntries(CONFIG_KINDS.map((kind) => [kind, fields.at(`${kind}_id`).text()]));
    const boot = {
      kernel: fields.at("boot.kernel").text() ?? "",
      initrd: texts("boot.initrd"),
      args: texts("boot.args"),
    };
    fields.at("id").take();
    fields.at("name").noteSkipped("resources have no titles");
    fields.noteUnread();
    return { id, origin: { file }, ...boot, configs };
  }
}
