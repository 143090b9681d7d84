import { Scalar } from "yaml";
import { checkLength } from "../limits.js";
import { isScalar, kindOf } from "../values.js";
import type { Draft } from "./draft.js";
import { indentLater, type Slot, type ValueSlot } from "./slots.js";

const stringTags = new Set([undefined, "!", "tag:yaml.org,2002:str"]);

/** Replaces the placeholders of one parsed scalar. What is filled in is never searched for placeholders again. */
export function fillScalar(node: Scalar.Parsed, draft: Draft): void {
  const [first] = draft.slotsIn(node.source);
  if (!first) return;
  if (!stringTags.has(node.tag)) throw first.source.error(first.offset, "a value can't have a tag other than !!str");
  const alone = first.kind === "value" && node.source.replace(draft.pattern, " ") === " ";
  if (alone && fillWhole(node, first)) return;
  const isBlock = node.type === Scalar.BLOCK_LITERAL || node.type === Scalar.BLOCK_FOLDED;
  node.source = first.source.at(first.offset, () =>
    isBlock ? fillBlock(node, draft) : fillText(node.source, draft, (slot) => textOf(slot, 0)),
  );
  node.value = node.source;
}

function fillWhole(node: Scalar.Parsed, slot: ValueSlot): boolean {
  if (slot.unquoted !== undefined) {
    // One kind of quote inside the other is meant to stay.
    const style = slot.text.startsWith('"') ? Scalar.QUOTE_DOUBLE : Scalar.QUOTE_SINGLE;
    if (node.type !== Scalar.PLAIN && node.type !== style) return false;
    Object.assign(node, { type: style, value: slot.unquoted, source: slot.unquoted });
    return true;
  }
  if (node.type !== Scalar.PLAIN || node.tag) return false;
  if (!isScalar(slot.value)) {
    throw slot.source.error(slot.offset, `this is ${kindOf(slot.value)}; insert it with toJson or toYaml`);
  }
  node.value = slot.value;
  node.source = slot.text;
  return true;
}

/** The parser has taken `blockIndent` spaces off the author's lines, so they come off what `indent` added too. */
const textOf = (slot: Slot, blockIndent: number): string =>
  slot.kind === "value" ? slot.text : indentLater(slot.text, slot.margin - blockIndent);

function fillText(text: string, draft: Draft, write: (slot: Slot, rest: number) => string): string {
  let length = text.length;
  return text.replace(draft.pattern, (placeholder, index: number) => {
    const filling = write(draft.slotOf(placeholder), text.length - index - placeholder.length);
    checkLength((length += filling.length));
    return filling;
  });
}

const firstIndent = (lines: string[]): number => lines.find((line) => /[^ \r]/.test(line))?.search(/[^ ]/) ?? 0;

function fillBlock(node: Scalar.Parsed, draft: Draft): string {
  const [header = "", ...lines] = draft.text.slice(node.range[0], node.range[1]).split("\n");
  const blockIndent = firstIndent(lines) - firstIndent(node.source.split("\n"));
  const keepsBreaks = /^.\d?\+/.test(header);
  const finalBreaks = node.source.endsWith("\n") ? 1 : 0;
  return fillText(node.source, draft, (slot, rest) => {
    if (keepsBreaks || rest !== finalBreaks) return textOf(slot, blockIndent);
    // At the block's end, indented text is chomped as if it had been parsed. A value loses nothing, but its own final
    // line break serves as the block's.
    if (slot.kind === "value") return finalBreaks > 0 && slot.text.endsWith("\n") ? slot.text.slice(0, -1) : slot.text;
    let end = slot.text.length;
    while (slot.text.charAt(end - 1) === "\n") end--;
    return textOf({ ...slot, text: slot.text.slice(0, end) }, blockIndent);
  });
}
