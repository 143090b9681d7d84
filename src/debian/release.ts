import { parseStanza } from "./control.js";

export interface IndexFile {
  /** Below the suite's folder. */
  readonly path: string;
  readonly sha256: string;
  readonly size: number;
}

/** What a suite's Release file says. */
export interface Release {
  readonly byHash: boolean;
  readonly files: readonly IndexFile[];
}

/** The text may still have its signature round it. Throws if it is another suite's, or was to be replaced by `now`. */
export function parseRelease(text: string, codename: string, now: number): Release {
  const fields = parseStanza(text);
  const found = fields.get("codename");
  if (found !== codename) throw new Error(`it describes ${found ?? "no suite"}, not ${codename}`);
  const validUntil = fields.get("valid-until");
  if (validUntil !== undefined && !(Date.parse(validUntil) > now))
    throw new Error(`it expired on ${validUntil}: the mirror is out of date, or this host's clock is wrong`);
  const lines = (fields.get("sha256") ?? "").matchAll(/^([0-9a-f]{64}) +(\d+) +(\S+)$/gm);
  return {
    byHash: fields.get("acquire-by-hash") === "yes",
    files: Array.from(lines, ([, sha256 = "", size, path = ""]) => ({ path, sha256, size: Number(size) })),
  };
}

/** A component's Packages index, in the smallest form that is listed. */
export const indexOf = ({ files }: Release, component: string, arch: string): IndexFile | undefined =>
  [".xz", ".gz", ""].flatMap((ending) =>
    files.filter(({ path }) => path === `${component}/binary-${arch}/Packages${ending}`),
  )[0];
