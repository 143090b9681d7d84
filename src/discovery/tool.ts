import { execFile } from "node:child_process";
import { Refusal } from "../documents/problems.js";

/** Runs one of the host's programs, and gives its output. `purpose` follows "to". */
export function runTool(purpose: string, program: string, args: string[], input?: Buffer): Promise<Buffer> {
  const env = { ...process.env, LC_ALL: "C" };
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { env, encoding: "buffer", maxBuffer: 2 ** 30 }, (error, out, err) => {
      if (!error) resolve(out);
      else if (error.code === "ENOENT")
        reject(new Refusal("missing", `${program} is needed to ${purpose}: install it`));
      else reject(new Refusal("invalid", `${program} failed to ${purpose}: ${err.toString().trim() || error.message}`));
    });
    // A program that gives up early says why itself.
    child.stdin?.on("error", () => undefined).end(input);
  });
}
