/** Resolves at the first SIGTERM or SIGINT. Later ones are passed over, since npm and sudo repeat what a terminal sent. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => resolve());
  });
}
