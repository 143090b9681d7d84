import { isAlias, isMap, isPair, isScalar, isSeq, type Pair, type ParsedNode } from "yaml";
import { limits } from "../limits.js";
import type { Draft } from "./draft.js";
import { fillScalar } from "./fill.js";

/** What a node adds to the size of the document, besides its text. */
const nodeWeight = 16;
const mostAliases = 1000;

export const valueAsKey =
  "a value can't be a key, or stand among keys or items. Insert structure with toYaml, toJson, indent, nindent or raw";

/** Fills every scalar, and checks keys, aliases and the size that the document has with its aliases expanded. */
export class NodeFiller {
  /** An anchor has no size while its node is still being read. */
  private readonly anchors = new Map<string, { node: ParsedNode; size?: number }>();
  private size = 0;
  private aliases = 0;

  constructor(private readonly draft: Draft) {}

  fill(node: ParsedNode | null, depth = 0): void {
    if (!node) return;
    const { draft } = this;
    const [offset] = node.range;
    if (depth > limits.depth) throw draft.error(offset, `the document is nested over ${limits.depth} levels deep`);
    const [named] = draft.slotsIn(isAlias(node) ? node.source : (node.anchor ?? ""));
    if (named)
      throw named.source.error(named.offset, "a value can't name an anchor or alias; put the string in quotes");
    // Comments would still hold placeholders.
    node.comment = node.commentBefore = undefined;

    const before = this.size;
    const anchor: { node: ParsedNode; size?: number } = { node };
    if (node.anchor) this.anchors.set(node.anchor, anchor);
    this.size += nodeWeight;
    if (isAlias(node)) {
      this.size += this.sizeBehind(node.source, offset);
    } else if (isScalar(node)) {
      fillScalar(node, draft);
      this.size += node.source.length;
    } else if (isMap(node)) {
      this.fillPairs(node.items, depth + 1);
    } else {
      for (const item of node.items) {
        if (isPair<ParsedNode, ParsedNode | null>(item)) this.fillPairs([item], depth + 1);
        else this.fill(item, depth + 1);
      }
    }
    anchor.size = this.size - before;
    if (this.size > 2 * limits.characters) throw draft.error(offset, "the document is too large, counting its aliases");
  }

  private sizeBehind(name: string, offset: number): number {
    const anchor = this.anchors.get(name);
    if (!anchor) throw this.draft.error(offset, "this alias has no anchor before it");
    if (anchor.size === undefined) throw this.draft.error(offset, "this alias is inside its own anchor");
    if (++this.aliases > mostAliases) throw this.draft.error(offset, `there are over ${mostAliases} aliases`);
    return anchor.size;
  }

  private fillPairs(pairs: Pair<ParsedNode, ParsedNode | null>[], depth: number): void {
    const { draft } = this;
    const seen = new Set<string>();
    for (const { key, value } of pairs) {
      const [start, end] = key.range;
      // An alias could lead to a value.
      if (!isScalar(key)) throw draft.error(start, "a key can't be a list, a map or an alias");
      const [slot] = draft.slotsIn(key.source);
      if (slot) throw slot.source.error(slot.offset, valueAsKey);
      const merges = key.source === "<<" && key.type === "PLAIN";
      const name = String(key.value);
      if (seen.has(name) && !merges) {
        throw draft.error(
          start,
          `${draft.holdsData(start, end - 1) ? "an inserted key" : `the key "${name}"`} appears twice`,
        );
      }
      seen.add(name);
      this.fill(key, depth);
      this.fill(value, depth);
      if (merges && !this.isMergeable(value)) throw draft.error(start, "<< merges only a map or a list of maps");
    }
  }

  private isMergeable(value: ParsedNode | null): boolean {
    const resolve = (node: unknown): unknown => (isAlias(node) ? this.anchors.get(node.source)?.node : node);
    const target = resolve(value);
    return (isSeq(target) ? target.items : [target]).every((item) => isMap(resolve(item)));
  }
}
