import { execFile } from "node:child_process";
import { Refusal } from "../documents/problems.js";

interface Options {
  cwd?: string;
  input?: Buffer;
  /** Gets what the program wrote to stderr, and makes its failure no error. */
  onComplaint?: (text: string) => void;
}

/** Runs one of the host's programs, and gives its output. `purpose` follows "to". */
export function runTool(purpose: string, program: string, args: string[], options: Options = {}): Promise<Buffer> {
  const { cwd, input, onComplaint } = options;
  const env = { ...process.env, LC_ALL: "C" };
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { cwd, env, encoding: "buffer", maxBuffer: 2 ** 30 }, (error, out, err) => {
      const complaint = err.toString().trim();
      if (error?.code === "ENOENT") reject(new Refusal("missing", `${program} is needed to ${purpose}: install it`));
      else if (error && !onComplaint)
        reject(new Refusal("invalid", `${program} failed to ${purpose}: ${complaint || error.message}`));
      else {
        if (complaint) onComplaint?.(complaint);
        resolve(out);
      }
    });
    // A program that gives up early says why itself.
    child.stdin?.on("error", () => undefined).end(input);
  });
}
