import { inSlices, mapping } from "../net/slices.js";
import type { Change, Changes, Conditions } from "./contract.js";
import { NOTHING, type Commit, type Encoded, type Stored, type Write } from "./lmdb-batch.js";
import { Staged } from "./lmdb-staged.js";

/** A commit of more keys than this is encoded and checked between packets, and written in parts of this size. */
export const LARGE = 1000;

/** What large commits need of their store. */
interface Writer {
  load(key: string): Stored;
  encode(key: string, value: unknown, conditions: Conditions): Encoded;
  enqueue(commit: Commit): Promise<boolean>;
  nextRevision(): number;
}

/**
 * A deletion leaves no row to hide. Another commit could overwrite a key that has no condition without failing this one.
 * The store's own keys, which start with "!", are few.
 */
const canBeStaged = ({ key, stored }: Encoded, conditions: Conditions): boolean =>
  stored !== NOTHING && conditions.has(key) && !key.startsWith("!");

/** Makes large commits, one after another, without holding up the others. */
export class LargeCommits {
  /** The keys that other commits have written since the current large commit began. */
  #touched: Set<string> | undefined;
  #last: Promise<unknown> = Promise.resolve();

  /** After a fault or a crash, `staged` stays set until its rows have been taken out of the file. */
  constructor(
    private readonly writer: Writer,
    public staged: Staged | undefined,
  ) {
    this.#cleanUp();
  }

  /** Call it for every small commit, once that is durable. */
  note(changes: readonly Change[]): void {
    if (this.#touched) for (const { key } of changes) this.#touched.add(key);
  }

  commit(conditions: Conditions, changes: Changes): Promise<boolean> {
    const outcome = this.#last.then(() => this.#run(conditions, changes)).finally(() => (this.#touched = undefined));
    this.#last = outcome.catch(() => undefined);
    this.#cleanUp();
    return outcome;
  }

  /** Resolves when every large commit so far has ended. */
  async drain(): Promise<void> {
    await this.#last;
  }

  /**
   * Takes out what a failed commit staged. If that fails too, the rows stay hidden until the next large commit or
   * start.
   */
  #cleanUp(): void {
    this.#last = this.#last.then(() => this.#unstage()).catch(() => undefined);
  }

  async #run(conditions: Conditions, changes: Changes): Promise<boolean> {
    const { writer } = this;
    await this.#unstage();
    const touched = (this.#touched = new Set<string>());
    const [toStage, toWriteLast]: [Encoded[], Encoded[]] = [[], []];
    const sort = ([key, value]: [string, unknown]): void => {
      const change = writer.encode(key, value, conditions);
      (changes.size > LARGE && canBeStaged(change, conditions) ? toStage : toWriteLast).push(change);
    };
    await inSlices(mapping(changes, sort));
    const held = await inSlices(mapping(conditions, ([key, wanted]) => writer.load(key).revision === wanted));
    if (held.includes(false)) return false;

    const revision = writer.nextRevision();
    for (let at = 0; at < toStage.length; at += LARGE) {
      const part = toStage.slice(at, at + LARGE);
      const before = part.map(({ key }) => [key, writer.load(key)] as const);
      const row = (this.staged ??= new Staged(revision)).add(before);
      for (const { stored } of part) stored.revision = revision;
      if (!(await this.#writeHidden(before, [...part, { ...row, before: NOTHING }]))) return false;
    }
    const hidden = Array.from(this.staged?.parts ?? [], ([key, { row }]) => ({ key, stored: NOTHING, before: row }));
    return writer.enqueue({
      conditions,
      changes: toWriteLast,
      large: { hidden, touched, revision, revealed: toStage },
    });
  }

  /** Writes the old value back to each staged key, and deletes the undo rows. */
  async #unstage(): Promise<void> {
    for (const [rowKey, { row, keys }] of this.staged?.parts ?? []) {
      let seen = keys.map((key) => [key, this.writer.load(key)] as const);
      for (let isDone = false; !isDone;) {
        // A key that another commit has written is no longer staged. Left in, a busy one would fail every try.
        seen = seen.filter(([key, { revision }]) => this.writer.load(key).revision === revision);
        const writes = seen.map(([key, stored]): Write => ({ key, stored, before: stored }));
        isDone = await this.#writeHidden(seen, [...writes, { key: rowKey, stored: NOTHING, before: row }]);
      }
    }
    this.staged = undefined;
  }

  /** Makes writes that readers don't see. False if a key in `seen` has changed. */
  #writeHidden(seen: readonly (readonly [string, Stored])[], hidden: readonly Write[]): Promise<boolean> {
    const conditions = new Map(seen.map(([key, { revision }]) => [key, revision]));
    return this.writer.enqueue({ conditions, changes: [], large: { hidden } });
  }
}
