/** With fewer transfers than this, a turn of the event loop is short whatever they do. */
const CROWD = 64;
const SLICE_MS = 2;
/** No client gives a request up so soon. */
const HOLD_MS = 750;

/**
 * Shares the event loop between bulk transfers and everything else. In a crowd, each transfer's next piece waits in a
 * line that gets a slice of each turn, so a DHCP request never waits behind a piece for every one of them.
 */
class Pace {
  #transfers = 0;
  readonly #pressing = new Set<object>();
  readonly #line: { readonly task: () => void; readonly after: number }[] = [];
  readonly #held: (() => void)[] = [];
  #holding: NodeJS.Timeout | undefined;

  get crowded(): boolean {
    return this.#transfers > CROWD || this.#line.length > 0 || this.#pressing.size > 0;
  }

  /** While anybody says that it has a backlog, it counts as a crowd. */
  press(who: object, behind: boolean): void {
    if (behind) this.#pressing.add(who);
    else if (this.#pressing.delete(who) && this.#pressing.size === 0) this.#release();
  }

  /** For the start of a request, which first lets a backlog clear, and then waits like any other piece. `after` is as below. */
  turn(after: number): Promise<void> | undefined {
    if (!this.crowded) return undefined;
    return new Promise((resolve) => {
      if (this.#pressing.size === 0) return this.queue(resolve, after);
      this.#held.push(() => this.queue(resolve, after));
      this.#holding ??= setTimeout(this.#release, HOLD_MS);
    });
  }

  readonly #release = (): void => {
    clearTimeout(this.#holding);
    this.#holding = undefined;
    for (const go of this.#held.splice(0)) go();
  };

  /** Counts a transfer in. Returns the way to count it out, once. */
  enter(): () => void {
    this.#transfers++;
    return () => this.#transfers--;
  }

  /** Runs the task in its turn. It must not throw. `after` is roughly the time that what it sets off will take. */
  queue(task: () => void, after = 0): void {
    if (this.#line.push({ task, after }) === 1) setImmediate(() => this.#slice());
  }

  #slice(): void {
    let end = performance.now() + SLICE_MS;
    let done = 0;
    for (const { task, after } of this.#line) {
      task();
      done++;
      end -= after;
      if (performance.now() >= end) break;
    }
    this.#line.splice(0, done);
    if (this.#line.length > 0) setImmediate(() => this.#slice());
  }
}

/** There is one event loop. */
export const pace = new Pace();
