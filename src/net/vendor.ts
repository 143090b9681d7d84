import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

/** The IEEE registry, packed into 2 MB. As an object, its 54,000 entries would take 20 MB. */
interface Vendors {
  /** By `keyOf` a prefix, where its owner's name starts in `names`: an open-addressed table, in which 0 is no key. */
  readonly keys: Float64Array;
  readonly starts: Uint32Array;
  /** The vendors' names, one a line, with JSON's escapes. */
  readonly names: Buffer;
}

const SLOTS = 131_071;
const [QUOTE, BACKSLASH, LETTER_N, NEWLINE] = [0x22, 0x5c, 0x6e, 0x0a];

/** The IEEE sells blocks of 36, 28 and 24 bits. */
const BLOCKS = [9, 7, 6].map((digits) => ({ digits, size: 16 ** (12 - digits) }));

const keyOf = (prefix: number, digits: number): number => prefix * 16 + digits;

function slotOf(keys: Float64Array, key: number): number {
  let slot = key % SLOTS;
  while (keys[slot] !== 0 && keys[slot] !== key) slot = (slot + 1) % SLOTS;
  return slot;
}

let registry: Vendors | undefined;

/** Reads the IEEE registry. The daemon does this at start, so that no packet waits for it. */
export function loadVendors(): Vendors {
  if (registry) return registry;
  const names = readFileSync(createRequire(import.meta.url).resolve("oui-data"));
  const keys = new Float64Array(SLOTS);
  const starts = new Uint32Array(SLOTS);
  let end = 0;
  // The file is one JSON map of prefixes to owners, whose names are followed by their addresses on further lines. It is
  // packed where it lies, since parsing it would leave 20 MB of garbage, and the heap would stay that much larger.
  for (let at = names.indexOf(QUOTE); at >= 0; at = names.indexOf(QUOTE, at + 1)) {
    const prefix = names.toString("latin1", at + 1, (at = names.indexOf(QUOTE, at + 1)));
    const key = keyOf(parseInt(prefix, 16), prefix.length);
    const slot = slotOf(keys, key);
    keys[slot] = key;
    starts[slot] = end;
    const start = (at = names.indexOf(QUOTE, at + 1) + 1);
    let cut = Infinity;
    for (; at < names.length && names[at] !== QUOTE; at++)
      if (names[at] === BACKSLASH && names[++at] === LETTER_N) cut = Math.min(cut, at - 1);
    cut = Math.min(cut, at);
    names.copyWithin(end, start, cut);
    end += cut - start;
    names[end++] = NEWLINE;
  }
  return (registry = { keys, starts, names: Buffer.from(names.subarray(0, end)) });
}

export function vendorOf(mac: string): string | undefined {
  const { keys, starts, names } = loadVendors();
  const value = parseInt(mac.replaceAll(":", ""), 16);
  for (const { digits, size } of BLOCKS) {
    const slot = slotOf(keys, keyOf(Math.floor(value / size), digits));
    const start = keys[slot] === 0 ? undefined : starts[slot];
    if (start !== undefined)
      return (JSON.parse(`"${names.toString("utf8", start, names.indexOf(NEWLINE, start))}"`) as string).trim();
  }
  return undefined;
}
