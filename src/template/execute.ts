import { holds, spellsFalse, usesValue } from "./conditions.js";
import { Fault, type Source } from "./error.js";
import { Budget, charging, checkDepth, checkItems, checkLength } from "./limits.js";
import { print } from "./print.js";
import { toJson } from "./serialize.js";
import { ParsedTemplate } from "./syntax/tree.js";
import type { Branch, Expression, Pipeline, Statement, Template } from "./syntax/tree.js";
import { field, isDict, isInteger, isList, isNil, isTrue, keysOf, kindOf, UNKNOWN } from "./values.js";

export interface RenderOptions {
  /** Other Templates, for `{{ template "NAME" . }}`. */
  lookup?: (name: string) => Template | undefined;
  /** For data that holds UNKNOWN. `branch` is the one taken where that decides; without it, neither is. */
  unknown?: { readonly branch?: "body" | "otherwise"; met?(): void };
}

/** A value, and how the expression's outermost function came to it. */
export interface Result {
  value: unknown;
  call?: { name: string; args: Result[] };
  /** What `include` rendered. */
  pieces?: Piece[];
  /** What `toYaml` wrote, on one line. It is taken at once because `set` may change the map later. */
  json?: string;
}

/** A stretch of output: the author's own text, or what an action printed. */
export interface Piece {
  text: string;
  source: Source;
  offset: number;
  action?: { result: Result; followsHash: boolean };
}

export const joinPieces = (pieces: readonly Piece[]): string => pieces.map((piece) => piece.text).join("");

export function parsed(template: Template): ParsedTemplate {
  if (template instanceof ParsedTemplate) return template;
  throw new TypeError("A template must come from parseTemplate.");
}

export function execute(template: Template, data: unknown, options: RenderOptions, budget = new Budget()): Piece[] {
  const root = parsed(template);
  const pieces: Piece[] = [];
  const rendering = { root, options, budget, length: 0, depth: 0 };
  charging(budget, () => new Frame(rendering, root, pieces, data).run(root.definitions.get(root.name) ?? [], data));
  return pieces;
}

export function renderText(template: Template, data: unknown, options: RenderOptions = {}): string {
  return joinPieces(execute(template, data, options));
}

interface Rendering {
  readonly root: ParsedTemplate;
  readonly options: RenderOptions;
  readonly budget: Budget;
  length: number;
  depth: number;
}

type Jump = "break" | "continue" | undefined;
type Call = Extract<Expression, { kind: "call" }>;

/** Making a long string or list costs steps, so that the step limit bounds memory too. */
function costOf(value: unknown): number {
  if (typeof value === "string") {
    checkLength(value.length);
    return value.length / 64;
  }
  if (!isList(value)) return 0;
  checkItems(value.length);
  return value.length / 16;
}

/** Whether the value or one of its members is UNKNOWN. No getter is run. */
const holdsUnknown = (value: unknown): boolean =>
  value === UNKNOWN ||
  (typeof value === "object" &&
    value !== null &&
    Object.values(Object.getOwnPropertyDescriptors(value)).some((item) => item.value === UNKNOWN));

/** The literals in a message's expression. Errors reach logs and statuses, so what it takes from the data is left out. */
function authorsWords(expression: Expression | undefined): string {
  switch (expression?.kind) {
    case "constant":
      return print(expression.value ?? "nil");
    case "group":
      return authorsWords(expression.pipeline.expression);
    case "call": {
      const { name, args, piped } = expression;
      if (!["print", "printf", "println", "cat"].includes(name)) return "…";
      const parts = (piped ? [...args, piped] : args).map(authorsWords);
      if (name !== "printf") return parts.join(name === "print" ? "" : " ");
      return (parts[0] ?? "").replace(/%[^a-z%]{0,9}[a-z]/gi, "…");
    }
    default:
      return "…";
  }
}

function* iterate(value: unknown, variables: number): Generator<[unknown, unknown]> {
  if (isList(value)) yield* value.entries();
  else if (isDict(value)) for (const key of keysOf(value)) yield [key, value[key]];
  else if (isInteger(value) && variables < 2) for (let index = 0; index < value; index++) yield [index, index];
  else if (!isNil(value))
    throw new Fault(`can't range over ${kindOf(value)}${variables > 1 ? " with two variables" : ""}`);
}

/** One call of one template, with its variables. */
class Frame {
  private readonly variables: { name: string; value: unknown }[];
  private readonly source: Source;

  constructor(
    private readonly rendering: Rendering,
    private readonly template: ParsedTemplate,
    private readonly pieces: Piece[],
    data: unknown,
  ) {
    this.source = template.source;
    this.variables = [{ name: "$", value: data }];
  }

  run(body: readonly Statement[], dot: unknown): Jump {
    const scope = this.variables.length;
    let jump: Jump;
    for (const statement of body) {
      jump = this.step(statement.offset, () => this.statement(statement, dot));
      if (jump) break;
    }
    this.variables.length = scope;
    return jump;
  }

  private step<T>(offset: number, work: () => T): T {
    const { rendering } = this;
    return this.source.at(offset, () => {
      rendering.budget.spend();
      // Each level of a recursive template takes a few nested steps.
      checkDepth(++rendering.depth / 2);
      const result = work();
      rendering.depth--;
      return result;
    });
  }

  private statement(statement: Statement, dot: unknown): Jump {
    const { source } = this;
    const { offset } = statement;
    switch (statement.kind) {
      case "text":
        this.emit({ text: statement.text, source, offset });
        return undefined;
      case "action": {
        const { pipeline, followsHash } = statement;
        const result = this.pipeline(pipeline, dot);
        if (pipeline.variables.length > 0) return undefined;
        if (result.pieces) for (const piece of result.pieces) this.emit(piece);
        else if (result.value === UNKNOWN) this.emit(this.placeholder(result, offset, followsHash));
        else this.emit({ text: print(result.value), source, offset, action: { result, followsHash } });
        return undefined;
      }
      case "template":
      case "block": {
        const data = statement.pipeline && this.pipeline(statement.pipeline, dot).value;
        this.invoke(statement.name, data, this.pieces, statement.kind === "block");
        return undefined;
      }
      case "break":
      case "continue":
        return statement.kind;
      default: {
        const scope = this.variables.length;
        const jump = this.branch(statement, dot);
        this.variables.length = scope;
        return jump;
      }
    }
  }

  /** Structure that isn't known is left out, and any other value is one word. */
  private placeholder({ call }: Result, offset: number, followsHash: boolean): Piece {
    this.rendering.options.unknown?.met?.();
    const { source } = this;
    if (/indent$|^raw$|^to\w*(Yaml|Json)$/.test(call?.name ?? "")) return { text: "", source, offset };
    return { text: "x", source, offset, action: { result: { value: "x" }, followsHash } };
  }

  private emit(piece: Piece): void {
    checkLength((this.rendering.length += piece.text.length));
    this.pieces.push(piece);
  }

  private branch({ kind, pipeline, body, otherwise }: Branch, dot: unknown): Jump {
    const { value } = this.pipeline(pipeline, dot);
    if (value === UNKNOWN) {
      const { unknown } = this.rendering.options;
      unknown?.met?.();
      // What a branch that isn't taken would have assigned isn't known either.
      for (const variable of this.variables.slice(1)) variable.value = UNKNOWN;
      if (unknown?.branch === "body") this.run(body, kind === "if" ? dot : UNKNOWN);
      else if (unknown?.branch) this.run(otherwise, dot);
      return undefined;
    }
    if (kind !== "range") {
      const isUsed = kind === "with" && typeof value === "string" && usesValue(body, pipeline.variables);
      const taken = isUsed && !spellsFalse(value) ? isTrue(value) : holds(value, pipeline.expression);
      return taken ? this.run(body, kind === "with" ? value : dot) : this.run(otherwise, dot);
    }
    const [itemName, keyName] = pipeline.variables.toReversed();
    let empty = true;
    for (const [key, item] of iterate(value, pipeline.variables.length)) {
      empty = false;
      this.rendering.budget.spend();
      if (keyName) this.variable(keyName).value = key;
      if (itemName) this.variable(itemName).value = item;
      if (this.run(body, item) === "break") break;
    }
    // As in Go, a break in the else branch ends this range only, while a continue reaches the one around it.
    return empty && this.run(otherwise, dot) === "continue" ? "continue" : undefined;
  }

  /** The template being rendered may replace a `block` of one that it calls, but not its other definitions. */
  private invoke(name: string, data: unknown, pieces: Piece[], replaceable = false): void {
    const { root, options } = this.rendering;
    const candidates = replaceable && name !== root.name ? [root, this.template] : [this.template];
    const found = candidates.find((candidate) => candidate.definitions.has(name)) ?? options.lookup?.(name);
    if (!found) throw new Fault(`there is no template ${JSON.stringify(name)}`);
    const owner = parsed(found);
    const body = owner.definitions.get(name) ?? owner.definitions.get(owner.name) ?? [];
    new Frame(this.rendering, owner, pieces, data).run(body, data);
  }

  private variable(name: string): { value: unknown } {
    const variable = this.variables.findLast((candidate) => candidate.name === name);
    if (!variable) throw new Fault(`variable ${name} is not declared here`);
    return variable;
  }

  private pipeline({ variables, assigns, expression }: Pipeline, dot: unknown): Result {
    const result = this.evaluate(expression, dot);
    for (const name of variables) {
      if (assigns) this.variable(name).value = result.value;
      else this.variables.push({ name, value: result.value });
    }
    return result;
  }

  private evaluate(expression: Expression, dot: unknown): Result {
    switch (expression.kind) {
      case "constant":
        return { value: expression.value };
      case "dot":
        return { value: dot };
      case "variable":
        return { value: this.variable(expression.name).value };
      case "field":
        return this.step(expression.offset, () => ({
          value: field(this.evaluate(expression.of, dot).value, expression.key),
        }));
      case "group":
        return this.step(expression.offset, () => this.pipeline(expression.pipeline, dot));
      case "call":
        return this.step(expression.offset, () => this.call(expression, dot));
    }
  }

  private call({ name, callee, args: expressions, piped, offset }: Call, dot: unknown): Result {
    // What is piped in is the last argument, but it is evaluated first.
    const last = piped && this.evaluate(piped, dot);
    if (callee === "and" || callee === "or") {
      let value: unknown;
      for (const expression of expressions) {
        value = this.evaluate(expression, dot).value;
        // `or` also picks a value, so what may be text is left to whatever tests its result.
        const isLast = !piped && expression === expressions.at(-1);
        const ends = callee === "or" ? isTrue(value) && !spellsFalse(value) : !isLast && !holds(value, expression);
        if (value === UNKNOWN || ends) return { value };
      }
      return { value: last ? last.value : value };
    }
    const args = expressions.map((expression) => this.evaluate(expression, dot));
    if (last) args.push(last);
    const values = args.map((arg) => arg.value);
    if (callee === "include" && values[0] !== UNKNOWN) {
      const pieces: Piece[] = [];
      this.invoke(print(values[0]), values[1], pieces);
      return { value: joinPieces(pieces), pieces };
    }
    const isTrial = this.rendering.options.unknown !== undefined;
    if (callee === "include" || (isTrial && values.some(holdsUnknown))) return { value: UNKNOWN, call: { name, args } };
    if (name === "not" || name === "all" || name === "any")
      (piped ? [...expressions, piped] : expressions).forEach((test, at) => (values[at] = holds(values[at], test)));
    if (name === "fail" || name === "required") values[0] = authorsWords(expressions[0] ?? piped);
    for (const arg of values) if (typeof arg === "string") this.rendering.budget.spend(arg.length / 1024);
    const value = this.source.at(offset, () => callee.run(values), `${name}: `);
    this.rendering.budget.spend(values.includes(value) ? 0 : costOf(value));
    return { value, call: { name, args }, json: name === "toYaml" ? toJson(values[0]) : undefined };
  }
}
