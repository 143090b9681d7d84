// What the commits that share one LMDB transaction come to.
import { ABSENT, type Change, type Conditions } from "./contract.js";
import type { MemoryIndex } from "./memory-index.js";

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
  /** Where it is kept, unless that is the file. */
  readonly index: MemoryIndex | undefined;
  readonly entry: { readonly value: unknown; revision: number };
}

export interface Commit {
  readonly conditions: Conditions;
  readonly changes: readonly Encoded[];
  /** If its conditions have been checked ahead: the keys that have been written since that began. */
  readonly touched?: ReadonlySet<string>;
}

export interface State {
  revisionOf(key: string): number;
  load(key: string): Stored;
}

export class Batch<C extends Commit> {
  /** Those whose conditions hold. */
  readonly passed = new Set<C>();
  /** What the file's keys are to hold, and what they held. */
  readonly writes = new Map<string, Stored>();
  readonly before = new Map<string, Stored>();
  /** The revisions that earlier commits of the batch have given. */
  readonly #given = new Map<string, number>();

  constructor(
    commits: readonly C[],
    private readonly state: State,
  ) {
    const first = state.revisionOf(REVISION_KEY);
    let revision = first;
    for (const commit of commits) {
      if (!this.#holds(commit)) continue;
      this.passed.add(commit);
      if (commit.changes.length > 0) this.#add(commit, ++revision, commit === commits.at(-1));
    }
    if (revision > first) this.#write(REVISION_KEY, new Stored("true", revision), true);
  }

  #revisionOf(key: string): number {
    return this.#given.get(key) ?? this.state.revisionOf(key);
  }

  #holds({ conditions, touched }: Commit): boolean {
    const doubtful = touched
      ? [...touched, ...this.#given.keys()].filter((key) => conditions.has(key))
      : conditions.keys();
    for (const key of doubtful) if (this.#revisionOf(key) !== conditions.get(key)) return false;
    return true;
  }

  #add({ changes }: Commit, revision: number, isLast: boolean): void {
    for (const change of changes) {
      const { key, index, entry } = change;
      if (!change.isGuarded) change.existed = this.#revisionOf(key) !== ABSENT;
      if (entry !== NOTHING) entry.revision = revision;
      if (!isLast) this.#given.set(key, entry.revision);
      if (!index) this.#write(key, entry as Stored, change.existed);
    }
  }

  #write(key: string, stored: Stored, existed: boolean): void {
    if (!this.writes.has(key)) this.before.set(key, existed ? this.state.load(key) : NOTHING);
    this.writes.set(key, stored);
  }
}
