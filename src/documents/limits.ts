// What one file or request body may hold. The scans here build nothing, so they can go ahead of a parser.
import { CST, Lexer } from "yaml";
import { MAX_DEPTH, TOO_DEEP } from "../match/condition.js";
import type { Path } from "./problems.js";

export const MAX_TEXT_BYTES = 32 * 2 ** 20;
export const MAX_DOCUMENTS = 200_000;
export const MAX_VALUES = 2_000_000;
const MAX_TOKENS = 2_000_000;

/** Where parsing stops. It leaves room for the list or listing around a resource, whose own depth is judged later. */
export const MAX_NESTING = 2 * MAX_DEPTH;

export const overLimit = (limit: number, what: string): string =>
  `is over the limit of ${limit.toLocaleString("en-US")} ${what}`;

export const TOO_MANY_DOCUMENTS = `${overLimit(MAX_DOCUMENTS, "documents")}: split it`;

/** Why a text can't be read, and where in it. */
export class TextFault extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

/** The parser keeps a few hundred bytes for each token, even a blank line. */
export function limitYaml(text: string): void {
  if (text.length < MAX_DOCUMENTS) return;
  let [offset, tokens, documents] = [0, 0, 0];
  for (const token of new Lexer().lex(text)) {
    if (token === "---" && ++documents > MAX_DOCUMENTS) throw new TextFault(offset, TOO_MANY_DOCUMENTS);
    if (token !== CST.DOCUMENT && token !== CST.SCALAR && token !== CST.FLOW_END) offset += token.length;
    if (token !== CST.SCALAR && ++tokens > MAX_TOKENS)
      throw new TextFault(offset, `${overLimit(MAX_TOKENS, "YAML tokens (words, punctuation and spaces)")}: split it`);
  }
}

/** The line on which each item of a JSON list or listing starts. Undefined for a text that is plainly not JSON. */
export function limitJson(text: string): number[] | undefined {
  const itemLines: number[] = [];
  let [depth, values, line, quoted] = [0, 0, 1, false];
  let [listDepth, itemIsNext] = [0, false];
  for (let at = 0; at < text.length; at++) {
    const character = text.charAt(at);
    if (quoted) {
      if (character === "\\") at++;
      quoted = character !== '"';
    } else if (character === "\n") line++;
    else if (character !== " " && character !== "\t") {
      if (character === "'" || character === "#" || (depth === 0 && values > 0)) return undefined;
      if (itemIsNext) itemLines.push(line);
      if (character === '"') quoted = true;
      else if (character === "]" || character === "}") listDepth = depth-- === listDepth ? 0 : listDepth;
      else if (character === "[" || character === "{" || character === ",") {
        if (character !== "," && ++depth > MAX_NESTING) throw new TextFault(at, TOO_DEEP);
        if (++values > MAX_VALUES) throw new TextFault(at, `${overLimit(MAX_VALUES, "values")}: split it`);
      }
      if (character === "[" && (depth === 1 || (depth === 2 && followsItemsKey(text, at)))) listDepth = depth;
      itemIsNext = depth === listDepth && (character === "[" || character === ",");
    }
  }
  return itemLines;
}

const followsItemsKey = (text: string, at: number): boolean =>
  /"items"\s*:\s*$/.test(text.slice(Math.max(0, at - 40), at));

/** The path of the first list or map that is nested too deeply. */
export function tooDeep(value: unknown, levels = MAX_DEPTH): Path | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  if (levels === 0) return [];
  const items = value as Record<string | number, unknown>;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const path = tooDeep(items[key], levels - 1);
    if (path) return [key, ...path];
  }
  return undefined;
}
