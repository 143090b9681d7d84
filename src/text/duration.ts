const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Milliseconds in `90s`, `1h30m` or `7d`; NaN for anything else. A bare number is seconds. */
export function milliseconds(duration: string): number {
  const text = duration.toLowerCase().trim();
  if (/^\d+$/.test(text)) return Number(text) * 1000;
  if (!/^(\d+(\.\d+)? *(ms|[smhd]) *)+$/.test(text)) return NaN;
  const parts = [...text.matchAll(/([\d.]+) *([a-z]+)/g)];
  return Math.round(parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? NaN), 0));
}
