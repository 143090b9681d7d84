import { Composer, type CST, type Document, Lexer, Parser, type Scalar, type YAMLError } from "yaml";
import { Fault, type Place, type TemplateError } from "../error.js";
import { execute, parsed, type RenderOptions } from "../execute.js";
import { Budget, checkDepth } from "../limits.js";
import type { Template } from "../syntax/tree.js";
import { Draft } from "./draft.js";
import { checkJson, placeInJson } from "./json.js";
import { NodeFiller, valueAsKey } from "./nodes.js";
import { partsOf } from "./slots.js";
import { placeInYaml } from "./yaml.js";

export interface RenderedDocument {
  document: Document;
  /** Where a node's `range[0]` came from in the author's source. */
  locate(offset: number): Place;
  /** Whether a plain scalar stands as it was written, with no value filled in. */
  isAuthored: (node: Scalar) => boolean;
}

/**
 * Renders YAML or JSON so that a value stays a value: the parser sees a placeholder for each action's output, and the
 * scalars are filled in afterwards.
 */
export function renderDocument(
  template: Template,
  data: unknown,
  syntax: "yaml" | "json",
  options: RenderOptions = {},
): RenderedDocument {
  const { source } = parsed(template);
  const budget = new Budget();
  const pieces = execute(template, data, options, budget);
  return source.at(0, () => {
    const parts = [...partsOf(pieces)];
    if (syntax === "json") placeInJson(parts);
    const draft = syntax === "json" ? new Draft(source, parts) : placeInYaml(source, parts, budget);
    if (syntax === "json") checkJson(draft);
    // Valid JSON has these only between tokens, where YAML is fussier about them.
    const document = compose(syntax === "json" ? draft.text.replace(/[\t\r\n]/g, " ") : draft.text, draft, budget);
    new NodeFiller(draft).fill(document.contents);
    document.comment = document.commentBefore = null;
    return {
      document,
      locate: (offset) => draft.locate(offset),
      isAuthored: ({ range, source }) => draft.text.slice(range?.[0], range?.[1]) === source,
    };
  });
}

function* tokens(text: string, budget: Budget): Generator<CST.Token> {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    budget.spend();
    checkDepth(parser.stack.length - 2);
    yield* parser.next(lexeme);
  }
  yield* parser.end();
}

function compose(text: string, draft: Draft, budget: Budget): Document.Parsed {
  // The package's own check for duplicate keys takes quadratic time.
  const composer = new Composer({ schema: "core", merge: true, resolveKnownTags: false, uniqueKeys: false });
  const [document, second] = composer.compose(tokens(text, budget), true, text.length);
  if (!document) throw new Fault("there is no document");
  const problem = document.errors[0] ?? document.warnings.find((warning) => warning.code === "TAG_RESOLVE_FAILED");
  if (problem) throw syntaxError(problem, draft);
  if (second) throw draft.error(second.range[0], "a second YAML document starts here");
  return document;
}

function syntaxError({ pos: [start, end], code, message }: YAMLError, draft: Draft): TemplateError {
  const culprit = draft.placeholders.find((placeholder) => placeholder.start === start);
  const aboutKeys = ["MULTILINE_IMPLICIT_KEY", "MISSING_CHAR"].includes(code) && /implicit/i.test(message);
  if (culprit && aboutKeys) return draft.error(start, valueAsKey);
  // The parser's messages may quote the text.
  const reason = draft.holdsData(start, end)
    ? `${code.toLowerCase().replaceAll("_", " ")} at inserted text; check its indentation`
    : message.replace(/: ".*/s, "");
  return draft.error(start, `invalid YAML: ${reason}`);
}
