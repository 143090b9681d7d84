const NOTHING = Promise.resolve();

/** Runs the tasks of one key one after another. Reads don't see commits in flight, so one MAC's requests take turns. */
export class KeyedQueue {
  readonly #last = new Map<string, { done: Promise<unknown>; waiting: number }>();
  #size = 0;

  /** How many tasks are waiting or running. */
  get size(): number {
    return this.#size;
  }

  waiting(key: string): number {
    return this.#last.get(key)?.waiting ?? 0;
  }

  take<R>(key: string, task: () => Promise<R>): Promise<R> {
    const line = this.#last.get(key) ?? { done: NOTHING, waiting: 0 };
    const leave = (): void => {
      this.#size--;
      if (--line.waiting === 0) this.#last.delete(key);
    };
    const result = line.done.then(task);
    line.done = result.then(leave, leave);
    line.waiting++;
    this.#size++;
    this.#last.set(key, line);
    return result;
  }

  /** Resolves when the tasks taken so far have ended. */
  async drain(): Promise<void> {
    await Promise.all(Array.from(this.#last.values(), (line) => line.done));
  }
}
