import { isDeepStrictEqual } from "node:util";
import type { Entry, ScanOptions } from "./contract.js";

/**
 * Records of one type, each under an id that never changes. An index gives the values by which a record can be found;
 * no two records may share one, so an index that several records belong in ends its values with the id.
 *
 * Indexes are no part of the data's format: a store is given today's when it is opened. That goes by their names, so
 * an index that comes to yield other values needs a new name.
 */
export interface Table<T extends Identified, Index extends string = never> {
  readonly name: string;
  readonly indexes: Readonly<Record<Index, (record: T) => readonly string[]>>;
}

export interface Identified {
  readonly id: string;
}

export interface ListOptions<Index> extends ScanOptions {
  /** List in this index's order rather than by id. `prefix` and `after` then apply to its values. */
  readonly index?: Index;
  readonly prefix?: string;
}

/** `{ ...record, ...fields }`, for a packet's path: Node 20 gives each result of that a shape of its own, which slows all that reads it. */
export const changed = <T extends object>(record: T, fields: Partial<T>): T => Object.assign({}, record, fields);

/** Whether `value` would read back as `stored`. Storing drops the fields that are undefined. */
export const equalsStored = (stored: unknown, value: object): boolean =>
  isDeepStrictEqual(stored, JSON.parse(JSON.stringify(value)));

export const recordKey = (table: { name: string }, id: string): string => `${table.name}/${id}`;
export const indexKey = (table: { name: string }, index: string, value: string): string =>
  `${table.name}.${index}/${value}`;

/** False for an index's keys, and for the store's own, which start with "!". */
export const isRecordKey = (key: string): boolean => /^[^!./]+\//.test(key);
export const tableNameOf = (key: string): string => key.slice(0, key.indexOf("/"));

/** Typed reads, shared by the database and its transactions. Records are never changed in place. */
export abstract class Reader {
  protected abstract entry(key: string): Entry | undefined;
  protected abstract entries(prefix: string, options: ScanOptions): Iterable<[string, Entry]>;

  get<T extends Identified>(table: Table<T>, id: string): T | undefined {
    return this.entry(recordKey(table, id))?.value as T | undefined;
  }

  revision(table: { name: string }, id: string): number | undefined {
    return this.entry(recordKey(table, id))?.revision;
  }

  /** The id of the record that has this index value. */
  owner<T extends Identified, I extends string>(
    table: Table<T, I>,
    index: NoInfer<I>,
    value: string,
  ): string | undefined {
    return this.entry(indexKey(table, index, value))?.value as string | undefined;
  }

  find<T extends Identified, I extends string>(table: Table<T, I>, index: NoInfer<I>, value: string): T | undefined {
    const id = this.owner(table, index, value);
    return id === undefined ? undefined : this.get(table, id);
  }

  /** The ids of the records in an index, without reading the records. */
  *owners<T extends Identified, I extends string>(table: Table<T, I>, index: NoInfer<I>): Generator<string> {
    for (const [, { value }] of this.entries(indexKey(table, index, ""), {})) yield value as string;
  }

  *list<T extends Identified, I extends string>(
    table: Table<T, I>,
    options: ListOptions<NoInfer<I>> = {},
  ): Generator<T> {
    const { index, prefix = "", after, limit } = options;
    const base = index === undefined ? recordKey(table, "") : indexKey(table, index, "");
    for (const [, { value }] of this.entries(base + prefix, { after: after && base + after, limit })) {
      const record = index === undefined ? (value as T) : this.get(table, value as string);
      if (record) yield record;
    }
  }
}
