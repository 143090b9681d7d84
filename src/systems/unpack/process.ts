import { spawn } from "node:child_process";
import { once } from "node:events";
import { getPriority, setPriority } from "node:os";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import type { Outcome } from "./child.js";
import { BadImage } from "./input.js";
import type { DiskLayout, Progress, UnpackTask } from "./unpack.js";

const CHILD = fileURLToPath(new URL("child.js", import.meta.url));
const NICER_BY = 10;

/** Unpacks in another process, so that the daemon spends neither time nor memory on it. */
export async function unpackInChild(task: UnpackTask, signal: AbortSignal, progress: Progress): Promise<DiskLayout> {
  signal.throwIfAborted();
  const child = spawn(process.execPath, [CHILD]);
  const kill = (): boolean => child.kill("SIGKILL");
  signal.addEventListener("abort", kill);
  child.once("spawn", () => {
    try {
      if (child.pid) setPriority(child.pid, Math.min(getPriority() + NICER_BY, 19));
    } catch {
      // A sandbox may forbid it, and the work is the same without.
    }
  });
  // If the child ends before it has read this, its status says more than EPIPE does.
  child.stdin.on("error", () => undefined).end(JSON.stringify(task));

  let outcome = "";
  createInterface({ input: child.stdout }).on("line", (line) => {
    const [, bytes, size] = /^(\d+) (\d+)$/.exec(line) ?? [];
    if (bytes) progress(Number(bytes), Number(size));
    else outcome = line;
  });
  const ended = once(child, "close").finally(() => signal.removeEventListener("abort", kill));
  const [complaint] = await Promise.all([text(child.stderr), ended]);
  signal.throwIfAborted();

  if (child.signalCode) throw new Error(`unpacking was ended by ${child.signalCode}, perhaps for lack of memory`);
  if (child.exitCode !== 0) throw new Error(`unpacking failed: ${complaint.trim()}`);
  const result = JSON.parse(outcome) as Outcome;
  if ("extents" in result) return result;
  throw result.badImage ? new BadImage(result.error) : Object.assign(new Error(result.error), { code: result.code });
}
