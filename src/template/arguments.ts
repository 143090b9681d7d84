import { execute, joinPieces, type Piece, type RenderOptions } from "./execute.js";
import type { Template } from "./syntax/tree.js";

type Rule = readonly [pattern: RegExp, what: string];

const neverAllowed: Rule[] = [
  [/[\n\r]/, "a line break"],
  [/\p{Cc}/u, "a control character"],
  [/[^ -~]/, "a character outside ASCII"],
  // At the end of a line, it would join the next one.
  [/\\/, "a backslash"],
];

const allowedByRaw: Rule[] = [
  [/ /, "a space (raw allows several arguments)"],
  [/["'`]/, "a quote"],
  [/[${}]/, "a $ or a brace"],
];

/** How much of the text before a value is searched for an unfinished `${name`. */
const lookBehind = 256;

/** Renders part of a boot script. iPXE has no quoting, so a value that would leave its argument is an error. */
export function renderArguments(template: Template, data: unknown, options: RenderOptions = {}): string {
  const pieces = execute(template, data, options);
  const text = joinPieces(pieces);
  let start = 0;
  for (const piece of pieces) {
    const end = start + piece.text.length;
    const problem =
      piece.action &&
      (problemWithin(piece) ??
        problemBetween(text.slice(Math.max(0, start - lookBehind), start), piece.text, text.slice(end, end + 2)));
    if (problem) throw piece.source.error(piece.offset, `this value would break out of its boot argument: ${problem}`);
    start = end;
  }
  return text;
}

function problemWithin({ text, action }: Piece): string | undefined {
  const rules = action?.result.call?.name === "raw" ? neverAllowed : [...neverAllowed, ...allowedByRaw];
  const broken = rules.find(([pattern]) => pattern.test(text));
  return broken && `it holds ${broken[1]}`;
}

/** What the value spells together with its neighbours. An empty value counts too, as it lets them touch. */
function problemBetween(before: string, value: string, after: string): string | undefined {
  if (before.endsWith("\\")) return "it follows a backslash";
  // Digits are let into a name for the sake of `${net{{ $i }}/mac}`.
  if (/\$\w*$/.test(before) || (/\$\{[^}\s]*$/.test(before) && !/^\d+$/.test(value))) {
    return "it would name a variable of the boot loader";
  }
  const previous = before.slice(-1) || " ";
  const next = after.charAt(0);
  const operator = /\|\||&&/.exec(previous + value + next);
  if (operator) return `it makes ${operator[0]}`;
  if (/\s#/.test(previous + value + next)) return "it makes a word start with #";
  const surrounded = ` ${before}`.slice(-2) + value + `${after} `.slice(0, 2);
  return /\s;\s/.test(surrounded) ? "it makes a lone ;" : undefined;
}
