import { posix } from "node:path";
import { unixText } from "../text/line-ends.js";

export interface Digest {
  readonly algorithm: "sha256" | "sha512";
  /** In lower case. */
  readonly hex: string;
}

/** The forms of one line: `sha256sum`'s, that of `sha256sum --tag`, .treeinfo's, and a checksum with no name. */
const FORMS = [
  /^(?<hex>[0-9a-f]{32,128})[ \t]+\*?(?<name>.+)$/i,
  /^(?<tag>[\w-]+) ?\((?<name>.+)\) ?= ?(?<hex>[0-9a-f]{32,128})$/i,
  /^(?<name>[^=]*[^=\s])\s*=\s*(?<tag>\w+):(?<hex>[0-9a-f]{32,128})$/i,
  /^(?<hex>[0-9a-f]{32,128})$/i,
];

const MAX_LINE = 4096;

interface Line {
  readonly name?: string;
  /** Undefined for a hash that is too weak, or unknown. */
  readonly digest?: Digest;
}

function readLine(line: string): Line | [] {
  const groups = line.length > MAX_LINE ? undefined : FORMS.map((form) => form.exec(line)).find(Boolean)?.groups;
  if (!groups?.hex) return [];
  const { name, tag, hex } = groups;
  const bits = hex.length * 4;
  const known = (bits === 256 || bits === 512) && (!tag || new RegExp(`^sha(2?-)?${bits}$`, "i").test(tag));
  return {
    name: name && posix.normalize(name),
    digest: known ? { algorithm: `sha${bits}`, hex: hex.toLowerCase() } : undefined,
  };
}

/**
 * The checksum that a list gives for a file, whose `path` is relative to the list. Lists that were made in another folder
 * are matched by the file's name alone. An error reads on from the list's name and a colon.
 */
export function checksumIn(list: string, path: string): Digest {
  const lines = unixText(list)
    .split("\n")
    .flatMap((line) => readLine(line.trim()));
  if (lines.length === 0) throw new Error("it isn't a list of checksums");
  const file = posix.basename(path);
  const fitting = [
    lines.filter(({ name }) => name === path),
    lines.filter(({ name = "" }) => posix.basename(name) === file),
    lines.filter(({ name }) => lines.length === 1 && (name === undefined || name === "-")),
  ].find((some) => some.length > 0);
  if (!fitting) throw new Error(`it has no checksum for ${file}`);

  const digests = fitting.flatMap(({ digest }) => digest ?? []);
  const best = digests.find(({ algorithm }) => algorithm === "sha512") ?? digests[0];
  if (!best) throw new Error(`its checksum for ${file} is neither SHA-256 nor SHA-512`);
  if (digests.some(({ algorithm, hex }) => algorithm === best.algorithm && hex !== best.hex))
    throw new Error(`it has different checksums for ${file}`);
  return best;
}
