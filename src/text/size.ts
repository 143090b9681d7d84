const PREFIXES = "KMGTP";
const SIZE = /^(\d+(?:\.\d+)?) *(?:([kmgtp])(ib?|b)|b|bytes?)?$/i;

/** Bytes in `500GB`, `16 GiB`, `16Gi` or a plain number of bytes. `16G` is refused: tools disagree on what it means. */
export function parseSize(text: string): number | undefined {
  const [, count, prefix, unit = ""] = SIZE.exec(text.trim()) ?? [];
  const power = prefix === undefined ? 0 : PREFIXES.indexOf(prefix.toUpperCase()) + 1;
  const bytes = Number(count) * (/i/i.test(unit) ? 1024 : 1000) ** power;
  const whole = power > 0 ? Math.round(bytes) : bytes;
  return Number.isSafeInteger(whole) ? whole : undefined;
}

/** Why `parseSize` refuses this text. */
export function sizeProblem(text: string): string {
  const short = /^(\d+(?:\.\d+)?) *([kmgtp])$/i.exec(text.trim())?.slice(1).join("").toUpperCase();
  return short
    ? `${JSON.stringify(text)} is ambiguous: write ${short}iB (powers of 1024) or ${short}B (powers of 1000)`
    : `${JSON.stringify(text)} isn't a size such as 16GiB or 500GB`;
}

function spell(bytes: number, base: 1000 | 1024, digits: number): string {
  let power = 0;
  while (power < PREFIXES.length && bytes >= base ** (power + 1)) power++;
  if (power === 0) return `${bytes} B`;
  const count = bytes / base ** power;
  const rounded = count >= 10 ** digits ? Math.round(count) : Number(count.toPrecision(digits));
  return `${rounded} ${PREFIXES.charAt(power - 1)}${base === 1024 ? "iB" : "B"}`;
}

function format(bytes: number, usual: 1000 | 1024, beside: readonly number[]): string {
  const exact = [spell(bytes, 1024, 4), spell(bytes, 1000, 4)].find((text) => parseSize(text) === bytes);
  if (exact) return exact;
  for (let digits = 3; digits <= 6; digits++) {
    const text = spell(bytes, usual, digits);
    const shown = parseSize(text) ?? NaN;
    if (beside.every((other) => Math.sign(shown - other) === Math.sign(bytes - other))) return text;
  }
  return `${bytes} B`;
}

/**
 * Formats a size in the unit in which it is round, or else in powers of 1000, as disks are sold. Rounding never takes
 * it to or past one of the sizes `beside` it. With itself among those, it is exact.
 */
export const formatSize = (bytes: number, beside: readonly number[] = []): string => format(bytes, 1000, beside);

/** Like `formatSize`, but a size that is round in no unit is in powers of 1024. */
export const formatMemory = (bytes: number, beside: readonly number[] = []): string => format(bytes, 1024, beside);
