import { spellsFalse } from "../conditions.js";
import { Fault } from "../error.js";
import { toJson } from "../serialize.js";
import { isDict, isInteger, isList, isNil, isTrue } from "../values.js";
import { anything, fixed, flag, text, variadic, type FunctionTable } from "./signature.js";

/** The names of Go's `reflect.Kind`. */
function goKind(value: unknown): string {
  if (isList(value)) return "slice";
  if (isDict(value)) return "map";
  if (typeof value === "number") return isInteger(value) ? "int" : "float64";
  if (typeof value === "boolean") return "bool";
  return typeof value === "string" ? "string" : "invalid";
}

/** The types that Go gives to decoded JSON. */
function goType(value: unknown): string {
  if (isList(value)) return "[]interface {}";
  if (isDict(value)) return "map[string]interface {}";
  return isNil(value) ? "<nil>" : goKind(value);
}

export const defaults: FunctionTable = {
  default: variadic([anything], anything, ([value], fallback) => (isTrue(value) ? value : fallback)),
  empty: fixed([anything], (value) => !isTrue(value) || spellsFalse(value)),
  coalesce: variadic([], anything, (values) => values.find(isTrue)),
  all: variadic([], anything, (values) => values.every(isTrue)),
  any: variadic([], anything, (values) => values.some(isTrue)),
  ternary: fixed([anything, anything, flag], (yes, no, condition) => (condition ? yes : no)),
  required: fixed([text, anything], (message, value) => {
    if (isNil(value) || value === "") throw new Fault(message);
    return value;
  }),
  fail: fixed([text], (message) => {
    throw new Fault(message);
  }),
  deepEqual: fixed([anything, anything], (a, b) => toJson(a) === toJson(b)),
  typeOf: fixed([anything], goType),
  typeIs: fixed([text, anything], (type, value) => goType(value) === type),
  kindOf: fixed([anything], goKind),
  kindIs: fixed([text, anything], (kind, value) => goKind(value) === kind),
};
