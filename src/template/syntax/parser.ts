import { Source, type TemplateError } from "../error.js";
import { whyAbsent } from "../functions/absent.js";
import { canonicalName, functions } from "../functions/index.js";
import { checkDepth, checkLength } from "../limits.js";
import { type Token, tokenize } from "./lexer.js";
import { characterValue, readNumber, stringValue } from "./literals.js";
import {
  type Branch,
  type Callee,
  type Expression,
  ParsedTemplate,
  type Pipeline,
  type Statement,
  type Template,
} from "./tree.js";

/** With `literal`, all of it is text, whatever braces it holds. */
export function parseTemplate(name: string, text: string, literal = false): Template {
  const source = new Source(name, text);
  source.at(0, () => checkLength(text.length));
  if (!literal) return new Parser(source).run();
  return new ParsedTemplate(source, new Map([[name, [{ kind: "text", offset: 0, text }]]]), [], false);
}

const constants = new Map([
  ["true", true],
  ["false", false],
  ["nil", null],
]);

const isBlank = (body: Statement[]): boolean => body.every((node) => node.kind === "text" && node.text.trim() === "");

class Parser {
  private readonly tokens: Token[];
  private readonly definitions = new Map<string, Statement[]>();
  private readonly called = new Set<string>();
  private position = 0;
  private variables = ["$"];
  private inRange = false;
  private depth = 0;

  constructor(private readonly source: Source) {
    this.tokens = tokenize(source);
  }

  run(): Template {
    const body = this.statements();
    if (this.peek().kind !== "end") throw this.error(this.peek(), `this {{ ${this.peek(1).text} }} belongs to nothing`);
    this.define(this.source.name, body, 0);
    const references = [...this.called].filter((name) => !this.definitions.has(name));
    return new ParsedTemplate(this.source, this.definitions, references, this.source.text.includes("{{"));
  }

  private peek(ahead = 0): Token {
    return this.tokens[this.position + ahead] ?? { kind: "end", text: "", offset: this.source.text.length };
  }

  private next(): Token {
    const token = this.peek();
    this.position++;
    return token;
  }

  private sees(text: string, ahead = 0): boolean {
    const token = this.peek(ahead);
    return token.kind !== "text" && token.text === text;
  }

  private accept(text: string): boolean {
    if (!this.sees(text)) return false;
    this.position++;
    return true;
  }

  private expect(text: string): void {
    if (!this.accept(text)) throw this.unexpected(this.peek(), text);
  }

  private error(at: { offset: number }, reason: string): TemplateError {
    return this.source.error(at.offset, reason);
  }

  private unexpected(token: Token, wanted: string): TemplateError {
    return this.error(token, `expected ${wanted}, found ${token.kind === "string" ? "a string" : token.text}`);
  }

  private descend(): void {
    this.source.at(this.peek().offset, () => checkDepth(++this.depth));
  }

  /** Reads up to an `{{ else }}`, an `{{ end }}` or the end of the source. */
  private statements(): Statement[] {
    const body: Statement[] = [];
    const scope = this.variables.length;
    while (this.peek().kind !== "end" && !(this.sees("{{") && (this.sees("end", 1) || this.sees("else", 1)))) {
      const token = this.next();
      if (token.kind === "text") body.push({ kind: "text", offset: token.offset, text: token.text });
      else if (this.accept("define")) this.topLevelDefinition(token);
      else body.push(this.action(token));
    }
    this.variables.length = scope;
    return body;
  }

  private action(open: Token): Statement {
    const { offset } = open;
    const kind = this.peek().text;
    switch (kind) {
      case "if":
      case "with":
      case "range":
        this.next();
        return this.branch(kind, open);
      case "break":
      case "continue":
        this.next();
        this.expect("}}");
        if (!this.inRange) throw this.error(open, `{{ ${kind} }} is outside a range`);
        return { kind, offset };
      case "template":
      case "block": {
        this.next();
        const name = this.templateName();
        const pipeline = kind === "template" && this.accept("}}") ? undefined : this.pipeline("}}");
        if (kind === "block") this.definition(name, open, kind);
        this.called.add(name);
        return { kind, offset, name, pipeline };
      }
      default:
        return { kind: "action", offset, pipeline: this.pipeline("}}"), followsHash: open.followsHash === true };
    }
  }

  private branch(kind: Branch["kind"], open: Token): Branch {
    const { inRange, depth } = this;
    const scope = this.variables.length;
    this.descend();
    const pipeline = this.pipeline("}}", kind === "range" ? 2 : 1);
    this.inRange ||= kind === "range";
    const body = this.statements();
    this.inRange = inRange;
    const otherwise = this.otherwise(kind, open);
    this.variables.length = scope;
    this.depth = depth;
    return { kind, offset: open.offset, pipeline, body, otherwise };
  }

  /** Reads the rest of a branch, with its `{{ end }}`. */
  private otherwise(kind: Branch["kind"], open: Token): Statement[] {
    let body: Statement[] = [];
    if (this.sees("else", 1)) {
      const elseOpen = this.next();
      this.next();
      if (kind !== "range" && this.accept(kind)) return [this.branch(kind, elseOpen)];
      this.expect("}}");
      body = this.statements();
    }
    this.end(open, kind);
    return body;
  }

  private end(open: Token, keyword: string): void {
    if (!this.accept("{{")) throw this.error(open, `this {{ ${keyword} }} has no {{ end }}`);
    this.expect("end");
    this.expect("}}");
  }

  private templateName(): string {
    const token = this.next();
    if (token.kind !== "string") throw this.unexpected(token, "a template's name in quotes");
    return this.source.at(token.offset, () => stringValue(token.text));
  }

  private topLevelDefinition(open: Token): void {
    if (this.depth > 0) throw this.error(open, "{{ define }} can't be inside another action");
    const name = this.templateName();
    this.expect("}}");
    this.definition(name, open, "define");
  }

  private definition(name: string, open: Token, keyword: string): void {
    const { variables, inRange, depth } = this;
    this.descend();
    this.variables = ["$"];
    this.inRange = false;
    const body = this.statements();
    this.end(open, keyword);
    this.define(name, body, open.offset);
    Object.assign(this, { variables, inRange, depth });
  }

  private define(name: string, body: Statement[], offset: number): void {
    const earlier = this.definitions.get(name);
    if (!earlier || isBlank(earlier)) this.definitions.set(name, body);
    else if (!isBlank(body)) throw this.error({ offset }, `template ${JSON.stringify(name)} is defined twice`);
  }

  private pipeline(closer: string, mostVariables = 1): Pipeline {
    const { depth } = this;
    const targets = this.targets(mostVariables);
    const assigns = targets.length > 0 && this.next().text === "=";
    let expression = this.command();
    while (this.accept("|") && !this.sees(closer)) {
      this.descend();
      expression = this.command(expression);
    }
    this.expect(closer);
    this.depth = depth;
    for (const target of targets) {
      if (assigns) this.checkDeclared(target);
      else this.variables.push(target.text);
    }
    return { variables: targets.map((target) => target.text), assigns, expression };
  }

  /** The variables before `:=` or `=`. */
  private targets(most: number): Token[] {
    if (this.peek().kind !== "variable" || ![":=", "=", ","].some((symbol) => this.sees(symbol, 1))) return [];
    const targets = [this.next()];
    while (targets.length < most && this.accept(",")) {
      if (this.peek().kind !== "variable") throw this.unexpected(this.peek(), "a variable");
      targets.push(this.next());
    }
    if (!this.sees(":=") && !this.sees("=")) throw this.unexpected(this.peek(), ":= or =");
    return targets;
  }

  private checkDeclared(token: Token): void {
    if (!this.variables.includes(token.text)) throw this.error(token, `variable ${token.text} is not declared here`);
  }

  private command(piped?: Expression): Expression {
    const first = this.peek();
    const isCall = first.kind === "word" && !constants.has(first.text) && !this.fieldFollows(1);
    const value = isCall ? void this.next() : this.operand();
    const args: Expression[] = [];
    while (!this.sees("|") && !this.sees(")") && !this.sees("}}")) {
      if (!this.peek().spaced) throw this.unexpected(this.peek(), "a space");
      args.push(this.operand());
    }
    if (!value) return this.call(first, args, piped);
    if (args.length > 0 || piped) throw this.error(first, "this is not a function, so it takes no arguments");
    if (first.text === "nil") throw this.error(first, "nil can only be an argument");
    return value;
  }

  private call(token: Token, args: Expression[], piped?: Expression): Expression {
    const { offset } = token;
    const name = canonicalName(token.text);
    const count = args.length + (piped ? 1 : 0);
    const callee: Callee | undefined =
      name === "and" || name === "or" || name === "include" ? name : functions.get(name);
    if (!callee) throw this.error(token, whyAbsent(name, functions.keys()));
    const { least, most } =
      callee === "include" ? { least: 2, most: 2 } : typeof callee === "string" ? { least: 1, most: Infinity } : callee;
    if (count < least || count > most) {
      const range = least === most ? least : most === Infinity ? `at least ${least}` : `${least} to ${most}`;
      const wanted = `${range} argument${least === 1 ? "" : "s"}`;
      throw this.error(token, `${token.text} takes ${wanted}, not ${count}`);
    }
    if (callee === "include") {
      // A computed name would hide the reference from `apply`.
      const target = args[0]?.kind === "constant" ? args[0].value : undefined;
      if (typeof target !== "string") throw this.error(token, "include takes a template's name in quotes");
      this.called.add(target);
    }
    return { kind: "call", offset, name, callee, args, piped };
  }

  private fieldFollows(ahead = 0): boolean {
    const token = this.peek(ahead);
    return token.kind === "field" && !token.spaced;
  }

  private operand(): Expression {
    const { depth } = this;
    let expression = this.term();
    while (this.fieldFollows()) {
      const token = this.next();
      if (expression.kind === "constant" || expression.kind === "dot") throw this.unexpected(token, "a space");
      this.descend();
      expression = { kind: "field", offset: token.offset, of: expression, key: token.text.slice(1) };
    }
    this.depth = depth;
    return expression;
  }

  private term(): Expression {
    const token = this.next();
    const { offset, text } = token;
    switch (token.kind) {
      case "field":
        return { kind: "field", offset, of: { kind: "dot", offset }, key: text.slice(1) };
      case "variable":
        this.checkDeclared(token);
        return { kind: "variable", offset, name: text };
      case "string":
        return { kind: "constant", offset, value: this.source.at(offset, () => stringValue(text)) };
      case "character":
        return { kind: "constant", offset, value: this.source.at(offset, () => characterValue(text)) };
      case "number": {
        const value = readNumber(text);
        if (value === undefined) throw this.error(token, `${text} is not a number, or is too large`);
        return { kind: "constant", offset, value };
      }
      case "word": {
        const value = constants.get(text);
        return value === undefined ? this.call(token, []) : { kind: "constant", offset, value };
      }
      default:
        if (text === ".") return { kind: "dot", offset };
        if (text !== "(") throw this.unexpected(token, "a value");
        this.descend();
        return { kind: "group", offset, pipeline: this.pipeline(")") };
    }
  }
}
