const WORDS = new Map([
  ...["true", "yes", "on"].map((word) => [word, true] as const),
  ...["false", "no", "off"].map((word) => [word, false] as const),
]);

/** YAML 1.2 reads `yes` and `off` as text, but people write them for true and false. */
export function parseBoolean(value: unknown): boolean | undefined {
  if (typeof value === "string") return WORDS.get(value.toLowerCase());
  return typeof value === "boolean" ? value : undefined;
}
