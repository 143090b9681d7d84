import { builtins } from "./builtins.js";
import { defaults } from "./defaults.js";
import { dicts } from "./dicts.js";
import { encodings } from "./encodings.js";
import { lists } from "./lists.js";
import { numbers } from "./numbers.js";
import { regexes } from "./regex.js";
import type { TemplateFunction } from "./signature.js";
import { strings } from "./strings.js";

/** None reads a file, the environment, the clock or a random source: the same data always renders the same text. */
export const functions: ReadonlyMap<string, TemplateFunction> = new Map(
  [builtins, defaults, dicts, encodings, lists, numbers, regexes, strings].flatMap((table) => Object.entries(table)),
);
