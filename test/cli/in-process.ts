import { Console } from "node:console";
import { Readable, PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import limit from "p-limit";
import { UNLISTED } from "./process.js";

const oneAtATime = limit(1);
let runs = 0;

/** Sets properties, and gives a function that puts them back. */
function replace(target, values) {
  const before = Object.keys(values).map((key) => [key, Object.getOwnPropertyDescriptor(target, key)]);
  for (const [key, value] of Object.entries(values)) Object.defineProperty(target, key, { value, configurable: true });
  return () => Object.defineProperties(target, Object.fromEntries(before));
}

/**
 * What `launch(...).ended` gives, without the half second that Node takes to start. Not for `serve`.
 */
export const runInProcess = (args, { cwd = ".", env = {}, input = "" } = {}) =>
  oneAtATime(async () => {
    const [stdin, stdout, stderr] = [Readable.from(Buffer.from(input)), new PassThrough(), new PassThrough()];
    const printed = Promise.all([text(stdout), text(stderr)]);
    const [home, exitCode] = [process.cwd(), process.exitCode];
    process.chdir(cwd);
    process.exitCode = 0;
    const restores = [
      replace(process, {
        argv: [process.execPath, "bootsmith", ...args],
        env: { ...UNLISTED, ...env },
        stdin,
        stdout,
        stderr,
      }),
      replace(globalThis, { console: new Console(stdout, stderr) }),
    ];
    let code;
    try {
      // A module runs once for each URL.
      await import(`../../src/cli/main.js?run=${runs++}`);
      code = process.exitCode;
    } finally {
      for (const restore of restores) restore();
      process.exitCode = exitCode;
      process.chdir(home);
    }
    for (const stream of [stdout, stderr]) stream.end();
    const [out, err] = await printed;
    return { code, stdout: out, stderr: err };
  });
