import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../documents/problems.js";

const DRAIN_MS = 100;

/** Drops what was typed during a wait, so that it can't answer a question that nobody has read. */
export async function dropTypedAhead(): Promise<void> {
  const { stdin } = process;
  // Only in raw mode does a terminal give up a line that has no end yet. Ctrl-C is then a byte.
  const drop = (bytes: Buffer | string): void => {
    if (bytes.includes("\x03")) process.kill(process.pid, "SIGINT");
  };
  stdin.setRawMode(true).on("data", drop).resume();
  await sleep(DRAIN_MS);
  stdin.off("data", drop).pause().setRawMode(false);
}

/** Asks on the terminal. Undefined if Ctrl-C or Ctrl-D closed the prompt without an answer. */
export async function agrees(question: string): Promise<boolean | undefined> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string | undefined>((resolve) =>
    terminal.once("close", () => resolve(undefined)).question(`${question} [y/N] `, resolve),
  );
  terminal.close();
  return answer === undefined ? undefined : /^y(es)?$/i.test(answer.trim());
}

/** Throws unless somebody at the terminal agrees. */
export async function confirm(warning: string): Promise<void> {
  if (!process.stdin.isTTY)
    throw new Refusal("conflict", `${warning} Nothing was changed: there is no terminal to ask on, so give --yes.`);
  if (!(await agrees(`${warning} Go on?`))) throw new Refusal("conflict", "Nothing was changed.");
}
