import { Fault, type Source } from "../error.js";
import type { Piece, Result } from "../execute.js";
import { checkLength } from "../limits.js";
import { print } from "../print.js";

/** Where something is in the author's source. */
export interface Origin {
  source: Source;
  offset: number;
}

export interface AuthorText extends Origin {
  kind: "text";
  text: string;
}

/** An action's output that stays inside one scalar, whatever it holds. */
export interface ValueSlot extends Origin {
  kind: "value";
  text: string;
  value: unknown;
  /** The string before `quote` or `squote` wrapped it. */
  unquoted: string | undefined;
}

/** The output of a function that inserts structure, unless it turns out to be inside a string or a comment. */
export interface StructureSlot extends Origin {
  kind: "structure";
  /** `yaml` and `json` are serialized data; `indented` and `raw` are any text. */
  form: "yaml" | "json" | "indented" | "raw";
  /** Serialized data as one line of JSON, which fits anywhere in either syntax. */
  json: string;
  text: string;
  /** What `indent` or `nindent` puts before the first line of `text`. */
  lead: string;
  /** The spaces before each later line. */
  margin: number;
  /** The action may be commented out, and then its `lead` must not end the comment. */
  maybeComment: boolean;
  /** What takes the placeholder's place in the document, once the slot is known to be outside any string. */
  inserted?: string;
}

export type Slot = ValueSlot | StructureSlot;
export type Part = AuthorText | Slot;

const forms = new Map<string | undefined, StructureSlot["form"]>([
  ["toYaml", "yaml"],
  ["toJson", "json"],
  ["toRawJson", "json"],
  ["toPrettyJson", "json"],
  ["raw", "raw"],
]);

export function indentLater(text: string, margin: number): string {
  if (margin <= 0) return text;
  const lines = text.split("\n");
  checkLength(text.length + margin * (lines.length - 1));
  return lines.join(`\n${" ".repeat(margin)}`);
}

/** Sorts the pieces by the outermost function of their action. `margin` is that of an `include | indent` around them. */
export function* partsOf(pieces: readonly Piece[], margin = 0): Generator<Part> {
  for (const { text, source, offset, action } of pieces) {
    if (!action) {
      yield* authorLines({ kind: "text", text, source, offset }, margin);
      continue;
    }
    const { result, followsHash } = action;
    const { name, args = [] } = result.call ?? {};
    const indents = name === "indent" || name === "nindent";
    const content = (indents ? args[1] : undefined) ?? result;
    const width = indents ? Number(args[0]?.value) : 0;
    const lead = (name === "nindent" ? `\n${" ".repeat(margin)}` : "") + " ".repeat(width);
    const form = forms.get(content.call?.name) ?? (indents ? "indented" : undefined);
    if (content.pieces) {
      yield { kind: "text", text: lead, source, offset };
      yield* partsOf(content.pieces, margin + width);
    } else if (form) {
      if (form === "indented") source.at(offset, () => refuseFlattened(content));
      const body = print(content.value);
      const json = content.json ?? (form === "json" ? body.replace(/\n */g, "") : "");
      yield {
        kind: "structure",
        source,
        offset,
        form,
        json,
        text: body,
        lead,
        margin: margin + width,
        maybeComment: followsHash,
      };
    } else {
      yield { kind: "value", source, offset, text, value: result.value, unquoted: unquoted(result) };
    }
  }
}

function* authorLines(part: AuthorText, margin: number): Generator<AuthorText> {
  let { offset } = part;
  for (const line of margin === 0 ? [part.text] : part.text.split(/(?<=\n)/)) {
    yield { ...part, text: line.endsWith("\n") ? line + " ".repeat(margin) : line, offset };
    offset += line.length;
  }
}

/** After `include | trim`, say, nothing tells the included template's values from its text. */
function refuseFlattened(result: Result): void {
  if (result.pieces) throw new Fault("pipe include straight into indent or nindent, so that its values stay values");
  if (result.call?.name.startsWith("trim")) result.call.args.forEach(refuseFlattened);
}

function unquoted({ call }: Result): string | undefined {
  if (!call) return undefined;
  const [first, second] = call.args.map((arg) => arg.value);
  if (call.name === "printf") return first === "%q" && typeof second === "string" ? second : undefined;
  return (call.name === "quote" || call.name === "squote") && call.args.length === 1 ? print(first) : undefined;
}
