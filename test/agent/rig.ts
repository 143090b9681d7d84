import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { agentScript } from "../../src/boot/agent-script.js";
import { shellQuote } from "../../src/template/index.js";
import { folderWith } from "../support/folder.js";

export const MIB = 2 ** 20;
export const TOKEN = "t0ken-of-the-attempt";
export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

export async function until(check) {
  for (const deadline = Date.now() + 60_000; !check(); await sleep(20))
    if (Date.now() > deadline) throw new Error(`never true: ${check}`);
}

export function isRunning(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.teardown(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export const orders = (fields) =>
  Object.entries(fields)
    .map(([name, value]) => `${name}=${shellQuote(value as string)}\n`)
    .join("") + "complete=1\n";

/**
 * The real agent, on a machine made of `files`, against a stand-in for the daemon. `run` hands it one step, and
 * `intercept` may answer any request first. A poll is held until there is something to say, which saves the agent's naps.
 */
export async function startAgent(t, shell, files = {}, env = {}) {
  const root = folderWith(t, { "proc/cmdline": "quiet bootsmith.mac=52:54:00:AB:cd:01\n", ...files });
  const temporary = join(root, "tmp");
  mkdirSync(temporary);
  const attempts = [];
  const answers: string[] = [];
  const agent = Object.assign(Object.create(null), {
    root,
    console: "",
    polls: [],
    attempts,
    answers,
    leftovers: () => readdirSync(temporary),
  });

  agent.server = await listen(t, async (request, response) => {
    const body = await buffer(request);
    const { pathname, searchParams } = new URL(request.url, agent.server);
    const [, top, , index, verb] = pathname.split("/");
    if (agent.intercept?.(top === "attempts" ? verb : top, response)) return;
    if (top === "boot") {
      agent.polls.push(request.url);
      await until(() => answers.length > 0 || response.destroyed);
      return void response.end(response.destroyed ? "" : answers.shift());
    }
    const attempt = attempts[index];
    if (attempt.over) return void response.writeHead(409).end();
    if (verb === "log") {
      const offset = Number(searchParams.get("offset"));
      attempt.chunks.push({ offset, length: body.length });
      attempt.log = attempt.log.slice(0, offset) + body.toString("latin1");
    } else if (verb === "disks") response.write([...attempt.disks, "end\n"].join("\n"));
    else
      Object.assign(attempt, { over: true, verb, body: String(body).trim(), exit: Number(searchParams.get("exit")) });
    response.end();
  });

  const child = spawn(shell.command[0], shell.command.slice(1), {
    env: { PATH: shell.path, TMPDIR: temporary, BOOTSMITH_ROOT: root, ...env },
  });
  child.stdin.end((shell.prelude ?? "") + agentScript(agent.server));
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (agent.console += text));
  agent.exited = once(child, "close").then(([code]) => code);
  child.on("close", () => (agent.closed = true));
  agent.kill = (signal?) => (child.kill(signal), until(() => agent.closed).then(() => agent.exited));
  t.teardown(() => (answers.push(orders({ action: "reboot" })), agent.kill()));

  agent.begin = ({ disks = [], ...fields }) => {
    const attempt = { disks, log: "", chunks: [], url: `${agent.server}/attempts/${TOKEN}/${attempts.length}` };
    attempts.push(attempt);
    answers.push(orders({ action: "step", url: attempt.url, ...fields }));
    return attempt;
  };
  agent.run = async (fields) => {
    const attempt = agent.begin(fields);
    await until(() => attempt.over);
    return attempt;
  };
  agent.read = (name) => readFileSync(join(root, name));
  return agent;
}
