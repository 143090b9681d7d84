import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Test } from "tap";

/** Owns what one test makes, undoes it in reverse order when the test ends, and shows the logs if it failed. */
export class Lab {
  readonly #dir: string;
  readonly #undo: (() => unknown)[] = [];
  readonly #logs: { title: string; read: () => string }[] = [];

  constructor(t: Test) {
    if (process.getuid() !== 0) throw new Error("The lab makes network namespaces: run it as root.");
    this.#dir = mkdtempSync(join(tmpdir(), "bootsmith-lab-"));
    // Some tests run a program as another user.
    chmodSync(this.#dir, 0o711);
    this.deferCommand(["rm", "-rf", "--one-file-system", this.#dir]);
    t.teardown(async () => {
      if (!t.passing()) for (const { title, read } of this.#logs) console.error(`--- ${t.name}: ${title}\n${read()}`);
      for (const undo of this.#undo.toReversed()) await undo();
    });
  }

  /** A new, empty folder. */
  folder(name: string) {
    return mkdtempSync(join(this.#dir, `${name}-`));
  }

  showOnFailure(title: string, read: () => string) {
    this.#logs.push({ title, read });
  }

  defer(undo: () => unknown) {
    this.#undo.push(undo);
  }

  /** The command waits for a pipe from this process to close, so it runs even after Ctrl-C or `kill -9`. */
  deferCommand(command: string[]) {
    const waiter = spawn("sh", ["-c", 'read -r _; exec "$@"', "sh", ...command], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    const done = once(waiter, "exit");
    this.defer(() => {
      waiter.stdin.end();
      return done;
    });
  }
}
