import type { Source } from "../error.js";
import type { TemplateFunction } from "../functions/signature.js";

export type Expression = { offset: number } & (
  | { kind: "constant"; value: string | number | boolean | null }
  | { kind: "dot" }
  | { kind: "variable"; name: string }
  | { kind: "field"; of: Expression; key: string }
  | { kind: "group"; pipeline: Pipeline }
  | { kind: "call"; name: string; callee: Callee; args: Expression[]; piped: Expression | undefined }
);

/** `and`, `or` and `include` need the executor itself. */
export type Callee = TemplateFunction | "and" | "or" | "include";

export interface Pipeline {
  variables: string[];
  /** `=` rather than `:=`. */
  assigns: boolean;
  /** The last command, which holds the ones before it as `piped`. */
  expression: Expression;
}

export interface Branch {
  kind: "if" | "with" | "range";
  offset: number;
  pipeline: Pipeline;
  body: Statement[];
  otherwise: Statement[];
}

export type Statement =
  | Branch
  | { kind: "text"; offset: number; text: string }
  | { kind: "action"; offset: number; pipeline: Pipeline; followsHash: boolean }
  | { kind: "template" | "block"; offset: number; name: string; pipeline: Pipeline | undefined }
  | { kind: "break" | "continue"; offset: number };

export interface Template {
  readonly name: string;
  /** Names called by `{{ template "X" }}` that it does not define itself. */
  readonly references: readonly string[];
  /** False when it holds no action at all. */
  readonly hasActions: boolean;
}

export class ParsedTemplate implements Template {
  readonly name: string;

  constructor(
    readonly source: Source,
    /** Every `define` and `block`, and the template's own body under its name. */
    readonly definitions: ReadonlyMap<string, Statement[]>,
    readonly references: readonly string[],
    readonly hasActions: boolean,
  ) {
    this.name = source.name;
  }
}
