// Go counts any text but "" as true. Here a var or a label that reads as false never is, since it may guard a wipe.
import { Fault } from "./error.js";
import type { Expression, Statement } from "./syntax/tree.js";
import { isTrue } from "./values.js";

export const spellsFalse = (value: unknown): boolean => typeof value === "string" && /^\s*false\s*$/i.test(value);

/** Text such as "no", "off" or "0", which may mean false, or Norway, a kernel's setting or a unit's number. */
const mayMeanFalse = (value: unknown): boolean => typeof value === "string" && /^\s*(no?|off|0)\s*$/i.test(value);

const argumentsOf = ({ args, piped }: Extract<Expression, { kind: "call" }>): Expression[] =>
  piped ? [...args, piped] : args;

/** The keys that an expression reads, as the author wrote them. */
function wordsOf(expression: Expression): string {
  switch (expression.kind) {
    case "field":
      return `${expression.of.kind === "dot" ? "" : wordsOf(expression.of)}.${expression.key}`;
    case "group":
      return `(${wordsOf(expression.pipeline.expression)})`;
    case "call":
      return [expression.name, ...argumentsOf(expression).map(wordsOf)].join(" ");
    case "constant":
      return JSON.stringify(expression.value);
    default:
      return expression.kind === "dot" ? "." : expression.name;
  }
}

/** Whether the value of `expression` counts as true where it is only tested. */
export function holds(value: unknown, expression: Expression): boolean {
  if (!mayMeanFalse(value)) return isTrue(value) && !spellsFalse(value);
  const ways = 'Write false for it, or say what is meant with eq or ne, as in `ne VALUE ""`';
  throw new Fault(`${wordsOf(expression)} is text that may mean false, and is tested as a condition. ${ways}`);
}

function reads(expression: Expression | undefined, variables: readonly string[]): boolean {
  if (expression?.kind === "call") return argumentsOf(expression).some((argument) => reads(argument, variables));
  if (expression?.kind === "group") return reads(expression.pipeline.expression, variables);
  return expression?.kind === "variable" ? variables.includes(expression.name) : expression?.kind === "dot";
}

/** True if the body of a `with` uses its value, which is then text to it rather than a condition. */
export const usesValue = (body: readonly Statement[], variables: readonly string[]): boolean =>
  body.some(
    (statement) =>
      ("pipeline" in statement && reads(statement.pipeline?.expression, variables)) ||
      ("otherwise" in statement && usesValue([...statement.body, ...statement.otherwise], variables)),
  );
