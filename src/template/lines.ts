import { execute, joinPieces, type RenderOptions } from "./execute.js";
import type { Template } from "./syntax/tree.js";

/** Renders a file of one setting a line, which has no quoting. A value that would start another line is an error. */
export function renderLines(template: Template, data: unknown, options: RenderOptions = {}): string {
  const pieces = execute(template, data, options);
  const breaking = pieces.find(
    ({ action, text }) => action && action.result.call?.name !== "raw" && /\p{Cc}/u.test(text),
  );
  if (breaking)
    throw breaking.source.error(breaking.offset, "this value would break out of its line (raw allows that)");
  return joinPieces(pieces);
}

/** Renders an address or a request, in which a value must not become another path, parameter or field. */
export function renderWords(template: Template, data: unknown): string {
  const pieces = execute(template, data, {});
  const breaking = pieces.find(
    ({ action, text }) => action && action.result.call?.name !== "raw" && /[^\w.:-]|^\.+$/.test(text),
  );
  if (breaking)
    throw breaking.source.error(
      breaking.offset,
      "a value here must be one word of letters, digits and . : - _ (raw allows more)",
    );
  return joinPieces(pieces);
}
