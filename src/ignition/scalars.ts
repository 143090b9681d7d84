// Butane reads YAML with Go's library, where the field's type decides what a scalar means. So these functions go by
// the text, and not by the value that a YAML 1.2 parser made of it.
import { isScalar, type Scalar } from "yaml";
import type { Language, ScalarShape } from "./shape.js";

export type Reading = { value: string | number | boolean | Buffer } | { problem: string };

export const EXPECTED = {
  string: "a string",
  bytes: "a string",
  integer: "a whole number",
  mode: "a whole number",
  boolean: "true or false",
};

export function textOf(node: unknown): string | undefined {
  if (!isScalar(node) || node.value === null) return undefined;
  return typeof node.value === "string" ? node.value : (node.source ?? JSON.stringify(node.value));
}

export function readScalar(node: Scalar, kind: ScalarShape["kind"], language: Language): Reading {
  const text = textOf(node) ?? "";
  if (kind === "string" || kind === "bytes") {
    if (language === "ignition" && typeof node.value !== "string") return { problem: "must be a string, in quotes" };
    const content = node.value instanceof Uint8Array ? Buffer.from(node.value) : text;
    return { value: kind === "string" ? content.toString() : Buffer.from(content) };
  }

  const value = kind === "boolean" ? parseBoolean(text) : parseInteger(text, kind, language);
  if (value === undefined) {
    const hint = kind !== "boolean" && /^0\d+$/.test(text) ? leadingZeroHint(kind, language) : "";
    return { problem: `must be ${EXPECTED[kind]}${hint}` };
  }
  const quoted = node.type !== undefined && node.type !== "PLAIN";
  return quoted ? { problem: `must be ${EXPECTED[kind]}, without quotes` } : { value };
}

function parseBoolean(text: string): boolean | undefined {
  if (/^(true|True|TRUE|y|Y|yes|Yes|YES|on|On|ON)$/.test(text)) return true;
  return /^(false|False|FALSE|n|N|no|No|NO|off|Off|OFF)$/.test(text) ? false : undefined;
}

// JSON has no octal. A mode with a leading zero can mean nothing else, but another number could be padded decimal.
function allowsOctal(kind: "integer" | "mode", language: Language): boolean {
  return language === "butane" || kind === "mode";
}

function leadingZeroHint(kind: "integer" | "mode", language: Language): string {
  return allowsOctal(kind, language) ? "; a leading 0 means octal, which has no 8 or 9" : ", without a leading 0";
}

function parseInteger(text: string, kind: "integer" | "mode", language: Language): number | undefined {
  const [, sign, digits = ""] = /^([-+]?)(\d[\w.+-]{0,80})$/.exec(text) ?? [];
  const magnitude = parseMagnitude(language === "butane" ? digits.replaceAll("_", "") : digits, kind, language);
  if (!Number.isSafeInteger(magnitude)) return undefined;
  return sign === "-" ? -magnitude : magnitude;
}

function parseMagnitude(digits: string, kind: "integer" | "mode", language: Language): number {
  if (/^(0|[1-9]\d*)$/.test(digits)) return Number(digits);
  if (/^0o?[0-7]+$/i.test(digits) && allowsOctal(kind, language)) return parseInt(digits.replace(/o/i, ""), 8);
  return language === "butane" && !/^0\d+$/.test(digits) && digits ? Number(digits) : NaN;
}
