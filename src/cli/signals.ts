/** Resolves at the first of these signals. Later ones are passed over, since npm and sudo repeat what a terminal sent. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => resolve());
  });
}
