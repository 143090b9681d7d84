// A batch: the commits that share one LMDB transaction.
import { ABSENT, type Change, type Conditions } from "./contract.js";
import type { Row } from "./lmdb-file.js";

/** This key's revision is above those of all commits, so a restart goes on from it. */
export const REVISION_KEY = "!revision";

/** A key's state. Its JSON is parsed when it is first read. */
export class Stored {
  #value: unknown;

  constructor(
    /** Undefined if the key is absent. */
    readonly json: string | undefined,
    public revision: number,
  ) {}

  get value(): unknown {
    return (this.#value ??= this.json && (JSON.parse(this.json) as unknown));
  }
}

export const NOTHING = new Stored(undefined, ABSENT);

/** What a key is to hold in the file. */
export interface Write {
  readonly key: string;
  readonly stored: Stored;
  /**
   * What the key held before the batch, for readers until the batch is durable and for undoing it. `Batch` fills it in.
   */
  before: Stored | undefined;
}

/** A change, made ready for its batch. */
export interface Encoded extends Write, Change {
  existed: boolean;
}

/** `wanted` is the key's condition, if it has one. */
export function encode(key: string, value: unknown, wanted: number | undefined): Encoded {
  const stored = value === undefined ? NOTHING : new Stored(JSON.stringify(value), ABSENT);
  return { key, value, stored, existed: wanted !== ABSENT, before: wanted === ABSENT ? NOTHING : undefined };
}

export interface Commit {
  readonly conditions: Conditions;
  readonly changes: readonly Encoded[];
  /** Present for a large commit, or a part of one. Such a commit goes last in its batch. */
  readonly large?: {
    /** Writes that change nothing for readers. They have their revisions already. */
    readonly hidden: readonly Write[];
    /** Present if the conditions were checked in advance: the keys that others have written since. */
    readonly touched?: ReadonlySet<string>;
    readonly revision?: number;
    /** The staged changes that this commit makes visible. */
    readonly revealed?: readonly Change[];
  };
}

export class Batch<C extends Commit> {
  /** The commits whose conditions hold, and those whose conditions don't. */
  readonly passed: C[] = [];
  readonly failed: C[] = [];
  /** The last write to each key. */
  readonly writes = new Map<string, Write>();

  constructor(
    commits: readonly C[],
    private readonly load: (key: string) => Stored,
    nextRevision: () => number,
  ) {
    for (const commit of commits.toSorted((a, b) => Number(Boolean(a.large)) - Number(Boolean(b.large)))) {
      const holds = this.#holds(commit);
      (holds ? this.passed : this.failed).push(commit);
      if (!holds) continue;
      const revision = commit.large?.revision ?? nextRevision();
      for (const change of commit.changes) {
        if (change.stored !== NOTHING) change.stored.revision = revision;
        change.existed = this.#add(change) !== NOTHING;
      }
      for (const write of commit.large?.hidden ?? []) this.#add(write);
    }
    if (this.writes.size === 0) return;
    this.#add({ key: REVISION_KEY, stored: new Stored("true", nextRevision()), before: undefined });
  }

  #holds({ conditions, large }: Commit): boolean {
    if (large?.touched) return ![...large.touched, ...this.writes.keys()].some((key) => conditions.has(key));
    let holds = true;
    conditions.forEach(
      (wanted, key) => (holds &&= (this.writes.get(key)?.stored ?? this.load(key)).revision === wanted),
    );
    return holds;
  }

  /** Adds a write. Returns what the key would have held without it. */
  #add(write: Write): Stored {
    const earlier = this.writes.get(write.key);
    write.before = earlier?.before ?? write.before ?? this.load(write.key);
    this.writes.set(write.key, write);
    return earlier?.stored ?? write.before;
  }
}

/** The rows of a file that holds these writes, as they were before. `inRange` tells the keys that `rows` spans. */
export function* withoutBatch(
  rows: Iterable<Row>,
  writes: ReadonlyMap<string, Write>,
  inRange: (key: string) => boolean,
): Generator<Row> {
  const restored: Row[] = [];
  writes.forEach(({ before = NOTHING }, key) => {
    if (before.json !== undefined && inRange(key)) restored.push({ key, value: before.json, version: before.revision });
  });
  restored.sort((a, b) => (a.key < b.key ? 1 : -1));
  let next = restored.pop();
  for (const row of rows) {
    for (; next && next.key < row.key; next = restored.pop()) yield next;
    if (!writes.has(row.key)) yield row;
  }
  for (; next; next = restored.pop()) yield next;
}
