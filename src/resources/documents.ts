import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from "yaml";
import type { Document, Node, YAMLError, YAMLSeq } from "yaml";
import { Refusal, type Path, type Problem } from "./problems.js";

export interface Place {
  readonly file?: string;
  readonly line?: number;
}

/** A parsed document that remembers where its fields were written. */
export interface Source {
  readonly value: unknown;
  locate(path: Path, textLine?: number): Place;
}

const MAX_DEPTH = 64;
const QUOTE_ACTIONS = "a value that holds {{ must be in quotes";

/** A file's text with Unix line ends and no BOM. */
export function decode(bytes: Uint8Array, file?: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replaceAll("\r\n", "\n");
  } catch {
    throw Refusal.of([{ file, path: [], message: "isn't UTF-8 text: save it as UTF-8" }]);
  }
}

/** The line of the deepest part of `path` that exists. */
function lineOf(document: Document, lines: LineCounter, path: Path, textLine?: number): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const part of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === part) : undefined;
    const next: unknown = isSeq(node) && typeof part === "number" ? node.items[part] : pair?.key;
    if (!isNode(next)) break;
    offset = next.range?.[0] ?? offset;
    node = pair ? pair.value : next;
  }
  const inBlock = isScalar(node) && node.type === "BLOCK_LITERAL";
  return lines.linePos(offset).line + (inBlock ? (textLine ?? 0) : 0);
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

/** Why a node that is valid YAML can't be taken as it parses. */
function faultOf(node: Node, ancestors: readonly unknown[]): string | undefined {
  if (ancestors.length > 2 * MAX_DEPTH) return `nested deeper than the limit of ${MAX_DEPTH} levels`;
  if (isAlias(node) && ancestors.some((above) => isNode(above) && above.anchor === node.source))
    return `the alias *${node.source} is inside its own anchor`;
  if (isMap(node) && node.items.some(({ key }) => isMap(key))) return QUOTE_ACTIONS;
  const argument = isSeq(node) ? splitArgument(node) : undefined;
  return argument && `YAML splits ${argument} at its comma: put it in quotes, or put a space after the comma`;
}

function firstFault(document: Document): [offset: number, message: string] | undefined {
  let found: [number, string] | undefined;
  visit(document, {
    Node(_key, node: Node, ancestors) {
      const fault = faultOf(node, ancestors);
      if (fault) found = [node.range?.[0] ?? 0, fault];
      return fault ? visit.BREAK : undefined;
    },
  });
  return found;
}

/** The parser's message, with the usual cause where it doesn't give one. */
function wordError({ code, message, pos: [offset] }: YAMLError, text: string): string {
  const rest = text.slice(offset, offset + 200);
  if (code === "DUPLICATE_KEY") {
    const key = /^["']?([^"':\n]*)/.exec(rest)?.[1] ?? "";
    return `${key} is given twice${key === "kind" || key === "name" ? ". Is a --- line missing between two resources?" : ""}`;
  }
  if (/^.*\u00a0/.test(rest)) return `${message}; the line holds a no-break space, as text copied from a web page may`;
  return code === "TAB_AS_INDENT" || !/^.*\{\{/.test(rest) ? message : `${message}; ${QUOTE_ACTIONS}`;
}

function toValue(document: Document): unknown {
  visit(document, {
    Scalar(_key, node) {
      // As numbers, 0644, 1.10 and a MAC such as 001122334455 would lose what was written.
      if (typeof node.value === "number" && String(node.value) !== node.source) node.value = node.source;
    },
  });
  return document.toJS({ maxAliasCount: 10_000 });
}

/** The paths of the resources in a document, which may be one, a list, or a listing from `get`. */
function split(value: unknown): [Path, unknown][] {
  if (Array.isArray(value)) return value.map((item, index) => [[index], item]);
  const { kind, items } = value as { kind?: unknown; items?: unknown };
  return kind === undefined && Array.isArray(items)
    ? items.map((item, index) => [["items", index], item])
    : [[[], value]];
}

/** Reads YAML or JSON with any number of documents. Syntax errors go to `problems`. */
export function readDocuments(text: string, file: string | undefined, problems: Problem[]): Source[] {
  const lines = new LineCounter();
  const documents = parseAllDocuments(text, {
    lineCounter: lines,
    merge: true,
    prettyErrors: false,
    logLevel: "silent",
  });
  return documents.flatMap((document): Source[] => {
    const complain = (offset: number, message: string): [] => {
      problems.push({ file, line: lines.linePos(offset).line, path: [], message });
      return [];
    };
    // Later errors in a document mostly follow from the first.
    const [error] = [...document.errors, ...document.warnings];
    if (error) return complain(error.pos[0], wordError(error, text));
    const fault = firstFault(document);
    if (fault) return complain(...fault);
    let value: unknown;
    try {
      value = toValue(document);
    } catch (cause) {
      return complain(document.range[0], (cause as Error).message);
    }
    if (value === null) return [];
    return split(value).map(([root, item]) => ({
      value: item,
      locate: (path, textLine) => ({ file, line: lineOf(document, lines, [...root, ...path], textLine) }),
    }));
  });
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
