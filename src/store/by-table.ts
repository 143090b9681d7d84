/** A value for each table or index, looked up by any key in it. Cutting the prefix out of each key would be slower. */
export class ByTable<V> {
  /** By the length of the prefix, which ends with a key's first slash. */
  readonly #kept: ({ readonly prefix: string; readonly value: V }[] | undefined)[] = [];

  get(key: string): V | undefined {
    const kept = this.#kept[key.indexOf("/") + 1];
    if (kept) for (const { prefix, value } of kept) if (key.startsWith(prefix)) return value;
    return undefined;
  }

  /** Adds the value for the table that `key` is in, which must have none yet. */
  add(key: string, value: V): V {
    const prefix = prefixOf(key);
    (this.#kept[prefix.length] ??= []).push({ prefix, value });
    return value;
  }
}

/** A key up to its first slash. Empty for a key that has none, such as the store's own. */
export const prefixOf = (key: string): string => key.slice(0, key.indexOf("/") + 1);
