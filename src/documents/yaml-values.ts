// Replaces the yaml package's `toJS` and its check for duplicate keys. Those take quadratic time over aliases and keys,
// and count an alias as one value whatever it stands for.
import { isAlias, isMap, isScalar, isSeq } from "yaml";
import type { Alias, ParsedNode, Scalar, YAMLMap, YAMLSeq } from "yaml";
import { isMap as isFields } from "../match/condition.js";
import { MAX_TEXT_BYTES, MAX_VALUES, overLimit, TextFault } from "./limits.js";

export const QUOTE_ACTIONS = "a value that holds {{ must be in quotes";

interface Anchored {
  readonly node: ParsedNode;
  readonly value: unknown;
  readonly values: number;
  readonly characters: number;
}

function refuse(node: ParsedNode, message: string): never {
  throw new TextFault(node.range[0], message);
}

/** `[console=ttyS0,115200]` is two items to YAML, and one to its author. */
function splitArgument({ flow, items }: YAMLSeq): string | undefined {
  const plain = flow ? items.filter(isScalar).filter(({ type }) => type === "PLAIN") : [];
  for (const [index, { source = "", range }] of plain.entries()) {
    const next = plain[index + 1];
    const adjoins = range && next?.range?.[0] === range[1] + 1;
    if (adjoins && source.includes("=")) return `${source},${next.source ?? ""}`;
  }
  return undefined;
}

/** As numbers, 0644, 1.10 and a MAC such as 001122334455 would lose what was written. */
const asWritten = ({ value, source }: Scalar.Parsed): unknown =>
  typeof value === "number" && String(value) !== source ? source : value;

const DUPLICATE_HINTS = new Map([
  ...["kind", "name"].map((key) => [key, ". Is a --- line missing between two resources?"] as const),
  ["<<", ": to merge several maps, write <<: [*first, *second]"],
]);

/** Turns the documents of one text into values. They share one allowance, in which an alias counts as a copy. */
export class YamlValues {
  readonly targets = new Map<Alias, ParsedNode>();
  readonly #anchors = new Map<string, Anchored | "open">();
  #values = 0;
  #characters = 0;

  get exhausted(): boolean {
    return this.#values > MAX_VALUES || this.#characters > MAX_TEXT_BYTES;
  }

  /** Throws a TextFault for a document that is valid YAML, but can't be taken as it parses. */
  of(contents: ParsedNode | null): unknown {
    this.#anchors.clear();
    return this.#value(contents);
  }

  #spend(node: ParsedNode, values: number, characters: number): void {
    this.#values += values;
    this.#characters += characters;
    if (!this.exhausted) return;
    const over =
      this.#values > MAX_VALUES ? overLimit(MAX_VALUES, "values") : overLimit(MAX_TEXT_BYTES / 2 ** 20, "MiB");
    refuse(node, `${over}, counting each alias as a copy of its anchor`);
  }

  #value(node: ParsedNode | null): unknown {
    if (node === null) return null;
    if (isAlias(node)) return this.#alias(node);
    const [values, characters] = [this.#values, this.#characters];
    if (node.anchor) this.#anchors.set(node.anchor, "open");
    this.#spend(node, 1, isScalar(node) ? node.source.length : 0);
    const value = isMap(node) ? this.#map(node) : isSeq(node) ? this.#list(node) : asWritten(node);
    // An anchor of the same name inside this one came later, and stands.
    if (node.anchor && this.#anchors.get(node.anchor) === "open") {
      const size = { values: this.#values - values, characters: this.#characters - characters };
      this.#anchors.set(node.anchor, { node, value, ...size });
    }
    return value;
  }

  #alias(node: Alias.Parsed): unknown {
    const name = node.source;
    const anchored = this.#anchors.get(name);
    if (anchored === "open") refuse(node, `the alias *${name} is inside its own anchor`);
    // The name isn't quoted, since it may be a password.
    if (!anchored)
      refuse(node, "this alias has no anchor above it in its document. If the * starts a text, put that in quotes");
    this.#spend(node, anchored.values, anchored.characters);
    this.targets.set(node, anchored.node);
    return anchored.value;
  }

  #list(node: YAMLSeq.Parsed): unknown[] {
    const argument = splitArgument(node);
    if (argument)
      refuse(node, `YAML splits ${argument} at its comma: put it in quotes, or put a space after the comma`);
    return node.items.map((item) => this.#value(item));
  }

  #key(node: ParsedNode): string {
    const value = this.#value(node);
    if (isScalar(node)) return node.source;
    if (typeof value === "object") refuse(node, isMap(node) ? QUOTE_ACTIONS : "a key must be text: put it in quotes");
    return (value as string | number | boolean).toString();
  }

  #map(node: YAMLMap.Parsed): Record<string, unknown> {
    const given = new Set<string>();
    const entries = new Map<string, unknown>();
    for (const pair of node.items) {
      const key = this.#key(pair.key);
      if (given.has(key)) refuse(pair.key, `${key} is given twice${DUPLICATE_HINTS.get(key) ?? ""}`);
      given.add(key);
      const value = this.#value(pair.value);
      if (key !== "<<" || !isScalar(pair.key) || pair.key.type !== "PLAIN") {
        entries.set(key, value);
        continue;
      }
      for (const merged of [value].flat()) {
        if (!isFields(merged)) refuse(pair.key, "<< merges only maps, as in <<: *defaults");
        for (const [name, item] of Object.entries(merged)) if (!entries.has(name)) entries.set(name, item);
      }
    }
    return Object.fromEntries(entries);
  }
}
