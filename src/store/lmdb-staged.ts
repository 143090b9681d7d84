// LMDB has one writer, so 100,000 keys in one transaction would hold every ACK up for half a second. A large commit's
// keys are staged instead: written a part at a time, between other commits, and hidden from readers. Each part has an
// undo row, which says what its keys held. The transaction that deletes those rows makes the commit.
import { ABSENT } from "./contract.js";
import { NOTHING, Stored } from "./lmdb-batch.js";
import type { Row } from "./lmdb-file.js";

export const UNDO_PREFIX = "!undo/";

/** A key, and the JSON and revision that it had. */
type Undo = readonly [key: string, json: string | null, revision: number];

/** The keys that a large commit has written to the file, and that readers mustn't see yet. */
export class Staged {
  /** The parts, by the keys of their undo rows. */
  readonly parts = new Map<string, { readonly row: Stored; readonly keys: readonly string[] }>();
  readonly #before = new Map<string, Stored>();

  constructor(readonly revision: number) {}

  /** Rebuilds it from the undo rows that a crash left in the file. Undefined if there are none. */
  static from(rows: Iterable<Row>): Staged | undefined {
    let staged: Staged | undefined;
    for (const { key, value, version = ABSENT } of rows) {
      const undo = JSON.parse(value) as Undo[];
      const before = undo.map(
        ([key, json, revision]) => [key, json === null ? NOTHING : new Stored(json, revision)] as const,
      );
      (staged ??= new Staged(version)).#addPart(key, new Stored(value, version), before);
    }
    return staged;
  }

  /** Hides these keys from now on. Returns the undo row to write with them. */
  add(before: readonly (readonly [key: string, stored: Stored])[]): { key: string; stored: Stored } {
    const undo = before.map(([key, { json, revision }]): Undo => [key, json ?? null, revision]);
    const key = `${UNDO_PREFIX}${this.revision}/${this.parts.size}`;
    const stored = new Stored(JSON.stringify(undo), this.revision);
    this.#addPart(key, stored, before);
    return { key, stored };
  }

  /** What readers see in place of a row of the file. Undefined if they see the row. */
  override(key: string, version: number | undefined): Stored | undefined {
    if (version !== this.revision) return undefined;
    return this.parts.has(key) ? NOTHING : this.#before.get(key);
  }

  #addPart(rowKey: string, row: Stored, before: readonly (readonly [key: string, stored: Stored])[]): void {
    this.parts.set(rowKey, { row, keys: before.map(([key]) => key) });
    for (const [key, stored] of before) this.#before.set(key, stored);
  }
}

/** The rows as readers see them. */
export function* visible(rows: Iterable<Row>, staged: Staged): Generator<Row> {
  for (const row of rows) {
    const { key, version } = row;
    const override = staged.override(key, version);
    if (!override) yield row;
    else if (override.json !== undefined) yield { key, value: override.json, version: override.revision };
  }
}
