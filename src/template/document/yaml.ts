import { CST, Lexer } from "yaml";
import type { Source } from "../error.js";
import type { Budget } from "../limits.js";
import { Draft, isStructure, type Placeholder } from "./draft.js";
import { indentLater, type Part, type StructureSlot } from "./slots.js";

interface Lexeme {
  kind: "plain" | "comment" | "other";
  start: number;
  end: number;
  inFlow: boolean;
}

type Candidate = Placeholder & { slot: StructureSlot };

/**
 * Inserts every structure slot that stands where YAML expects a node. One inside a quoted string, a block scalar or a
 * comment stays a placeholder. An insertion can change how later text reads, so the draft is read until none is left.
 */
export function placeInYaml(source: Source, parts: readonly Part[], budget: Budget): Draft {
  for (;;) {
    const draft = new Draft(source, parts);
    if (!placeSome(draft, budget)) return draft;
  }
}

function placeSome(draft: Draft, budget: Budget): boolean {
  const { text } = draft;
  const waiting = draft.placeholders.filter(isStructure).reverse();
  let changed = false;
  for (const lexeme of lexemes(text)) {
    if (waiting.length === 0) break;
    budget.spend(0.25);
    // The end of what has been inserted into this lexeme. The lexer took it for the start of a plain scalar, so if the
    // author's text goes on in a later line, all that follows was misread.
    let insertedUntil: number | undefined;
    const misread = (until: number): boolean =>
      insertedUntil !== undefined && /\n[ \t\r]*\S/.test(text.slice(insertedUntil, until));
    for (let next = waiting.at(-1); next && next.start < lexeme.end; next = waiting.at(-1)) {
      if (misread(next.start)) return true;
      budget.spend();
      waiting.pop();
      const { slot } = next;
      if (slot.maybeComment && lexeme.kind !== "comment") {
        slot.maybeComment = false;
        changed = true;
        if (slot.lead !== "") return true;
      }
      if (slot.form === "yaml") alignWithFirstLine(text, next);
      if (lexeme.kind !== "plain" || !standsAsNode(text, next, lexeme)) continue;
      slot.inserted = insertion(text, next, lexeme);
      insertedUntil = next.end;
      changed = true;
    }
    if (misread(lexeme.end)) return true;
  }
  return changed;
}

function* lexemes(text: string): Generator<Lexeme> {
  let start = 0;
  let flowDepth = 0;
  let scalar: Lexeme["kind"] | undefined;
  let afterBlockHeader = false;
  for (const token of new Lexer().lex(text)) {
    // The lexer announces an unquoted scalar with a marker; the text after that could pass for any other token.
    const type = scalar ? undefined : CST.tokenType(token);
    if (type === "scalar") {
      scalar = afterBlockHeader ? "other" : "plain";
      afterBlockHeader = false;
    } else if (type !== "doc-mode" && type !== "flow-error-end") {
      if (type === "block-scalar-header") afterBlockHeader = true;
      if (type === "flow-map-start" || type === "flow-seq-start") flowDepth++;
      if (type === "flow-map-end" || type === "flow-seq-end") flowDepth--;
      const end = start + token.length;
      yield { kind: scalar ?? (type === "comment" ? "comment" : "other"), start, end, inFlow: flowDepth > 0 };
      start = end;
      scalar = undefined;
    }
  }
}

const lineBefore = (text: string, offset: number): string =>
  offset === 0 ? "" : text.slice(text.lastIndexOf("\n", offset - 1) + 1, offset);

/** Only indentation and the dashes of list items come before it on its line. */
const opensLine = (text: string, offset: number): boolean => /^ *(- +)*$/.test(lineBefore(text, offset));

/** The lines of `toYaml` only mean what they should when they start in one column. */
function alignWithFirstLine(text: string, { slot, start }: Candidate): void {
  if (opensLine(text, start)) slot.margin = lineBefore(text, start).length;
}

/** In `run: echo {{ toJson .x }}` the author wants text. Only `raw` is inserted in the middle of a scalar. */
function standsAsNode(text: string, { slot, start, end }: Candidate, lexeme: Lexeme): boolean {
  if (slot.form === "raw") return true;
  // Within brackets, a new line may continue a plain scalar, where a value's commas and colons would count.
  const first = start === lexeme.start || (!lexeme.inFlow && opensLine(text, start));
  return first && (slot.form === "indented" || /^[ \t\r]*(\n|$)/.test(text.slice(end, lexeme.end)));
}

function insertion(text: string, candidate: Candidate, lexeme: Lexeme): string {
  const { slot, start } = candidate;
  if (slot.form === "raw" || slot.form === "indented") return indentLater(slot.text, slot.margin);
  const asBlock = slot.form === "yaml" && !lexeme.inFlow && opensLine(text, start);
  if (asBlock && /^[[{]../.test(slot.json)) return indentLater(slot.text, slot.margin);
  // `[]` or `{}` is a syntax error among the author's own items or keys, where it means that there is nothing to add.
  if (asBlock && ["[]", "{}", "null"].includes(slot.json) && hasSiblings(text, candidate)) return "";
  return slot.json;
}

/** How far around an empty collection its siblings are looked for, past comments and blank lines. */
const reach = 4096;

function hasSiblings(text: string, { start, end }: Candidate): boolean {
  const prefix = lineBefore(text, start);
  if (prefix.includes("-")) return false;
  const isContent = (line: string): boolean => !/^\s*(#|$)|^---/.test(line);
  const above = text
    .slice(Math.max(0, start - reach), start)
    .split("\n")
    .findLast(isContent);
  const below = text
    .slice(end, end + reach)
    .split("\n")
    .slice(1)
    .find(isContent);
  const columnOf = (line: string | undefined, lead: RegExp): number => (line ? (lead.exec(line)?.[0].length ?? 0) : -1);
  return Math.max(columnOf(above, /^ *(- +(?=[^\s#]))*/), columnOf(below, /^ */)) >= prefix.length;
}
