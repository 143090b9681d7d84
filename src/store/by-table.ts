/** What is kept for each table or index, found by any of its keys. Cutting the prefix out of each key would cost more. */
export class ByTable<V> {
  /** By the length of the prefix, which ends with a key's first slash. */
  readonly #kept: ({ readonly prefix: string; readonly value: V }[] | undefined)[] = [];

  get(key: string): V | undefined {
    const kept = this.#kept[key.indexOf("/") + 1];
    if (kept) for (const { prefix, value } of kept) if (key.startsWith(prefix)) return value;
    return undefined;
  }

  /** For a table that has none yet. */
  add(key: string, value: V): V {
    const prefix = prefixOf(key);
    (this.#kept[prefix.length] ??= []).push({ prefix, value });
    return value;
  }
}

/** Empty for the store's own keys. */
export const prefixOf = (key: string): string => key.slice(0, key.indexOf("/") + 1);
