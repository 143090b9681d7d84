import { execFile } from "node:child_process";
import { printable } from "../../telemetry/events.js";
import { PowerError } from "../way.js";

const PACKAGES = { ipmitool: "ipmitool", virsh: "libvirt-clients" };

export interface Outcome {
  readonly ok: boolean;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs it with no shell and no input, and with its messages in English. `peer` is what it talks to. */
export function runProgram(
  program: keyof typeof PACKAGES,
  args: readonly string[],
  { peer, signal, env }: { peer: string; signal: AbortSignal; env?: Record<string, string> },
): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const options = { signal, env: { ...process.env, LC_ALL: "C", ...env } };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (!error || typeof error.code === "number") return resolve({ ok: !error, stdout, stderr });
      const missing = `${program} isn't installed on the daemon's host. On Debian and Ubuntu: apt install ${PACKAGES[program]}`;
      if (error.code === "ENOENT") return reject(new PowerError("refused", missing));
      const failed = `${program} failed with ${error.code ?? error.signal ?? "no reason"}`;
      reject(new PowerError("unreachable", signal.aborted ? `${peer} didn't answer in time` : failed));
    });
    child.stdin?.end();
  });
}

/** Both programs end with their reason. */
export const reasonIn = ({ stderr }: Outcome): string =>
  printable(
    stderr
      .split("\n")
      .filter(Boolean)
      .slice(-2)
      .map((line) => line.replace(/^error: /i, ""))
      .join(": "),
    300,
  );
