// Finds the `local` paths of a Butane template without rendering it, so that only those files leave the user's disk.
import { CST, Lexer } from "yaml";

/** Stands for an action in a path. */
export const ACTION = "\ue000";
const CONTROL = "\ue001";

const ACTIONS = /\{\{(?:-\s+)?(\/\*.*?\*\/|(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|'(?:[^'\\\n]|\\.)+'|[^"`'])*?)(?:\s-)?\}\}/gs;
const PRINTS_NOTHING = /^\s*(\/\*|(if|else|end|range|with|define|break|continue)\b|\$\w*\s*:?=)/;
const LOCAL_KEY = /^(local|contents_local|ssh_authorized_keys_local)$/;
const FILE_KEY = /^(contents|append|merge|replace|certificate_authorities|key_file)$/;

export interface LocalPath {
  readonly path: string;
  /** False if it is known to name a file. */
  readonly mayBeTree: boolean;
}

/** The names of the Templates that a body calls and doesn't define. */
export function includedBy(body: string): string[] {
  const actions = Array.from(body.matchAll(ACTIONS), ([, action = ""]) => (action.startsWith("/*") ? "" : action));
  const named = (pattern: RegExp): string[] =>
    actions.flatMap((action) => Array.from(action.matchAll(pattern), ([, name = ""]) => name));
  const defined = named(/\b(?:define|block)\s+["`]([^"`]+)/g);
  return named(/(?<![\w.$"])(?:template|include)\s+["`]([^"`]+)/g).filter((name) => !defined.includes(name));
}

/** The YAML around the actions, with every branch taken. */
function withoutActions(body: string): string {
  return body
    .replace(ACTIONS, (_whole, action: string) => (PRINTS_NOTHING.test(action) ? CONTROL : ACTION))
    .replace(/local:\s+\ue000/g, `local: ${ACTION}`)
    .replace(/^[ \t\ue000\ue001]+$/gm, "")
    .replace(/^[ \t\ue001]+/gm, (indent) => indent.replaceAll(CONTROL, ""))
    .replace(/(?<=["'\]}])[ \ue001]+$/gm, "")
    .replaceAll(CONTROL, ACTION);
}

interface Token {
  readonly type: "scalar" | "anchor" | "alias" | "map-value-ind";
  readonly text: string;
}

/** Tokens and not a tree, since the branches of a template needn't add up to one valid document. */
function* tokensOf(yaml: string): Generator<Token> {
  let plain = false;
  for (const source of new Lexer().lex(yaml)) {
    const type = CST.tokenType(source);
    if (plain) yield { type: "scalar", text: source.trim() };
    else if (type === "anchor" || type === "alias" || type === "map-value-ind") yield { type, text: source.slice(1) };
    else if (type === "single-quoted-scalar" || type === "double-quoted-scalar") {
      const { value } = CST.resolveAsScalar({ type, source, offset: 0, indent: 0 }, false, () => undefined);
      yield { type: "scalar", text: value };
    }
    plain = source === CST.SCALAR;
  }
}

export function localPathsIn(body: string): LocalPath[] {
  const tokens = [...tokensOf(withoutActions(body))];
  const found: { paths: string[]; mayBeTree: boolean }[] = [];
  const anchors = new Map<string, string[]>();
  // Every scalar up to the next key is the value of the last key, or an item of it.
  let collecting: string[][] = [];
  let inTrees = true;

  tokens.forEach(({ type, text }, index) => {
    const paths: string[] = [];
    if (type === "anchor") {
      anchors.set(text, paths);
      collecting.push(paths);
    } else if (tokens[index + 1]?.type === "map-value-ind") {
      const key = text.replaceAll(ACTION, "").trim();
      inTrees = key === "trees" || (inTrees && !FILE_KEY.test(key));
      collecting = LOCAL_KEY.test(key) ? [paths] : [];
      if (LOCAL_KEY.test(key)) found.push({ paths, mayBeTree: inTrees && key === "local" });
    } else if (type !== "map-value-ind") {
      const values = type === "alias" ? [...new Set(anchors.get(text))] : [text];
      for (const list of collecting) list.push(...values);
    }
  });
  return found.flatMap(({ paths, mayBeTree }) =>
    paths.filter((path) => !/^(~|null|)$/.test(path)).map((path) => ({ path, mayBeTree })),
  );
}
