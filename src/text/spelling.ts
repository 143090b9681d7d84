import { distance } from "fastest-levenshtein";

const fold = (name: string): string => name.slice(0, 100).toLowerCase().replace(/[-_]/g, "");

/** The candidate that `word` is probably a slip for. Letter case and separators are ignored. */
export function closestName(word: string, candidates: Iterable<string>): string | undefined {
  const folded = fold(word);
  let closest: string | undefined;
  let limit = Math.min(3, Math.max(1, Math.floor(folded.length / 2)));
  for (const candidate of candidates) {
    const edits = distance(folded, fold(candidate));
    if (edits > limit) continue;
    closest = candidate;
    limit = edits - 1;
  }
  return closest;
}

/** "a, b or c" */
export function oneOf(words: readonly string[]): string {
  return words.join(", ").replace(/, (?=[^,]*$)/, " or ");
}

/** ` Did you mean "install"?`, or nothing if no known word is close. */
export function didYouMean(word: string, known: Iterable<string>): string {
  const closest = closestName(word, known);
  return closest === undefined ? "" : ` Did you mean "${closest}"?`;
}
