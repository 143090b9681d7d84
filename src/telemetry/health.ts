import type { Events } from "./events.js";

/** What keeps the daemon from serving just now. Each fault is told when it begins and when it ends. */
export class Health {
  /** Starting and stopping count as faults, but are no news. */
  phase: "starting" | "serving" | "stopping" = "starting";
  readonly #events: Events;
  readonly #faults = new Map<string, string>();

  constructor(events: Events) {
    this.#events = events;
  }

  /** `part` is such as "the store" or "eth1", and `message` a whole sentence that names it. */
  fail(part: string, message: string): void {
    if (this.#faults.get(part) === message) return;
    this.#faults.set(part, message);
    this.#events.emit({ type: "fault", level: "warn", message });
  }

  recover(part: string): void {
    if (this.#faults.delete(part)) this.#events.emit({ type: "recovered", message: `${part} works again` });
  }

  get faults(): { part: string; message: string }[] {
    const faults = Array.from(this.#faults, ([part, message]) => ({ part, message }));
    return this.phase === "serving"
      ? faults
      : [{ part: "the daemon", message: `the daemon is ${this.phase}` }, ...faults];
  }
}
