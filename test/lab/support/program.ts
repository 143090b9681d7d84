import { spawn, type ChildProcess } from "node:child_process";
import { stripVTControlCharacters } from "node:util";
import type { Lab } from "./lab.js";
import { until } from "./wait.js";

/** A child process that runs beside the test, and never outlives it. */
export class Program {
  readonly #name: string;
  readonly #child: ChildProcess;
  #output = "";
  #ended = false;

  constructor(lab: Lab, name: string, command: string[]) {
    this.#name = name;
    this.#child = spawn("setpriv", ["--pdeathsig", "KILL", ...command]);
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => (this.#output += text));
    }
    for (const emitter of [this.#child, this.#child.stdin]) {
      emitter.on("error", (error) => (this.#output += `${error.message}\n`));
    }
    this.#child.on("close", () => (this.#ended = true));
    lab.showOnFailure(name, () => this.output);
    lab.defer(() => this.stop("SIGKILL"));
  }

  /** Both streams so far, without the cursor movements that firmware writes to a serial console. */
  get output() {
    return stripVTControlCharacters(this.#output).replaceAll("\r", "");
  }

  /** Resolves with the first truthy result of `check`, and fails at once if the program ends without one. */
  until<T>(what: string, check: () => T | Promise<T>, deadlineMs?: number) {
    return until(
      `${this.#name}: ${what}`,
      async () => {
        const ended = this.#ended;
        const result = await check();
        if (!result && ended) throw new Error(`${this.#name} ended while the test waited for ${what}`);
        return result;
      },
      deadlineMs,
    );
  }

  prints(pattern: RegExp, deadlineMs?: number) {
    return this.until(String(pattern), () => pattern.exec(this.output), deadlineMs);
  }

  get hasEnded() {
    return this.#ended;
  }

  type(text: string) {
    this.#child.stdin.write(text);
  }

  signal(signal: NodeJS.Signals) {
    this.#child.kill(signal);
  }

  /** The exit code, or null if a signal ended it. */
  async exit() {
    await until(`${this.#name} to end`, () => this.#ended);
    return this.#child.exitCode;
  }

  stop(signal: NodeJS.Signals = "SIGTERM") {
    this.signal(signal);
    return this.exit();
  }
}
