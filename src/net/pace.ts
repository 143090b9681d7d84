import { setImmediate } from "node:timers/promises";

/** With fewer transfers than this, a turn of the event loop is short whatever they do. */
const MANY_TRANSFERS = 64;
const SLICE_MS = 2;
/** The longest pause. No client gives a transfer up so soon. */
const PAUSE_MS = 1500;

/** Resolves once the microtask queue is empty, provided that it is called from a microtask. */
const microtasksDone = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

/**
 * Keeps a crowd of machines from holding DHCP up. Their requests for files and steps, and under congestion each
 * transfer's next piece, wait in a queue that gets a slice of each turn of the event loop. While DISCOVERs are waiting
 * the queue is paused, for at most half of the time.
 */
class Pace {
  #transfers = 0;
  readonly #backlogged = new Set<object>();
  readonly #waiting: (() => void)[] = [];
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

  /** Resolves when a new request may start. It always queues, since a crowd may come at once. */
  turn(): Promise<void> {
    return new Promise((resolve) => this.queue(resolve));
  }

  /** Counts a transfer as open. Returns a function to call once when it ends. */
  enter(): () => void {
    this.#transfers++;
    return () => this.#transfers--;
  }

  /** Runs the task in its turn. It must not throw. */
  queue(task: () => void): void {
    this.#waiting.push(task);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled || this.#pause || this.#waiting.length === 0) return;
    this.#scheduled = true;
    void setImmediate().then(async () => {
      const now = performance.now();
      if (this.#backlogged.size === 0 || now < this.#nextPause) await this.#slice(now + SLICE_MS);
      else this.#pause = { since: now, timer: setTimeout(this.#resume, PAUSE_MS) };
      this.#scheduled = false;
      this.#schedule();
    });
  }

  readonly #resume = (): void => {
    if (!this.#pause) return;
    clearTimeout(this.#pause.timer);
    this.#nextPause = 2 * performance.now() - this.#pause.since;
    this.#pause = undefined;
    this.#schedule();
  };

  /** A task's time includes all that follows from it without waiting for I/O. */
  async #slice(end: number): Promise<void> {
    do {
      this.#waiting.shift()?.();
      await microtasksDone();
    } while (this.#waiting.length > 0 && performance.now() < end);
  }
}

/** There is one event loop. */
export const pace = new Pace();
