// V8 sizes its heap by the host's memory, which suits a program that has the host to itself.
import { setFlagsFromString } from "node:v8";

/** Runs the daemon's start, and keeps the heap close to what is alive in it from then on. */
export async function withLeanHeap<R>(start: () => Promise<R>): Promise<R> {
  // Left alone, it lets garbage grow to three times the live data before it collects.
  setFlagsFromString("--heap-growing-percent=75");
  // A cold daemon that meets a crowd spent a third of its time compiling the same small functions into each caller.
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=100");
  // Helper threads spin while they wait for each other, and take the core that the store's writer needs.
  setFlagsFromString("--no-parallel-scavenge");
  // After one backlog, V8 would take packets for long-lived, and keep every later one until a full collection.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // Loading code looks like heavy load, and an idle daemon would keep a young generation of the size for that.
  setFlagsFromString("--semi-space-growth-factor=1");
  try {
    return await start();
  } finally {
    setFlagsFromString("--semi-space-growth-factor=2");
  }
}
