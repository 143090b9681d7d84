// The grammar that ISC dhcpd's config and lease files share.
import type { ImportResults, Origin } from "../results.js";

const TOKEN = /\n|#.*|"(?:[^"\\\n]|\\.){0,4096}"|[{};]|[^\s{};,"#]+|"/g;
const MAX_DEPTH = 100;

const SIGNS = [
  /^[^#\n]*\bhardware[ \t]+ethernet\s/im,
  /^[ \t]*((host|shared-network|class|lease)\s+\S+|group(\s+\S+)?|subnet\s+\S+\s+netmask\s+\S+)\s*\{/im,
  /^[ \t]*(include\s+"[^"\n]*"|authoritative|(authoring-byte-order|(default|max)-lease-time|option)[ \t][^;\n]+)\s*;/im,
];

export const isDhcpdFile = (text: string): boolean => SIGNS.some((sign) => sign.test(text));

export interface Statement {
  /** The first word, in lower case. */
  readonly keyword: string;
  /** The other words, without their quotes. */
  readonly words: readonly string[];
  readonly origin: Origin;
  /** What is between its braces, if it is a block. */
  readonly body?: Statement[];
}

/** Returns no statements, and reports the first fault, if the text is malformed. */
export function parseDhcpd(text: string, file: string, results: ImportResults): Statement[] {
  const top: Statement[] = [];
  const open: Statement[] = [];
  let words: string[] = [];
  let [line, start] = [1, 1];
  /** How many braces are open in an option's definition, where they enclose a record and not a block. */
  let depth = 0;
  const fail = (message: string, at = start): [] => {
    results.fail({ file, line: at }, message);
    return [];
  };
  for (const [token] of text.matchAll(TOKEN)) {
    if (token === "\n") line++;
    if (token === "\n" || token.startsWith("#")) continue;
    if (words.length === 0) start = line;
    if (token === '"') return fail("a quote is never closed", line);
    if (!"{};".includes(token)) {
      words.push(token.replace(/^"(.*)"$/, "$1"));
      continue;
    }
    const keyword = words[0]?.toLowerCase() ?? "";
    if (token === "{" ? keyword === "option" && words.some((word) => word.includes("=")) : depth > 0) {
      if (token === ";") return fail("a } or a ; is missing");
      depth += token === "{" ? 1 : -1;
      continue;
    }
    if (token === "}") {
      if (words.length > 0) return fail("a ; is missing");
      if (!open.pop()) return fail("this } closes nothing");
    } else if (token === "{" || keyword) {
      const body = token === "{" ? [] : undefined;
      const statement = { keyword, words: words.slice(1), origin: { file, line: start }, body };
      (open.at(-1)?.body ?? top).push(statement);
      if (body && open.push(statement) > MAX_DEPTH) return fail(`blocks are nested over ${MAX_DEPTH} deep`);
    }
    words = [];
  }
  if (words.length > 0) return fail("a ; is missing");
  return open.length > 0 ? fail("this block is never closed", open.at(-1)?.origin.line) : top;
}
