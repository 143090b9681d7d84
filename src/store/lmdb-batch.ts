// What the commits that share one LMDB transaction come to.
import { ABSENT, type Change, type Conditions } from "./contract.js";

/** Its revision is that of the latest commit. */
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

/** A change, made ready for its batch. */
export interface Write extends Change {
  existed: boolean;
  /** Whether it has a condition, which has told `existed` already. */
  readonly isGuarded: boolean;
  readonly stored: Stored;
  /** What the key held, in case the batch must be undone. */
  before: Stored;
}

export function writeOf(key: string, value: unknown, wanted: number | undefined): Write {
  const stored = value === undefined ? NOTHING : new Stored(JSON.stringify(value), ABSENT);
  return { key, value, existed: wanted !== ABSENT, isGuarded: wanted !== undefined, stored, before: NOTHING };
}

export interface Commit {
  readonly conditions: Conditions;
  readonly changes: readonly Write[];
  /** If its conditions have been checked ahead: the keys that have been written since that began. */
  readonly touched?: ReadonlySet<string>;
}

export class Batch<C extends Commit> {
  /** Those whose conditions hold, and the others. */
  readonly passed: C[] = [];
  readonly failed: C[] = [];
  /** The last of each key's. */
  readonly writes = new Map<string, Write>();

  constructor(
    commits: readonly C[],
    private readonly load: (key: string) => Stored,
  ) {
    let { revision } = load(REVISION_KEY);
    for (const commit of commits) {
      const holds = this.#holds(commit);
      (holds ? this.passed : this.failed).push(commit);
      if (!holds) continue;
      revision++;
      for (const write of commit.changes) this.#add(write, revision);
    }
    if (this.writes.size > 0) this.#add(writeOf(REVISION_KEY, true, undefined), revision);
  }

  #revisionOf(key: string): number {
    return (this.writes.get(key)?.stored ?? this.load(key)).revision;
  }

  #holds({ conditions, touched }: Commit): boolean {
    const doubtful = touched
      ? [...touched, ...this.writes.keys()].filter((key) => conditions.has(key))
      : conditions.keys();
    for (const key of doubtful) if (this.#revisionOf(key) !== conditions.get(key)) return false;
    return true;
  }

  #add(write: Write, revision: number): void {
    const { key, stored } = write;
    if (!write.isGuarded) write.existed = this.#revisionOf(key) !== ABSENT;
    if (stored !== NOTHING) stored.revision = revision;
    write.before = this.writes.get(key)?.before ?? (write.existed ? this.load(key) : NOTHING);
    this.writes.set(key, write);
  }
}
