/** Until the test ends, `performance.now()` gives what `now` does. `t.capture` would take a stack trace at each call. */
export function replacePerformanceNow(t, now: () => number) {
  performance.now = now;
  t.teardown(() => void delete performance.now);
}
