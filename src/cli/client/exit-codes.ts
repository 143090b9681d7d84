import { CommanderError } from "commander";
import { Refusal } from "../../documents/problems.js";

export const EXIT = { failed: 1, usage: 2, notFound: 3, unavailable: 4, timeout: 5, differs: 6 } as const;

/** The daemon has no such resource. */
export class NotFound extends Refusal {}

/** No daemon answers, or it can't act just now. The same command may work later. */
export class Unreachable extends Refusal {}

export function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.usage;
  if (error instanceof NotFound) return EXIT.notFound;
  return error instanceof Unreachable ? EXIT.unavailable : EXIT.failed;
}
