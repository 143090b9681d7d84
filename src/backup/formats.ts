// A format is the shape of the records. Indexes are derived from the records, and a store lists the indexes that it
// has.
import * as records from "../fleet/records/index.js";
import type { Store } from "../store/contract.js";
import { FORMAT_KEY } from "../store/database.js";
import { indexKey, isRecordKey, tableNameOf, type Identified, type Table } from "../store/table.js";
import { fromFormat1 } from "./format-1.js";

const { FORMAT } = records;
const INDEXES_KEY = "!indexes";

export type KeyedRecord = readonly [key: string, record: Identified];

/** Looks over a store of an older format, and returns what makes today's record of each of its records. */
export type Conversion = (old: Store) => (record: KeyedRecord) => KeyedRecord;

const CONVERSIONS = new Map<number, Conversion>([[1, fromFormat1]]);

const isTable = (value: unknown): value is Table<Identified, string> =>
  typeof value === "object" && value !== null && "indexes" in value;

const TABLES = new Map(
  Object.values<unknown>(records)
    .filter(isTable)
    .map((table) => [table.name, table]),
);

const INDEXES = [...TABLES.values()]
  .flatMap(({ name, indexes }) => Object.keys(indexes).map((index) => `${name}.${index}`))
  .sort()
  .join(" ");

export const canRead = (format: number): boolean => format === FORMAT || CONVERSIONS.has(format);

/** The keys by which a store says that it has today's records and indexes. */
export const currentMarks = (): Map<string, unknown> =>
  new Map<string, unknown>([
    [FORMAT_KEY, FORMAT],
    [INDEXES_KEY, INDEXES],
  ]);

/** The store's format, if its records or its indexes must be brought up to date and can be. */
export function outdatedFormat(store: Store): number | undefined {
  const format = Number(store.get(FORMAT_KEY)?.value);
  const isCurrent = format === FORMAT && store.get(INDEXES_KEY)?.value === INDEXES;
  return canRead(format) && !isCurrent ? format : undefined;
}

export const describeUpgrade = (format: number): string =>
  format === FORMAT ? "rebuilding the indexes" : `upgrading the data from format ${format} to format ${FORMAT}`;

/** The records of a store that has `format`, as they are in today's. */
export function* currentRecords(store: Store, format: number): Generator<KeyedRecord> {
  const convert = CONVERSIONS.get(format)?.(store);
  for (const [key, json] of store.snapshot()) {
    if (!isRecordKey(key)) continue;
    const stored = [key, JSON.parse(json) as Identified] as const;
    yield convert ? convert(stored) : stored;
  }
}

/** A record's index keys. The value under each is the record's id. */
export function indexKeysOf([key, record]: KeyedRecord): string[] {
  const table = TABLES.get(tableNameOf(key));
  if (!table) return [];
  return Object.entries(table.indexes).flatMap(([index, valuesOf]) =>
    valuesOf(record).map((value) => indexKey(table, index, value)),
  );
}
