import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from "yaml";
import type { Document, Node } from "yaml";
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

function toValue(document: Document): unknown {
  visit(document, {
    Node(_key, node: Node, ancestors) {
      if (ancestors.length > 2 * MAX_DEPTH) throw new Error(`nested deeper than the limit of ${MAX_DEPTH} levels`);
      if (isAlias(node) && ancestors.some((above) => above === node.resolve(document))) {
        throw new Error(`the alias *${node.source} is inside its own anchor`);
      }
      // As numbers, 0644, 1.10 and a MAC such as 001122334455 would lose what was written.
      if (isScalar(node) && typeof node.value === "number" && String(node.value) !== node.source)
        node.value = node.source;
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
    if (error) return complain(error.pos[0], error.message);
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
