import { setTimeout as sleep } from "node:timers/promises";

// A deadline only ends a test that has already failed, so it allows for an emulated CPU on a crowded machine.
const DEADLINE_MS = 600_000;
const POLL_MS = 200;

/** Resolves with the first truthy result of `check`. */
export async function until<T>(what: string, check: () => T | Promise<T>, deadlineMs = DEADLINE_MS): Promise<T> {
  const deadline = performance.now() + deadlineMs;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`waited ${deadlineMs / 1000} s for ${what}`);
    await sleep(POLL_MS);
  }
}
