import { createInterface } from "node:readline";

/** Asks on the terminal. Undefined if Ctrl-C or Ctrl-D closed the prompt without an answer. */
export async function agrees(question: string): Promise<boolean | undefined> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string | undefined>((resolve) =>
    terminal.once("close", () => resolve(undefined)).question(`${question} [y/N] `, resolve),
  );
  terminal.close();
  return answer === undefined ? undefined : /^y(es)?$/i.test(answer.trim());
}
