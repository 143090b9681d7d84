import { checkLength, replaceEach, spend } from "../limits.js";
import { fixed, type FunctionTable, integer, text } from "./signature.js";

/** Go maps one letter to one letter, so "ß" stays rather than become "SS". */
function upper(source: string): string {
  const all = source.toUpperCase();
  if (all.length === source.length) return all;
  return replaceEach(source, /\p{CWU}/gu, (letter) =>
    letter.toUpperCase().length > letter.length ? letter : letter.toUpperCase(),
  );
}

/** Unlike JavaScript, Go gives "İ" no second dot, and "Σ" no other form at the end of a word. */
const lower = (source: string): string =>
  replaceEach(source, /[İΣ]/g, (odd) => (odd === "Σ" ? "σ" : "i")).toLowerCase();

/** Before a capital that starts a word, and before digits that start one, as in `http2xx`. */
const wordStart =
  /(?<=[\p{Ll}\p{N}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|(?<=\p{L})(?=\p{N}{1,99}\p{Ll})(?<!\p{N}\p{Ll}{1,99})|[-_\s]/gu;

const joinWords = (joint: string, source: string): string => lower(replaceEach(source, wordStart, () => joint));

const camelCase = (source: string): string =>
  replaceEach(lower(source), /^[-_\s]*[^-_\s]|[-_\s][^-_\s]/gu, (start, { index }) =>
    upper(index === 0 ? start : start.slice(1)),
  );

function wrap(width: number, lineBreak: string, source: string, cutsWords: boolean): string {
  const most = Math.max(1, width);
  let result = "";
  let start = 0;
  while (source.length - start > most) {
    spend(0.25);
    if (source[start] === " ") {
      start++;
      continue;
    }
    let end = start + source.slice(start, start + most + 1).lastIndexOf(" ");
    if (end < start) end = cutsWords ? start + most : source.indexOf(" ", start);
    if (end < 0) break;
    if ((source.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    result += source.slice(start, end) + lineBreak;
    checkLength(result.length);
    start = source[end] === " " ? end + 1 : end;
  }
  return result + source.slice(start);
}

export const words: FunctionTable = {
  upper: fixed([text], upper),
  lower: fixed([text], lower),
  title: fixed([text], (source) => replaceEach(source, /(?<=^|[^\w\P{ASCII}]|\p{White_Space})\p{Ll}/gu, upper)),
  untitle: fixed([text], (source) => replaceEach(source, /(?<!\P{White_Space})\p{Lu}/gu, lower)),
  snakecase: fixed([text], (source) => joinWords("_", source)),
  kebabcase: fixed([text], (source) => joinWords("-", source)),
  camelcase: fixed([text], camelCase),
  plural: fixed([text, text, integer], (one, many, count) => (count === 1 ? one : many)),
  wrap: fixed([integer, text], (width, source) => wrap(width, "\n", source, false)),
  wrapWith: fixed([integer, text, text], (width, lineBreak, source) => wrap(width, lineBreak || "\n", source, true)),
};
