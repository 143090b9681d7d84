import { existsSync, writeFileSync } from "node:fs";
import { folderWith } from "../support/folder.js";
import { isRunning, orders, startAgent, TOKEN, until } from "./rig.js";

const script = (text, environment = "") => ({ step: "script", script: text, environment });
const pidsIn = (attempt) => attempt.log.trim().split("\n").map(Number);
const FAMILY = "(sleep 100 & echo $!); setsid sleep 100 & echo $!; sh -c 'trap \"\" TERM; echo $$; sleep 100'";

export const quickStepCases = {
  async "runs scripts and reports how they end"(t, shell) {
    const agent = await startAgent(t, shell);
    const good = await agent.run(
      script('echo "$A"; echo b >/dev/stderr; cat; printf "c\\0d\\n"; ls; pwd; env', "export A='it'\\''s $x'"),
    );
    t.match(good, { verb: "done", log: /^it's \$x\nb\nc\?d\n.*bootsmith-script\.\w+\n/ });
    t.match(await agent.run(script("(exit 7)\necho never")), { verb: "fail", exit: 7, log: /^$/ });
    t.match(await agent.run(script("#! /bin/sh -u\nfalse\necho $-")), { verb: "done", log: /u/ });
    t.match(await agent.run(script("#!/no/python\n")), { exit: 127, body: "interpreter, /no/python, isn't on" });
    t.match(await agent.run(script("echo $job", "export job='x'\nexport PATH='/none'")), { log: /^x\n$/ });
    t.match(await agent.run({ step: "dance" }), { verb: "fail", body: 'no step "dance"' });
    agent.answers.push(orders({ action: "reboot" }));
    t.equal(await agent.exited, 0);
    t.equal(new Set(agent.polls).size, 1);
    t.match(agent.polls[0], /^\/boot\/52-54-00-ab-cd-01\/agent\?session=[0-9a-f-]{8,64}$/);
    t.match(agent.console, "it's $x");
    t.notMatch(agent.console + good.log, TOKEN);
    t.same(agent.leftovers(), []);
  },

  async "restarts at a key while it waits, but not for one that was pressed during a step"(t, shell) {
    const key = `${folderWith(t)}/key`;
    const agent = await startAgent(t, shell, {}, { BOOTSMITH_KEY: key });
    t.match(await agent.run(script(`: >'${key}'`)), { verb: "done" });
    await until(() => agent.polls.length === 2);
    t.notOk(existsSync(key));
    writeFileSync(key, "");
    agent.answers.push(orders({ action: "refuse", reason: "no" }));
    t.equal(await agent.exited, 0);
    t.match(agent.console, "refused: no (press any key to restart)\nbootsmith: a key was pressed\n");
  },

  async "posts the inventory, and fails if it is refused"(t, shell) {
    const agent = await startAgent(t, shell, { "proc/meminfo": "MemTotal: 4012345 kB\n" });
    t.match(await agent.run({ step: "inventory" }), { verb: "inventory", body: "4012345" });
    agent.intercept = (verb, response) => verb === "inventory" && response.writeHead(413).end("too long");
    t.match(await agent.run({ step: "inventory" }), { verb: "fail", exit: 1, body: "HTTP 413", log: "HTTP 413" });
  },

  async "kills every process of an attempt that is over"(t, shell) {
    const agent = await startAgent(t, shell);
    const attempt = agent.begin(script(FAMILY));
    await until(() => pidsIn(attempt).length === 3);
    t.ok(pidsIn(attempt).every(isRunning));
    attempt.over = true;
    await until(() => agent.polls.length === 2 && !pidsIn(attempt).some(isRunning));
    t.equal(attempt.verb, undefined);
  },

  async "keeps a result while the daemon is away"(t, shell) {
    const agent = await startAgent(t, shell);
    const outages = { log: (response) => response.destroy(), fail: (response) => response.writeHead(503).end() };
    agent.intercept = (verb, response) => outages[verb]?.(response) && delete outages[verb];
    const attempt = await agent.run(script('echo ran >>"$BOOTSMITH_ROOT/count"; echo said; exit 3'));
    t.match(attempt, { verb: "fail", exit: 3, log: /^said\n$/ });
    t.equal(String(agent.read("count")), "ran\n");
    t.same(outages, {});
  },

  async "ends a step that leaves a process behind"(t, shell) {
    const attempt = await (await startAgent(t, shell)).run(script("sleep 100 & echo $!"));
    t.equal(attempt.verb, "done");
    await until(() => !isRunning(pidsIn(attempt)[0]));
  },
};

const stopsOn = (signal, code) => async (t, shell) => {
  const agent = await startAgent(t, shell);
  const attempt = agent.begin(script(FAMILY));
  await until(() => pidsIn(attempt).length === 3);
  t.equal(await agent.kill(signal), code);
  await until(() => !pidsIn(attempt).some(isRunning));
  t.same(agent.leftovers(), []);
};

export const slowStepCases = {
  "takes its step with it on SIGTERM": stopsOn("SIGTERM", 143),
  "takes its step with it on SIGINT": stopsOn("SIGINT", 130),

  async "runs a script that was saved with a BOM and CRLF"(t, shell) {
    const agent = await startAgent(t, shell);
    t.match(await agent.run(script("\ufeff#!/bin/sh\r\nfalse\r\necho a\r\n")), { verb: "done", log: /^a\n$/ });
    t.match(await agent.run(script("true\necho 'a\r\n'")), { verb: "done", log: /^a\r\n\n$/ });
  },

  async "deletes nothing from what a script left mounted"(t, shell) {
    const unshared = { ...shell, command: ["unshare", "-rm", ...shell.command] };
    const agent = await startAgent(t, unshared, { "data/file": "precious" });
    t.match(await agent.run(script('mkdir mnt; mount --bind "$BOOTSMITH_ROOT/data" mnt')), { verb: "done" });
    await agent.kill();
    t.equal(String(agent.read("data/file")), "precious");
    t.match(agent.console, "since something is mounted in it");
  },

  async "reports a script that has filled the temporary folder"(t, shell) {
    const small = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none "$TMPDIR" && exec "$@"', "sh"];
    const agent = await startAgent(t, { ...shell, command: [...small, ...shell.command] });
    const attempt = await agent.run(script("cat /dev/zero >big 2>/dev/null || { sleep 2; exit 7; }"));
    t.match(attempt, { verb: "fail", exit: 7, body: /\/tmp is full$/ });
    t.match(await agent.run(script("true")), { verb: "done" });
  },

  async "sends a long log whole, and only the end of a flood"(t, shell) {
    const agent = await startAgent(t, shell);
    const long = await agent.run(script("seq 40000"));
    t.ok(long.log === Array.from({ length: 40000 }, (_, index) => `${index + 1}\n`).join(""));
    const flood = await agent.run(script('yes | head -c 30000000; du -sk "$TMPDIR"'));
    const [, kibibytes] = /\n(\d+)\t.*\n$/.exec(flood.log.slice(-200));
    t.ok(Number(kibibytes) < 3000, `${kibibytes} KiB held`);
    t.ok(flood.chunks.at(-1).offset + flood.chunks.at(-1).length > 30_000_000);
    t.ok(flood.chunks.every(({ length }) => length <= 32768));
  },

  async "lets a process with its own session outlive the step"(t, shell) {
    const attempt = await (await startAgent(t, shell)).run(script("setsid sleep 100 & echo $!"));
    t.equal(attempt.verb, "done");
    t.ok(process.kill(pidsIn(attempt)[0]));
  },

  async "leaves nothing of its own stopped, however slowly its signals go out"(t, shell) {
    const prelude = 'kill() { signal=$1; shift; for pid; do command kill "$signal" "$pid"; sleep 0.2; done; }\n';
    const agent = await startAgent(t, { ...shell, prelude });
    t.equal((await agent.run(script("setsid sleep 10 &"))).verb, "done");
    agent.answers.push(orders({ action: "reboot" }));
    // A process that is left holds the agent's console open.
    await until(() => agent.closed);
  },

  async "obeys no answer that is cut off, and waits when told to"(t, shell) {
    const agent = await startAgent(t, shell);
    agent.answers.push("action=reboot\n", "action=reboot\nscript='\ncomplete=1\n");
    agent.answers.push(
      orders({ action: "wait", reason: "not approved" }),
      orders({ action: "refuse", reason: "who?" }),
    );
    await until(() => agent.console.includes("refused: who?"));
    t.match(agent.console, /no usable answer.*\n.*not approved\n/);
    t.equal(await agent.kill(), 143);
  },

  async "starts a new session rather than run an attempt twice"(t, shell) {
    const agent = await startAgent(t, shell);
    const { url } = await agent.run(script("true"));
    agent.answers.push(orders({ action: "step", url, ...script('touch "$BOOTSMITH_ROOT/again"') }));
    await until(() => agent.polls.length === 3);
    t.not(agent.polls[2], agent.polls[0]);
    t.notOk(existsSync(`${agent.root}/again`));
  },

  async "finds its MAC address, or says that it can't"(t, shell) {
    const routed = { "proc/net/route": "Iface\tDestination\nen7\t00000000\n", "proc/cmdline": "quiet\n" };
    for (const [files, env] of [
      [{ ...routed, "sys/class/net/en7/address": "02:00:00:00:00:0a\n" }, {}],
      [{}, { BOOTSMITH_MAC: "0200.0000.000A" }],
    ]) {
      const agent = await startAgent(t, shell, files, env);
      await until(() => agent.polls.length > 0);
      t.match(agent.polls[0], "/02-00-00-00-00-0a/");
    }
    const lost = await startAgent(t, shell, routed);
    t.equal(await lost.exited, 2);
    t.match(lost.console, "set BOOTSMITH_MAC");
  },
};
