// Terraform's placeholders, in files that it never filled in. A shell and systemd write their variables the same way.
import { Unconvertible } from "./results.js";

const PLACEHOLDER = /(?<!\$)\$\{ *(?:(?:var|local)\.)?([a-z_]\w*) *\}/gi;
/** A placeholder, or more than a name, such as `${keys[0]}`. A colon after the name is iPXE's or a shell's. */
const EXPRESSION = /(?<!\$)\$\{[ ~]*[a-z_][\w-]*(?![\w:-])[^}\n]{0,500}\}/gi;
const ANY_SYNTAX = /\$\$\{|%%\{|(?:\$\{|%\{[\s~]*(?:if|for)\s)[^}\n]*\}/g;
/** A value that has several lines is indented where it is printed, so `indent` needs no counterpart. */
const ONE_VARIABLE = /^\$\{\s*(?:(?:var|local)\.)?([a-z_]\w*)\s*\}$|^\$\{indent\(\d+, *([a-z_]\w*)\)\}$/i;
const WHOLE_VALUE = /^\s*(- +|[\w-]+: +)["']?\$\{\w+\}["']?\s*$/;
const OPENS_SCRIPT = /\b(inline|contents)["']?:\s*[^\s#]|\s[|>][\d+-]*\s*(#.*)?$/;

/** Syntax that can only be Terraform's, and not a shell's. */
export const TERRAFORM_REFERENCE = /\$\{(var|local)\.|\$\{\w+\(|%\{~?\s*(if|for)\s/;

export interface Listener {
  note(message: string): void;
  needs(variable: string): void;
}

export const describeNeed = (variable: string): string =>
  `Terraform's \${${variable}} becomes the var ${variable}: give it to the rule or the machines`;

const describeExpression = (found: string): string =>
  `only Terraform can work out ${found}: import the file that it renders`;

/** Whether a value is, or has at any depth, nothing but a placeholder. */
export const holdsPlaceholder = (value: unknown): boolean =>
  typeof value === "string"
    ? value !== "" && value.replace(EXPRESSION, "") === ""
    : typeof value === "object" && Object.values(value ?? {}).some(holdsPlaceholder);

/** Turns placeholders into template variables, in text that nothing on the machine will expand. */
export function withPlaceholdersAsVars(template: string, file: string, needs: Listener["needs"]): string {
  const converted = template.replace(PLACEHOLDER, (_placeholder, name: string) => {
    needs(name);
    return `{{ $.vars.${name} }}`;
  });
  const [found] = converted.match(EXPRESSION) ?? [];
  if (found !== undefined) throw new Unconvertible(`${file}: ${describeExpression(found)}`);
  return converted;
}

type Place = "script" | "comment" | "field";

/** What each line of a YAML template is part of. It isn't YAML until rendered, so this goes by indentation. */
function placesOf(lines: readonly string[]): Place[] {
  let scriptIndent = Infinity;
  return lines.map((line) => {
    const continues = line.search(/\S/) > scriptIndent || /^\s*(\{\{|%\{|$)/.test(line);
    if (continues && scriptIndent < Infinity) return "script";
    if (/^\s*#/.test(line)) return "comment";
    const opens = OPENS_SCRIPT.test(line);
    scriptIndent = opens ? line.search(/[^\s-]/) : Infinity;
    return opens ? "script" : "field";
  });
}

/** By custom the environment's variables are in upper case, and Terraform's aren't. */
const isEnvironment = (placeholder: string): boolean => /^\$\{[A-Z][A-Z\d_]*\W/.test(placeholder);

const describeDoubt = (placeholder: string): string =>
  `${placeholder} stays as it is, for a shell. If it is Terraform's, write {{ .vars.NAME }} in its place`;

/** Names the placeholders that stay, unless the text sets them as a shell would. */
export function noteUnassigned(text: string, listener: Listener): void {
  const assignments = text.matchAll(/\b(\w+)=|\b(?:for|read|local) ([^\n;]*)/g);
  const assigned = new Set(Array.from(assignments).flatMap(([, one, several = ""]) => one ?? several.split(" ")));
  for (const [placeholder, name = ""] of text.matchAll(PLACEHOLDER))
    if (!assigned.has(name) && !isEnvironment(placeholder)) listener.note(describeDoubt(placeholder));
}

/**
 * Turns a Terraform template into one of Matchbox's, and leaves any other text as it is. A placeholder where no shell
 * will see it shows that the whole file is Terraform's.
 */
export function fromTerraform(text: string, file: string, isButane: boolean, listener: Listener): string {
  const lines = text.split("\n");
  const places = placesOf(lines);
  const showsTerraform = (line: string, at: number): boolean =>
    (places[at] !== "comment" && isButane && TERRAFORM_REFERENCE.test(line)) ||
    (places[at] === "field" && (isButane ? line.replace(/\s#.*/, "").search(EXPRESSION) >= 0 : WHOLE_VALUE.test(line)));
  if (!file.endsWith(".tftpl") && !lines.some(showsTerraform)) {
    noteUnassigned(text, listener);
    return text;
  }
  const convert = (found: string, at: number): string => {
    if (found === "$${" || found === "%%{") return found.slice(1);
    if (places[at] === "script" && isEnvironment(found)) {
      listener.note(describeDoubt(found));
      return found;
    }
    const [, plain, indented] = ONE_VARIABLE.exec(found) ?? [];
    const name = plain ?? indented;
    if (name === undefined) throw new Unconvertible(`${file}:${at + 1}: ${describeExpression(found)}`);
    listener.needs(name);
    return `{{ $.${name} }}`;
  };
  return lines
    .map((line, at) => (places[at] === "comment" ? line : line.replace(ANY_SYNTAX, (found) => convert(found, at))))
    .join("\n");
}
