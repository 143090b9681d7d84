import { isatty } from "node:tty";

const terminals = (): number => [0, 1, 2].filter((fd) => isatty(fd)).length;

/**
 * Resolves at the first signal to stop. Later ones are passed over, since npm and sudo repeat what a terminal sent.
 * With `reload`, SIGHUP calls that, unless it means that the terminal has gone.
 */
export function stopRequested(reload?: () => void): Promise<void> {
  const before = terminals();
  return new Promise((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => resolve());
    process.on("SIGHUP", () => (reload && terminals() === before ? reload() : resolve()));
  });
}
