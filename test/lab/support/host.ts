import { randomBytes } from "node:crypto";
import { attempt, run } from "./command.js";
import type { Lab } from "./lab.js";
import { Program } from "./program.js";

export type Host = Awaited<ReturnType<typeof createHost>>;

/** A network namespace with only a loopback. Its links are made inside it, so none ever exists on the real machine. */
export async function createHost(lab: Lab, name: string) {
  const namespace = `bootsmith-${name}-${randomBytes(4).toString("hex")}`;
  lab.deferCommand(["ip", "netns", "delete", namespace]);
  await run(["ip", "netns", "add", namespace]);

  const inside = (command: string[]) => ["ip", "netns", "exec", namespace, "env", ...command];
  const ip = (...args: string[]) => run(["ip", "-netns", namespace, ...args]);
  await ip("link", "set", "lo", "up");
  return {
    lab,
    namespace,
    ip,
    run: (command: string[]) => run(inside(command)),
    attempt: (command: string[]) => attempt(inside(command)),
    start: (title: string, command: string[]) => new Program(lab, title, inside(command)),
  };
}
