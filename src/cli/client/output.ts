import { Option } from "commander";
import { stringify } from "yaml";

export type Output = "table" | "json" | "yaml";

export const outputOption = (description = "the format"): Option =>
  new Option("-o, --output <format>", description).choices(["table", "json", "yaml"]).default("table");

/** Quotes what a YAML 1.1 reader would take for a number or a boolean, such as 52:54:00:12:34:56 and `no`. */
export const toYaml = (value: unknown): string =>
  stringify(value, { compat: "yaml-1.1", lineWidth: 0, aliasDuplicateObjects: false });

export function print(output: Output, value: unknown, forPeople: () => string): void {
  if (output === "yaml") process.stdout.write(toYaml(value));
  else console.log(output === "json" ? JSON.stringify(value, undefined, 2) : forPeople());
}

/** A title over indented lines, or nothing if there are none. */
export const section = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? ["", `${title}:`, ...lines.map((line) => `  ${line}`)] : [];
