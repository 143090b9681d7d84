// Keeps Secrets' values out of what machines and renderers say.
import type { Catalog } from "./catalog.js";

/** A line of a longer value, which may be printed by itself, is hidden if it is this long. */
const MIN_LINE = 8;

const known = new WeakMap<Catalog, string[]>();

/** The ways in which programs may print the Secrets' values, the longest first. */
function spellingsIn(catalog: Catalog): string[] {
  const spell = (value: string): string[] => [
    value,
    ...value.split(/\r?\n/).filter((line) => line.length >= MIN_LINE),
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(Buffer.from(value).toString()),
    Buffer.from(value).toString("base64").replace(/=+$/, ""),
  ];
  const spellings =
    known.get(catalog) ??
    [...new Set([...catalog.secrets.values()].flatMap(spell))].sort((a, b) => b.length - a.length);
  known.set(catalog, spellings);
  return spellings;
}

/** Replaces each character of a Secret with a star. With `latin1`, the text has a character for each byte. */
export function masked(catalog: Catalog, text: string, encoding: "utf8" | "latin1" = "utf8"): string {
  return spellingsIn(catalog)
    .map((spelling) => Buffer.from(spelling).toString(encoding))
    .reduce((rest, spelling) => rest.replaceAll(spelling, (found) => found.replace(/[^\n]/g, "*")), text);
}
