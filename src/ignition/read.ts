import { isMap, isScalar, isSeq, type YAMLMap, type YAMLSeq } from "yaml";
import { pathTo, type Dialect, type Findings, type Origin, type Place } from "./findings.js";
import { EXPECTED, readScalar } from "./scalars.js";
import type { SectionShape, Shape, ValueOf } from "./shape.js";
import { hasFeature, isNewerSpec } from "./specs.js";
import { closestName, oneOf } from "../text/spelling.js";
import { isNull, offsetOf, type Tree } from "./tree.js";

/**
 * Reads a document into plain data under Ignition's names. What doesn't fit the shape is reported and left out, so the
 * data always has the shape's type. An Ignition null is kept as a key whose value is undefined.
 */
export function readConfig<S extends SectionShape>(tree: Tree, shape: S, findings: Findings): ValueOf<S> {
  return new Reader(tree, findings).section(tree.root, shape, { path: "", offset: offsetOf(tree.root) }) as ValueOf<S>;
}

class Reader {
  readonly #tree: Tree;
  readonly #findings: Findings;
  /** Butane leaves out what is null or empty. An Ignition config is passed on as it is. */
  readonly #dropsEmpty: boolean;
  readonly #empty = new Set<unknown>();

  constructor(tree: Tree, findings: Findings) {
    this.#tree = tree;
    this.#findings = findings;
    this.#dropsEmpty = findings.dialect.language === "butane";
  }

  section(map: YAMLMap, shape: SectionShape, place: Place): object {
    const { dialect } = this.#findings;
    const data: Record<string, unknown> = {};
    const origin = this.#findings.track(data, place);

    for (const [name, pair] of this.#tree.fields(map)) {
      const keyPlace = { path: pathTo(place.path, name), offset: offsetOf(pair.key) };
      const field = shape.names[dialect.language].get(name);
      if (!field) {
        this.#unknownField(name, shape, origin, keyPlace);
        continue;
      }

      const { key, shape: wanted } = field;
      const node = this.#tree.resolve(pair.value);
      const lack = whyLacking(wanted, dialect);
      if (lack) {
        this.#findings.error(keyPlace, lack);
        origin.unread.add(key);
      } else if (isNull(node)) {
        if (!this.#dropsEmpty) data[key] = undefined;
      } else {
        const valuePlace = { path: keyPlace.path, offset: offsetOf(pair.value) };
        const value = this.#value(node, wanted, valuePlace);
        origin.members.set(key, valuePlace);
        if (value === undefined) origin.unread.add(key);
        else if (!this.#empty.has(value)) data[key] = value;
      }
    }

    if (this.#dropsEmpty && origin.unread.size === 0 && Object.keys(data).length === 0) this.#empty.add(data);
    return data;
  }

  #list(sequence: YAMLSeq, shape: Shape, place: Place): unknown[] {
    const items: unknown[] = [];
    const origin = this.#findings.track(items, place);
    sequence.items.forEach((written, index) => {
      const node = this.#tree.resolve(written);
      if (this.#dropsEmpty && isNull(node)) return;
      const itemPlace = { path: `${place.path}[${index}]`, offset: offsetOf(written) ?? place.offset };
      const value = this.#value(node, shape, itemPlace);
      if (value === undefined) return;
      origin.members.set(items.length, itemPlace);
      items.push(value);
    });
    if (this.#dropsEmpty && items.length === 0) this.#empty.add(items);
    return items;
  }

  /** Undefined when the value is reported instead. */
  #value(node: unknown, shape: Shape, place: Place): unknown {
    let problem: string;
    if (shape.kind === "section") {
      if (isMap(node)) return this.section(node, shape, place);
      problem = `must be a map of fields, not ${describe(node)}`;
    } else if (shape.kind === "list") {
      if (isSeq(node)) return this.#list(node, shape.item, place);
      problem = `must be a list, not ${describe(node)}`;
    } else if (isScalar(node) && !isNull(node)) {
      const reading = readScalar(node, shape.kind, this.#findings.dialect.language);
      if ("value" in reading) return reading.value;
      problem = reading.problem;
    } else {
      problem = `must be ${EXPECTED[shape.kind]}, not ${describe(node)}`;
    }
    this.#findings.error(place, problem);
    return undefined;
  }

  #unknownField(name: string, shape: SectionShape, origin: Origin, place: Place): void {
    // A slip in quoting or indentation can make a key of a password hash or of a file's line.
    if (!/^[\w-]{1,40}$/.test(name)) {
      this.#findings.error({ path: origin.path, offset: place.offset }, "has a key that is not a field name");
      return;
    }

    const { dialect } = this.#findings;
    const { language } = dialect;
    const names = shape.names[language];
    if (language === "ignition" && shape.names.butane.get(name)?.shape.sugar) {
      this.#findings.error(place, "is a Butane field, which Ignition doesn't read");
      return;
    }

    const closest = closestName(name, names.keys());
    if (closest) {
      origin.unread.add(names.get(closest)?.key ?? closest);
      this.#findings.error(place, `unknown field. Did you mean "${closest}"?`);
      return;
    }
    const usable = [...names].filter(([, { shape: field }]) => !whyLacking(field, dialect)).map(([known]) => known);
    this.#findings.error(place, `unknown field. Expected ${oneOf(usable)}`);
  }
}

function whyLacking({ since, variants }: Shape, dialect: Dialect): string | undefined {
  if (variants && dialect.variant) {
    const { name, version } = dialect.variant;
    const first = variants[name];
    if (!first) return `is not in any stable version of the ${name} variant`;
    if (isNewerSpec(first, version)) return `needs ${name} ${first} or later`;
  }
  return since && !hasFeature(dialect.spec, since) ? `needs ${dialect.versionFor(since)}` : undefined;
}

function describe(node: unknown): string {
  if (isNull(node)) return "null";
  if (isScalar(node)) return "a single value";
  return isSeq(node) ? "a list" : "a map";
}
