import { distance } from "fastest-levenshtein";

/** ` Did you mean "install"?`, or nothing if no known word is close. */
export function didYouMean(word: string, known: Iterable<string>): string {
  let best: string | undefined;
  let limit = Math.min(3, Math.floor(word.length / 3) + 1);
  for (const candidate of known) {
    const edits = distance(word.slice(0, 100).toLowerCase(), candidate.toLowerCase());
    if (edits <= limit) [best, limit] = [candidate, edits - 1];
  }
  return best === undefined ? "" : ` Did you mean "${best}"?`;
}
