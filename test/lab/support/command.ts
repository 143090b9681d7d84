import { execFile } from "node:child_process";

export type Outcome = { code: number; stdout: string; stderr: string };

const DEADLINE_MS = 600_000;

/** Runs a command to its end. Only one that is missing, or was killed, is an error. */
export function attempt([file, ...args]: string[], cwd?: string, timeout = DEADLINE_MS) {
  return new Promise<Outcome>((resolve, reject) => {
    execFile(file, args, { cwd, timeout, maxBuffer: 2 ** 26 }, (error, stdout, stderr) => {
      const code = error ? error.code : 0;
      // env, ip and the shell use 127 for a missing program, which must not pass for a refusal that a test expects.
      if (typeof code !== "number" || code === 127) reject(error);
      else resolve({ code, stdout, stderr });
    });
  });
}

/** Runs a command that must succeed, and gives its output. */
export async function run(command: string[], cwd?: string, timeout = DEADLINE_MS) {
  const { code, stdout, stderr } = await attempt(command, cwd, timeout);
  if (code !== 0) throw new Error(`${command.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}
