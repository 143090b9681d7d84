import { Composer, isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, Parser } from "yaml";
import type { CST, Document, YAMLError } from "yaml";
import { TOO_DEEP } from "../match/condition.js";
import { unixLines, unixText } from "../text/line-ends.js";
import { limitJson, limitYaml, MAX_DOCUMENTS, MAX_NESTING, TextFault, TOO_MANY_DOCUMENTS, tooDeep } from "./limits.js";
import { MAX_PROBLEMS, Refusal, type Path, type Problem } from "./problems.js";
import { QUOTE_ACTIONS, YamlValues } from "./yaml-values.js";

export interface Place {
  readonly file?: string;
  readonly line?: number;
}

/** A parsed document that remembers where its fields were written. */
export interface Source {
  readonly value: unknown;
  locate(path: Path, textLine?: number): Place;
}

interface Parsed {
  readonly value: unknown;
  readonly lineOf: (path: Path, textLine?: number) => number;
}

// A %YAML 1.1 line or a tag such as !!set doesn't change what a value is. YamlValues sees to keys and merges.
const YAML_OPTIONS = { schema: "core", resolveKnownTags: false, uniqueKeys: false } as const;

const LARGE_JSON = 2 ** 20;

function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (text[at] === "\n") line++;
  return line;
}

/** A file's text with Unix line ends and no BOM. */
export function decode(bytes: Uint8Array, file?: string): string {
  try {
    return unixText(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw Refusal.of([{ file, path: [], message: "isn't UTF-8 text: save it as UTF-8" }]);
  }
}

/** The line of the deepest part of `path` that exists. */
function lineIn({ contents }: Document, { targets }: YamlValues, lines: LineCounter): Parsed["lineOf"] {
  return (path, textLine) => {
    let node: unknown = contents;
    let offset = contents?.range?.[0] ?? 0;
    for (const part of path) {
      if (isAlias(node)) node = targets.get(node);
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.source === part) : undefined;
      const next: unknown = isSeq(node) && typeof part === "number" ? node.items[part] : pair?.key;
      if (!isNode(next)) break;
      offset = next.range?.[0] ?? offset;
      node = pair ? pair.value : next;
    }
    const inBlock = isScalar(node) && node.type === "BLOCK_LITERAL";
    return lines.linePos(offset).line + (inBlock ? (textLine ?? 0) : 0);
  };
}

/** The parser's message, with the usual cause where it doesn't give one. What it quotes may be a password, and is left out. */
function wordError({ code, message: whole, pos: [offset] }: YAMLError, text: string): string {
  const message = whole
    .replace(/: .*/s, "")
    .replace(
      /^(Could not resolve tag|Unresolved tag|The !.* tag).*/s,
      "Unresolved tag. If the ! starts a text, put that in quotes",
    );
  const rest = text.slice(offset, offset + 200);
  if (/^.*\u00a0/.test(rest)) return `${message}; the line holds a no-break space, as text copied from a web page may`;
  if (code === "TAB_AS_INDENT") return message;
  const line = text.slice(text.lastIndexOf("\n", offset - 1) + 1);
  if (/^ *\t/.test(line)) return `${message}; the line is indented with tabs, where YAML takes only spaces`;
  return /^.*\{\{/.test(rest) ? `${message}; ${QUOTE_ACTIONS}` : message;
}

function* syntaxOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const token of new Lexer().lex(text)) {
    yield* parser.next(token);
    if (parser.stack.length > MAX_NESTING) throw new TextFault(parser.offset, TOO_DEEP);
  }
  yield* parser.end();
}

/** Throws a TextFault past a limit. Any other fault spoils only its own document. */
function* parseYaml(text: string, complain: (line: number, message: string) => void): Generator<Parsed> {
  limitYaml(text);
  const lines = new LineCounter();
  const values = new YamlValues();
  for (const document of new Composer(YAML_OPTIONS).compose(syntaxOf(text, lines), true, text.length)) {
    try {
      // Later errors in a document mostly follow from the first.
      const error = document.errors[0] ?? document.warnings[0];
      if (error) throw new TextFault(error.pos[0], wordError(error, text));
      yield { value: values.of(document.contents), lineOf: lineIn(document, values, lines) };
    } catch (fault) {
      if (!(fault instanceof TextFault) || values.exhausted) throw fault;
      complain(lines.linePos(fault.offset).line, fault.message);
      yield { value: null, lineOf: () => 1 };
    }
  }
}

/**
 * The fast path for JSON, which takes a fraction of YAML's time and memory but knows only the line on which each
 * resource starts. Undefined unless the value is written back the same: it then has no duplicate key and no number such
 * as 1.10, and so means what it would as YAML.
 */
function parseJson(text: string): Parsed[] | undefined {
  if (text.length < LARGE_JSON && text.includes("\n")) return undefined;
  const itemLines = /^\s*(\[\s*)?\{\s*"/.test(text) ? limitJson(text) : undefined;
  if (!itemLines) return undefined;
  const lineOf: Parsed["lineOf"] = ([first, second]) => itemLines[Number(first === "items" ? second : first)] ?? 1;
  try {
    const value: unknown = JSON.parse(text);
    const written = JSON.stringify(value);
    return written === text || written === withoutSpaces(text) ? [{ value, lineOf }] : undefined;
  } catch {
    return undefined;
  }
}

const withoutSpaces = (json: string): string => json.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g, "$1");

/** The resources in a document, which may be one, a list, or a listing from `get`. */
function itemsOf(value: unknown): unknown[] {
  if (Array.isArray(value)) return value;
  const { kind, items } = value as { kind?: unknown; items?: unknown };
  return kind === undefined && Array.isArray(items) ? items : [value];
}

/** Reads YAML or JSON with any number of documents. Syntax errors and limits that are passed go to `problems`. */
export function readDocuments(given: string, file: string | undefined, problems: Problem[]): Source[] {
  const text = unixLines(given);
  const complain = (line: number, message: string): void => void problems.push({ file, line, path: [], message });
  const sources: Source[] = [];
  // The parser makes an Error for every stray character, and their stacks would be most of the cost.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    let count = 0;
    for (const { value, lineOf } of parseJson(text.trimEnd()) ?? parseYaml(text, complain)) {
      const items = value === null ? [] : itemsOf(value);
      count += Math.max(1, items.length);
      if (count > MAX_DOCUMENTS) complain(lineOf([]), TOO_MANY_DOCUMENTS);
      if (count > MAX_DOCUMENTS || problems.length > MAX_PROBLEMS) return [];
      items.forEach((item, index) => {
        const root = items === value ? [index] : item === value ? [] : ["items", index];
        const deep = tooDeep(item);
        if (deep) return complain(lineOf([...root, ...deep]), TOO_DEEP);
        sources.push({
          value: item,
          locate: (path, textLine) => ({ file, line: lineOf([...root, ...path], textLine) }),
        });
      });
    }
    return sources;
  } catch (fault) {
    if (!(fault instanceof TextFault)) throw fault;
    complain(lineAt(text, fault.offset), fault.message);
    return [];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Gives each problem the file and line of its field. */
export function locateProblems(problems: readonly Problem[], sources: readonly Source[]): Problem[] {
  return problems.map((problem) => ({
    ...problem,
    ...sources[problem.document ?? -1]?.locate(problem.path, problem.textLine),
  }));
}

/** Runs `work`. If it refuses these sources, the refusal says where they were written. */
export async function located<R>(sources: readonly Source[], work: () => Promise<R>): Promise<R> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof Refusal && error.problems.length > 0
      ? Refusal.of(locateProblems(error.problems, sources))
      : error;
  }
}
