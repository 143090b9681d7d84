/** With fewer transfers than this, a turn of the event loop is short whatever they do. */
const CROWD = 64;
const SLICE_MS = 2;
/** The longest pause. No client gives a transfer up so soon. */
const HOLD_MS = 1500;

/**
 * Shares the event loop between bulk transfers and everything else. Under congestion, each transfer's next piece waits
 * in a queue that gets a slice of each turn, so a DHCP request never waits behind a piece of every transfer. While
 * DISCOVERs are waiting the queue is paused, for at most half of the time.
 */
class Pace {
  #transfers = 0;
  readonly #pressing = new Set<object>();
  readonly #line: { readonly task: () => void; readonly after: number }[] = [];
  #hold: { readonly since: number; readonly timer: NodeJS.Timeout } | undefined;
  #nextHold = 0;
  #scheduled = false;

  get crowded(): boolean {
    return this.#transfers > CROWD || this.#line.length > 0 || this.#pressing.size > 0;
  }

  /** Records whether `who` has DISCOVERs waiting. While anybody has, transfers are paused. */
  press(who: object, behind: boolean): void {
    if (behind) this.#pressing.add(who);
    else if (this.#pressing.delete(who) && this.#pressing.size === 0) this.#release();
  }

  /** Under congestion, resolves when a new request may start. For `after`, see `queue`. */
  turn(after: number): Promise<void> | undefined {
    return this.crowded ? new Promise((resolve) => this.queue(resolve, after)) : undefined;
  }

  /** Counts a transfer as open. Returns a function to call once when it ends. */
  enter(): () => void {
    this.#transfers++;
    return () => this.#transfers--;
  }

  /** Runs the task in its turn. It must not throw. `after` estimates the milliseconds of work that follow from it. */
  queue(task: () => void, after = 0): void {
    this.#line.push({ task, after });
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled || this.#hold || this.#line.length === 0) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      const now = performance.now();
      if (this.#pressing.size === 0 || now < this.#nextHold) this.#slice();
      else this.#hold = { since: now, timer: setTimeout(this.#release, HOLD_MS) };
    });
  }

  readonly #release = (): void => {
    if (!this.#hold) return;
    clearTimeout(this.#hold.timer);
    this.#nextHold = 2 * performance.now() - this.#hold.since;
    this.#hold = undefined;
    this.#schedule();
  };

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
    this.#schedule();
  }
}

/** There is one event loop. */
export const pace = new Pace();
