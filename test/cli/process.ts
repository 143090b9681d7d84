import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

const MAIN = fileURLToPath(new URL("../../src/cli/main.js", import.meta.url));

/** It can't be a folder, so a command neither lists a daemon nor finds the developer's. */
export const UNLISTED = { BOOTSMITH_RUN_DIR: "/dev/null" };

/** Runs `bootsmith` with none of the caller's settings. It is killed if it outlives the test. */
export function launch(t, args, { cwd = undefined, env = {}, input = "", command = [process.execPath, MAIN] } = {}) {
  const child = spawn(command[0], [...command.slice(1), ...args], { cwd, env: { ...UNLISTED, ...env } });
  t.teardown(() => child.kill("SIGKILL"));
  child.stdin.end(input);
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  /** Resolves to the pattern's match once it is printed. */
  async function prints(pattern) {
    while (!pattern.test(output.stdout)) {
      const result = await Promise.race([once(child.stdout, "data"), ended]);
      if ("code" in result) throw new Error(`ended without printing ${pattern}: ${JSON.stringify(result)}`);
    }
    return pattern.exec(output.stdout);
  }
  return { child, ended, prints };
}
