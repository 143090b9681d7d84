import type { Logger } from "pino";

const LINES = 10_000;
const MINUTES = 10;

/** Bounds what devices can make the daemon log. Each type of line has its own quota, so a flood hides no other type. */
export class LogQuota {
  readonly #log: Logger;
  readonly #spent = new Map<string, { since: number; lines: number }>();

  constructor(log: Logger) {
    this.#log = log;
  }

  admits(type: string, now: number): boolean {
    let spent = this.#spent.get(type);
    if (!spent || Math.abs(now - spent.since) >= MINUTES * 60_000) {
      if (spent && spent.lines > LINES) this.#warn(`${spent.lines - LINES} lines of type "${type}" weren't logged`);
      this.#spent.set(type, (spent = { since: now, lines: 0 }));
    }
    if (++spent.lines === LINES + 1)
      this.#warn(`the limit of ${LINES} lines of type "${type}" in ${MINUTES} minutes is reached`);
    return spent.lines <= LINES;
  }

  #warn(message: string): void {
    this.#log.warn({ event: "limit" }, message);
  }
}
