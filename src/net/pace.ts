/** With fewer transfers than this, a turn of the event loop is short whatever they do. */
const MANY_TRANSFERS = 64;
const SLICE_MS = 2;
/** The longest pause. No client gives a transfer up so soon. */
const PAUSE_MS = 1500;

/** Roughly how many milliseconds a request keeps the event loop: to use the store, to open a file, or to render or parse. */
export const Cost = { record: 0.1, file: 0.5, render: 2 } as const;

/**
 * Shares the event loop between DHCP and machines' other requests. Each request, and under congestion each transfer's
 * next piece, waits in a queue that gets a slice of each turn, so DHCP never waits behind one of every machine. While
 * DISCOVERs are waiting the queue is paused, for at most half of the time.
 */
class Pace {
  #transfers = 0;
  readonly #backlogged = new Set<object>();
  readonly #waiting: { readonly task: () => void; readonly after: number }[] = [];
  #pause: { readonly since: number; readonly timer: NodeJS.Timeout } | undefined;
  #nextPause = 0;
  #scheduled = false;

  get congested(): boolean {
    return this.#transfers > MANY_TRANSFERS || this.#waiting.length > 0 || this.#backlogged.size > 0;
  }

  /** Records whether `who` has DISCOVERs waiting. While anybody has, transfers are paused. */
  setBacklog(who: object, behind: boolean): void {
    if (behind) this.#backlogged.add(who);
    else if (this.#backlogged.delete(who) && this.#backlogged.size === 0) this.#resume();
  }

  /** Resolves when a new request may start. It always queues, since a crowd may come at once. For `after`, see `queue`. */
  turn(after: number): Promise<void> {
    return new Promise((resolve) => this.queue(resolve, after));
  }

  /** Counts a transfer as open. Returns a function to call once when it ends. */
  enter(): () => void {
    this.#transfers++;
    return () => this.#transfers--;
  }

  /** Runs the task in its turn. It must not throw. `after` estimates the milliseconds of work that follow from it. */
  queue(task: () => void, after = 0): void {
    this.#waiting.push({ task, after });
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled || this.#pause || this.#waiting.length === 0) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      const now = performance.now();
      if (this.#backlogged.size === 0 || now < this.#nextPause) this.#slice();
      else this.#pause = { since: now, timer: setTimeout(this.#resume, PAUSE_MS) };
    });
  }

  readonly #resume = (): void => {
    if (!this.#pause) return;
    clearTimeout(this.#pause.timer);
    this.#nextPause = 2 * performance.now() - this.#pause.since;
    this.#pause = undefined;
    this.#schedule();
  };

  #slice(): void {
    let end = performance.now() + SLICE_MS;
    let done = 0;
    for (const { task, after } of this.#waiting) {
      task();
      done++;
      end -= after;
      if (performance.now() >= end) break;
    }
    this.#waiting.splice(0, done);
    this.#schedule();
  }
}

/** There is one event loop. */
export const pace = new Pace();
