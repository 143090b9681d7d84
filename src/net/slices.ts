// Long work shares the one event loop with packets, a slice at a time.
import { setImmediate } from "node:timers/promises";

/** A new client's ACK takes two commits and many turns of the event loop, and waits for a slice in each turn. */
const SLICE_MS = 0.5;

/** Work that may be interrupted wherever it yields. */
export type Interruptible<R> = Generator<void, R, void>;

/** Gives a function for a long loop to await at each item. It lets packets go first once a slice of time is used up. */
export function slices(): () => Promise<void> | undefined {
  let end = performance.now() + SLICE_MS;
  const begin = (): void => void (end = performance.now() + SLICE_MS);
  return () => (performance.now() < end ? undefined : setImmediate().then(begin));
}

export async function inSlices<R>(work: Interruptible<R>): Promise<R> {
  const pause = slices();
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    const pausing = pause();
    if (pausing) await pausing;
  }
}

export function atOnce<R>(work: Interruptible<R>): R {
  for (let step = work.next(); ; step = work.next()) if (step.done) return step.value;
}

/** `items.map(convert)`, which may be interrupted after each item. */
export function* mapping<T, R>(items: Iterable<T>, convert: (item: T, index: number) => R): Interruptible<R[]> {
  const results: R[] = [];
  for (const item of items) {
    results.push(convert(item, results.length));
    yield;
  }
  return results;
}
