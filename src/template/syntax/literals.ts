import { Fault } from "../error.js";

const namedEscapes: Record<string, number> = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13, "\\": 92 };
const escapeOrRun = /\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|.)|[^\\]{1,1000}/gsu;

/** A number is a byte, from `\x41` or `\101`; several of them may spell one UTF-8 character. */
function unescape(literal: string): (string | number)[] {
  return Array.from(literal.slice(1, -1).matchAll(escapeOrRun), ([part]) => {
    if (!part.startsWith("\\")) return part;
    const letter = part.charAt(1);
    if (part.length < 4) {
      const code = letter === literal.charAt(0) ? letter : namedEscapes[letter];
      if (code === undefined) throw new Fault(`unknown escape ${part}; a \`raw string\` needs none`);
      return code;
    }
    if (/\d/.test(letter)) return parseInt(part.slice(1), 8);
    const code = parseInt(part.slice(2), 16);
    if (letter === "x") return code;
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) throw new Fault(`${part} is not a character`);
    return String.fromCodePoint(code);
  });
}

export function stringValue(literal: string): string {
  if (literal.startsWith("`")) return literal.slice(1, -1).replaceAll("\r", "");
  const parts = unescape(literal).map((part) => (typeof part === "number" ? Buffer.of(part) : Buffer.from(part)));
  return Buffer.concat(parts).toString();
}

export function characterValue(literal: string): number {
  const codes = unescape(literal).flatMap((part) =>
    typeof part === "number" ? [part] : Array.from(part, (character) => character.codePointAt(0)),
  );
  if (codes.length !== 1 || codes[0] === undefined) {
    throw new Fault("single quotes hold one character; a string takes double quotes");
  }
  return codes[0];
}

/** Reads a number as Go spells it: decimal, `0x`, `0o`, `0b`, a leading 0 for octal, floats, and `_` between digits. */
export function readNumber(literal: string): number | undefined {
  const sign = literal.startsWith("-") ? -1 : 1;
  const unsigned = literal.replace(/^[+-]/, "").toLowerCase();
  const separator = unsigned.startsWith("0x") ? /(?<=[\da-fx])_(?=[\da-f])/g : /(?<=[\dob])_(?=\d)/g;
  const digits = unsigned.replace(separator, "");
  const size = readMagnitude(digits);
  if (size === undefined || !Number.isFinite(size)) return undefined;
  return size === 0 ? 0 : sign * size;
}

function readMagnitude(digits: string): number | undefined {
  if (/^(0x[\da-f]+|0o[0-7]+|0b[01]+|\d+)$/.test(digits)) {
    const value = Number(digits.replace(/^0(?=\d)/, "0o"));
    return Number.isSafeInteger(value) ? value : undefined;
  }
  if (/^(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/.test(digits)) return Number(digits);
  const [, whole = "", fraction = "", exponent] = /^0x([\da-f]*)(?:\.([\da-f]*))?p([+-]?\d+)$/.exec(digits) ?? [];
  return parseInt(whole + fraction, 16) * 2 ** (Number(exponent) - 4 * fraction.length);
}
