/** The revision of a key that is absent. */
export const ABSENT = 0;

export interface Entry {
  readonly value: unknown;
  /** The store-wide number of the commit that last wrote the key. */
  readonly revision: number;
}

export interface ScanOptions {
  /** Only keys above this one. */
  readonly after?: string;
  readonly limit?: number;
}

/** Keys and their new values, which are JSON. `undefined` deletes the key. */
export type Changes = ReadonlyMap<string, unknown>;

/** Keys and the revisions that they must still have. */
export type Conditions = ReadonlyMap<string, number>;

export interface Change {
  readonly key: string;
  /** `undefined` if the key was deleted. */
  readonly value: unknown;
  readonly existed: boolean;
}

/** All that the rest of the program may ask of a database. Reads never see a commit that isn't durable. */
export interface Store {
  /** True if other daemons write to the store too. Reads may then lag a little behind their commits. */
  readonly shared: boolean;
  /**
   * Why commits are being refused, as a sentence that anybody may see. The store sets it when a write fails or hangs,
   * and finds out by itself when that is over.
   */
  readonly fault: string | undefined;
  get(key: string): Entry | undefined;
  /** In key order. */
  scan(prefix: string, options?: ScanOptions): Iterable<[key: string, entry: Entry]>;
  count(prefix: string): number;
  /** Every key and its value's JSON, in key order, as they were when the iteration began. */
  snapshot(): Iterable<[key: string, json: string]>;
  /** Resolves once reads see every commit that anybody had finished before. Rejects with a StoreError if that isn't sure. */
  sync(): Promise<void>;
  /**
   * Makes all the changes if all the conditions hold, and otherwise none. Resolves to true only once they are durable,
   * to false if a condition failed, and rejects with a StoreError if they can't be written, or if whether they
   * were can't be found out. Rejects with TooLarge if they are more bytes than the store takes at once.
   */
  commit(conditions: Conditions, changes: Changes): Promise<boolean>;
  /** The listener hears of each change in commit order, before that commit resolves. */
  watch(listener: (change: Change) => void): void;
  /** The listener hears whenever `fault` changes. */
  watchFault(listener: () => void): void;
  /** Finishes the commits that were asked for, and refuses later ones. */
  close(): Promise<void>;
}

/** The store can't be written just now. The same request may succeed later. */
export class StoreError extends Error {}

/** More than the store takes in one commit. Nothing was written, and the same request will fail again. */
export class TooLarge extends Error {}
