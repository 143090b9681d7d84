const MAC = /^([\da-f]{2}[:-]){5}[\da-f]{2}$/;

export type SortValue = string | number | undefined;

/** So that m2 comes before m10, and 10.0.0.9 before 10.0.0.10. A MAC's digits aren't decimal, so it stays as it is. */
function naturalKey(text: string): string {
  const lower = text.toLowerCase();
  return MAC.test(lower) ? lower : lower.replace(/\d+/g, (digits) => digits.padStart(12, "0"));
}

/** Stable. Rows that have no value come last, either way. */
export function sorted<Row>(rows: readonly Row[], by: (row: Row) => SortValue, descending = false): Row[] {
  const sign = descending ? -1 : 1;
  return rows
    .map((row) => {
      const value = by(row);
      return { row, key: typeof value === "string" ? naturalKey(value) : (value ?? "") };
    })
    .sort(({ key: a }, { key: b }) => (a === b ? 0 : a === "" ? 1 : b === "" ? -1 : a < b ? -sign : sign))
    .map(({ row }) => row);
}
