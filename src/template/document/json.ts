import { limits } from "../limits.js";
import type { Draft } from "./draft.js";
import { indentLater, type Part } from "./slots.js";

/** Inserts every structure slot that is outside a string. */
export function placeInJson(parts: readonly Part[]): void {
  let inString = false;
  const follow = (text: string): void => {
    for (const [sign] of text.matchAll(/\\.|"/gs)) if (sign === '"') inString = !inString;
  };
  const place = (part: Part): void => {
    if (part.kind === "text") follow(part.text);
    if (part.kind !== "structure") return;
    part.maybeComment = false;
    if (inString) {
      Object.assign(part, { text: part.lead + indentLater(part.text, part.margin), lead: "", margin: 0 });
    } else {
      part.inserted = part.form === "yaml" ? part.json : part.text;
      follow(part.inserted);
    }
  };
  for (const part of parts) part.source.at(part.offset, () => place(part));
}

/**
 * Holds the draft to RFC 8259, with a placeholder as one more kind of value. YAML would let comments, single quotes
 * and trailing commas through, and `JSON.parse` doesn't always say where it stopped.
 */
export function checkJson(draft: Draft): void {
  const { text } = draft;
  const space = /[ \t\r\n]*/y;
  const bare = new RegExp(
    `true|false|null|-?(?:0|[1-9]\\d*)(?:\\.\\d+)?(?:[eE][+-]?\\d+)?|${draft.pattern.source}`,
    "y",
  );
  const stringPart = /[ !#-[\]-\uffff]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4}/y;
  let position = 0;

  const skip = (pattern: RegExp): boolean => {
    pattern.lastIndex = position;
    if (!pattern.test(text)) return false;
    position = pattern.lastIndex;
    return true;
  };
  const accept = (sign: string): boolean => {
    skip(space);
    if (!text.startsWith(sign, position)) return false;
    position++;
    return true;
  };
  const fail = (reason: string): never => {
    throw draft.error(position, `invalid JSON: ${reason}`);
  };
  const string = (): boolean => {
    if (!accept('"')) return false;
    while (text.charAt(position) !== '"') {
      if (!skip(stringPart)) fail("the string is not closed, or holds a control character or an unknown escape");
    }
    position++;
    return true;
  };
  const members = (closer: string, member: () => void): void => {
    if (accept(closer)) return;
    do member();
    while (accept(","));
    if (!accept(closer)) fail(`expected a comma or ${closer}`);
  };
  const value = (depth: number): void => {
    if (depth > limits.depth) fail(`nested over ${limits.depth} levels deep`);
    if (accept("[")) members("]", () => value(depth + 1));
    else if (accept("{")) members("}", () => pair(depth + 1));
    else if (!string() && !skip(bare)) fail("expected a value");
  };
  const pair = (depth: number): void => {
    if (!string()) fail("expected a key in double quotes");
    if (!accept(":")) fail("expected a colon");
    value(depth);
  };

  value(0);
  skip(space);
  if (position < text.length) fail("there is more after the document's end");
}
