import inRange from "semver/functions/satisfies.js";
import { Fault } from "../error.js";
import { newDict } from "../values.js";
import { fixed, type FunctionTable, text } from "./signature.js";

interface Version {
  /** The numbers that were written, up to the first wildcard. */
  numbers: number[];
  prerelease: string;
  metadata: string;
}

const OPERATORS: Partial<Record<string, string>> = { "=>": ">=", "=<": "<=", "!=": "=" };
const OPTIONS = { includePrerelease: true, loose: true };

const longest = 1000;
const versionPattern = /^v?((?:\d+|[xX*])(?:\.(?:\d+|[xX*])){0,2})(?:-([\dA-Za-z.-]+))?(?:\+([\dA-Za-z.-]+))?$/;

function parse(source: string, allowsWildcards = false): Version {
  const [, core, prerelease = "", metadata = ""] = versionPattern.exec(source.length > longest ? "" : source) ?? [];
  if (!core || (!allowsWildcards && /[xX*]/.test(core))) throw new Fault("expected a version, such as 1.30.2");
  return { numbers: (core.replace(/[xX*].*/, "").match(/\d+/g) ?? []).map(Number), prerelease, metadata };
}

const written = ([major = 0, minor = 0, patch = 0]: number[], prerelease: string): string =>
  `${major}.${minor}.${patch}${prerelease && `-${prerelease}`}`;

/** Sprig's constraints differ from npm's ranges: they have `!=`, and a term with a prerelease admits all prereleases. */
function satisfies(version: Version, term: string): boolean {
  const given = /^(?:[<>!]=|=[<>]|~>|[<>=~^])?/.exec(term)?.[0] ?? "";
  const { numbers, prerelease } = parse(term.slice(given.length), true);
  const whole = numbers.length === 3;
  if (version.prerelease && !prerelease && (given !== "!=" || !whole)) return false;
  const operator = OPERATORS[given] ?? given;
  const holds = (range: string): boolean => inRange(written(version.numbers, version.prerelease), range, OPTIONS);
  const bound = written(numbers, prerelease);
  if (operator === "<" || operator === ">=") return holds(operator + bound);
  // A partial version stands for all that start with it. In npm's ranges it can't have a prerelease, as `1.20-0` does.
  const within = holds(operator + (whole ? bound : numbers.join(".") || "*"));
  if (given === "!=") return !within;
  return within && (operator === "<=" || holds(`>=${bound}`));
}

function matches(constraint: string, version: string): boolean {
  if (constraint.length > longest) throw new Fault(`the constraint is over ${longest} characters`);
  const parsed = parse(version);
  const alternatives = constraint
    .replace(/([^\s,|]+)\s+-\s+/g, ">=$1 <=")
    .replace(/(?<=[<>=~^])\s+/g, "")
    .split("||");
  // Every term is read, so that a mistake in one shows whatever the version.
  const results = alternatives.map((terms) =>
    terms
      .trim()
      .split(/[\s,]+/)
      .map((term) => satisfies(parsed, term)),
  );
  return results.some((terms) => terms.every(Boolean));
}

function fields(source: string): unknown {
  const { numbers, prerelease: Prerelease, metadata: Metadata } = parse(source);
  const [Major, Minor = 0, Patch = 0] = numbers;
  return newDict(Object.entries({ Major, Minor, Patch, Prerelease, Metadata, Original: source }));
}

export const versions: FunctionTable = {
  semver: fixed([text], fields),
  semverCompare: fixed([text, text], matches),
};
