// What the words of a search mean, the same in every list.

/** What a search looks at in one row, all in lower case. */
export interface Searchable {
  readonly text: string;
  /** Bare hex digits. */
  readonly macs: readonly string[];
  readonly addresses: readonly string[];
  /** Each as key=value. */
  readonly labels: readonly string[];
}

const bare = (mac: string): string => mac.replace(/[:.-]/g, "");

export function searchable(row: {
  words: readonly (string | undefined)[];
  macs?: readonly string[];
  addresses?: readonly string[];
  labels?: Record<string, string>;
}): Searchable {
  const { words, macs = [], addresses = [] } = row;
  const labels = Object.entries(row.labels ?? {}).map((pair) => pair.join("=").toLowerCase());
  const text = [...words, ...macs, ...addresses, ...labels].join(" ").toLowerCase();
  return { text, macs: macs.map(bare), addresses, labels };
}

export const isWholeAddress = (text: string): boolean => /^\d+(\.\d+){3}$/.test(text);

/** A whole address and a label's value must be equal. Any other word may be a part, and a MAC has any spelling. */
function wordTest(word: string): (row: Searchable) => boolean {
  if (isWholeAddress(word)) return ({ addresses }) => addresses.includes(word);
  if (word.endsWith("=")) return ({ labels }) => labels.some((label) => label.startsWith(word));
  if (word.includes("=")) return ({ labels }) => labels.includes(word);
  if (!/^([\da-f]{2}([:-][\da-f]{0,2})+|[\da-f]{4}(\.?[\da-f]{0,4}){0,2})$/.test(word))
    return ({ text }) => text.includes(word);
  const digits = bare(word);
  return ({ text, macs }) => text.includes(word) || macs.some((mac) => mac.includes(digits));
}

/** Every word must fit. */
export function searchTest(search: string): (row: Searchable) => boolean {
  const tests = search.toLowerCase().split(/\s+/).filter(Boolean).map(wordTest);
  return (row) => tests.every((test) => test(row));
}
