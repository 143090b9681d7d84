import { fork } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { getPriority, setPriority } from "node:os";
import type { Reporter } from "./archive.js";

const NICER_BY = 10;

type Message<Result> = { say: string } | { warn: string } | { error: string } | { result: Result };

/** Lets the daemon win the CPU, and makes the child the first to go if memory runs out. */
function demote(pid: number): void {
  const nice = Math.min(getPriority() + NICER_BY, 19);
  const attempts = [
    () => setPriority(pid, nice),
    // Linux may schedule each session as a group, and the child has a session of its own.
    () => writeFileSync(`/proc/${pid}/autogroup`, String(nice)),
    () => writeFileSync(`/proc/${pid}/oom_score_adj`, "1000"),
  ];
  for (const attempt of attempts) {
    try {
      attempt();
    } catch {
      // Not every host allows each, and the child works without them.
    }
  }
}

/**
 * Runs a program that calls `workForParent`, at low priority, and settles once it has ended. The task isn't among its
 * arguments, which anybody can read, since a mirror's URL may hold a password.
 */
export async function runSubprocess<Result>(
  program: URL,
  task: object,
  { signal, say, warn }: Reporter & { readonly signal: AbortSignal },
): Promise<Result> {
  signal.throwIfAborted();
  // Detached, so that Ctrl-C reaches only the daemon, which then ends it.
  const child = fork(program, { detached: true, execArgv: [], serialization: "advanced", stdio: "ignore" });
  if (child.pid === undefined) throw (await once(child, "error"))[0];
  demote(child.pid);
  let last: Message<Result> | undefined;
  child.on("message", (message: Message<Result>) => {
    if ("say" in message) say(message.say);
    else if ("warn" in message) warn(message.warn);
    else last = message;
  });
  // A failed send means that the child has ended, which is reported below.
  child.send(task, () => undefined);
  const kill = (): void => void child.kill("SIGKILL");
  signal.addEventListener("abort", kill);
  await once(child, "close").finally(() => signal.removeEventListener("abort", kill));
  signal.throwIfAborted();
  if (last && "result" in last) return last.result;
  if (last && "error" in last) throw new Error(last.error);
  if (child.signalCode) throw new Error(`its process was ended by ${child.signalCode}, perhaps for lack of memory`);
  throw new Error(`its process ended with status ${child.exitCode ?? 0}`);
}

/** The child's side. If the parent is killed, nobody else would remove the task's `temporary` folders. */
export async function workForParent<Task>(
  temporary: (task: Task) => string[],
  work: (task: Task, reporter: Reporter) => Promise<unknown>,
): Promise<void> {
  const send = (message: Message<unknown>): Promise<unknown> =>
    new Promise((resolve) => process.send?.(message, undefined, undefined, resolve));
  const [task] = (await once(process, "message")) as [Task];
  const abandon = (): void => {
    for (const folder of temporary(task)) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    process.exit(1);
  };
  if (!process.connected) abandon();
  process.on("disconnect", abandon);
  try {
    await send({ result: await work(task, { say: (say) => void send({ say }), warn: (warn) => void send({ warn }) }) });
  } catch (error) {
    await send({ error: (error as Error).message });
  }
  process.exit(0);
}
