// What the commits that share one LMDB transaction come to.
import { ABSENT, type Change, type Conditions } from "./contract.js";

/** Its revision is that of the latest commit. */
export const REVISION_KEY = "!revision";

/** A key's state. Its JSON is parsed when it is first read. */
export class Stored {
  #value: unknown;

  constructor(
    readonly json: string,
    public revision: number,
  ) {}

  get value(): unknown {
    return (this.#value ??= JSON.parse(this.json) as unknown);
  }
}

export const NOTHING = new Stored("null", ABSENT);

/** A change, made ready for its batch. */
export interface Encoded extends Change {
  existed: boolean;
  /** Whether it has a condition, which has told `existed` already. */
  readonly isGuarded: boolean;
  readonly stored: Stored;
}

export interface Commit {
  readonly conditions: Conditions;
  readonly changes: readonly Encoded[];
  /** If its conditions have been checked ahead: the keys that have been written since that began. */
  readonly touched?: ReadonlySet<string>;
}

export class Batch<C extends Commit> {
  /** Those whose conditions hold. */
  readonly passed = new Set<C>();
  /** What the keys are to hold, and what they held. */
  readonly writes = new Map<string, Stored>();
  readonly before = new Map<string, Stored>();

  constructor(
    commits: readonly C[],
    private readonly load: (key: string) => Stored,
  ) {
    let { revision } = load(REVISION_KEY);
    for (const commit of commits) {
      if (!this.#holds(commit)) continue;
      this.passed.add(commit);
      revision++;
      for (const change of commit.changes) {
        const { key, stored } = change;
        if (!change.isGuarded) change.existed = this.#revisionOf(key) !== ABSENT;
        if (stored !== NOTHING) stored.revision = revision;
        this.#write(key, stored, change.existed);
      }
    }
    if (this.writes.size > 0) this.#write(REVISION_KEY, new Stored("true", revision), true);
  }

  #revisionOf(key: string): number {
    return (this.writes.get(key) ?? this.load(key)).revision;
  }

  #holds({ conditions, touched }: Commit): boolean {
    const doubtful = touched
      ? [...touched, ...this.writes.keys()].filter((key) => conditions.has(key))
      : conditions.keys();
    for (const key of doubtful) if (this.#revisionOf(key) !== conditions.get(key)) return false;
    return true;
  }

  #write(key: string, stored: Stored, existed: boolean): void {
    if (!this.writes.has(key)) this.before.set(key, existed ? this.load(key) : NOTHING);
    this.writes.set(key, stored);
  }
}
