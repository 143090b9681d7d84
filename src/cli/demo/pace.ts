import { setTimeout as sleep } from "node:timers/promises";

/** Waits for that many of the demo's seconds. It rejects when the demo stops, or `until` is aborted. */
export type Wait = (seconds: number, until?: AbortSignal) => Promise<void>;

export const waitingAt =
  (secondMs: number, stop: AbortSignal): Wait =>
  async (seconds, until) => {
    // Not `AbortSignal.any`, of which Node 20 keeps a trace for as long as `stop` lives.
    await sleep(seconds * secondMs, undefined, { signal: until, ref: false });
    stop.throwIfAborted();
  };
