/** A paragraph of a control file (Debian Policy, 5.1), by its fields' names in lower case. */
export type Stanza = ReadonlyMap<string, string>;

/** A value that goes on over several lines keeps its line breaks, without the indentation. */
export function parseStanza(text: string): Stanza {
  const fields = new Map<string, string>();
  for (const field of text.split(/\n(?![ \t])/)) {
    const colon = field.indexOf(":");
    if (colon < 1) continue;
    const lines = field.slice(colon + 1).split("\n");
    fields.set(
      field.slice(0, colon).toLowerCase(),
      lines
        .map((line) => line.trim())
        .join("\n")
        .trim(),
    );
  }
  return fields;
}

/** Each version of one package in a Packages index. An index has 70,000 stanzas, so the others aren't parsed. */
export function stanzasOf(index: Buffer, name: string): Stanza[] {
  const line = `Package: ${name}\n`;
  const stanzas = [];
  for (let at = index.indexOf(line); at >= 0; at = index.indexOf(line, at + 1)) {
    if (at > 0 && index[at - 1] !== 0x0a) continue;
    const end = index.indexOf("\n\n", at);
    const start = Math.max(0, index.lastIndexOf("\n\n", at));
    stanzas.push(parseStanza(index.toString("utf8", start, end < 0 ? index.length : end)));
  }
  return stanzas;
}

/** The packages that one depends on, without their versions. Of alternatives, the first. */
export const dependenciesOf = (stanza: Stanza): string[] =>
  ["pre-depends", "depends"]
    .flatMap((field) => stanza.get(field)?.split(",") ?? [])
    .flatMap((relation) => /[a-z0-9][a-z0-9+.-]*/.exec(relation)?.[0] ?? []);

/** A tilde sorts before the end of the text, and letters before all other signs. */
function weightOf(character: string | undefined): number {
  if (character === undefined) return 0;
  if (character === "~") return -1;
  return character.charCodeAt(0) + (/[a-z]/i.test(character) ? 0 : 256);
}

function compareParts(left: string, right: string): number {
  // Text and numbers take turns, starting with text, which may be empty.
  const [a, b] = [left.split(/(\d+)/), right.split(/(\d+)/)];
  for (let turn = 0; turn < Math.max(a.length, b.length); turn++) {
    const [x, y] = [a[turn] ?? "", b[turn] ?? ""];
    if (turn % 2 === 1) {
      if (BigInt(x) !== BigInt(y)) return BigInt(x) < BigInt(y) ? -1 : 1;
    } else {
      for (let at = 0; at < Math.max(x.length, y.length); at++)
        if (x[at] !== y[at]) return Math.sign(weightOf(x[at]) - weightOf(y[at]));
    }
  }
  return 0;
}

/** The epoch, the upstream version and the revision. */
const partsOf = (version: string): (string | undefined)[] =>
  /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/s.exec(version)?.slice(1) ?? [];

/** -1, 0 or 1, in the order of Debian Policy, 5.6.12. */
export function compareVersions(left: string, right: string): number {
  const others = partsOf(right);
  return partsOf(left).reduce((order, part, at) => order || compareParts(part ?? "", others[at] ?? ""), 0);
}
