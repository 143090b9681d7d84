import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { machineOn } from "../support/agent.js";
import { eventually } from "../support/daemon.js";
import { DISCOVER, ip, REQUEST } from "../support/dhcp-client.js";
import { macOf, serveOnLoopback, siteFolder } from "./support/loopback.js";
import { strace, syncingDescriptor } from "./support/strace.js";

/** A letter for each call: a reply when it starts (R); a page write (w), sync (s) or synced write (m) when it is over. */
function lettersOf(trace, syncing) {
  const unfinished = new Map();
  let letters = "";
  for (const [, thread, call] of trace.matchAll(/^\[pid +(\d+)\] (.*)/gm)) {
    const [, name, fd] = /^(\w+)\((\d+)<[^>]*registry\.mdb>/.exec(call) ?? [];
    const letter = name && (name.endsWith("sync") ? "s" : fd === syncing ? "m" : "w");
    if (/^send\w+\(\d+<UDP|^writev?\(\d+<TCP.*"HTTP\/1/.test(call)) letters += "R";
    if (call.includes("<unfinished")) unfinished.set(thread, letter);
    else letters += (call.startsWith("<...") ? unfinished.get(thread) : letter) ?? "";
  }
  return letters;
}

t.test("with the disk slowed down, no reply leaves before its commit is synced", async (t) => {
  const daemon = await serveOnLoopback(t, siteFolder(t));
  const [mac, installer, worker] = [macOf("plain", 1), macOf("installs", 1), macOf("works", 1)];
  const agent = machineOn(daemon, worker);
  await Promise.all([daemon.lease(installer), daemon.lease(worker)]);
  await daemon.script(worker);
  const offer = await daemon.dhcp.ask({ type: DISCOVER, mac });
  // This comes after the offer's write, for which the offer doesn't wait.
  await daemon.call("PUT", "machines/spare", { macs: [macOf("claimable", 1)] });

  let script, step;
  const options = { 50: ip(offer.yiaddr), 54: offer.options[54] };
  const requests = {
    "a DHCP ACK": () => daemon.dhcp.ask({ type: REQUEST, mac, options }),
    "an apply": () => daemon.call("POST", "apply", { kind: "Machine", name: "m", macs: [macOf("plain", 2)] }),
    "a delete": () => daemon.call("DELETE", "machines/m"),
    "a boot script": async () => (script = await daemon.script(installer)),
    "a config": () => daemon.fetch(script.ignition),
    "a callback's answer": () => daemon.fetch(script.done, ""),
    "an agent's step": async () => (step = await agent.poll()),
    "an inventory's answer": () => daemon.fetch(`${step.url}/inventory`, agent.report()),
    "its next step": async () => (step = await agent.poll()),
    "a log's answer": () => daemon.fetch(`${step.url}/log?offset=0`, "hello\n"),
    "a step's answer": () => daemon.fetch(`${step.url}/done`, ""),
    "a claim": () => daemon.call("PUT", "claims/c", { candidates: ["spare"] }),
  };
  const { pid } = daemon.child;
  const detach = await strace(
    ...([t, pid, "-yy", "--trace=/write|sync$|^send"] as const),
    ...["--inject=fdatasync,fsync:delay_enter=100ms", "--inject=pwrite64:delay_enter=20ms"],
  );
  // Timelines are saved a moment later. Waiting for that keeps their commits from passing for a request's own.
  const syncing = syncingDescriptor(pid, "registry.mdb");
  const settle = async () => {
    await sleep(2500);
    // strace leaves a line open until its call is over.
    await eventually(() => detach.soFar().endsWith("\n") && /^$|[mR]$/.test(lettersOf(detach.soFar(), syncing)));
    await daemon.health();
  };
  await settle();
  for (const request of Object.values(requests)) await request().then(settle);

  const [, ...before] = lettersOf(await detach(), syncing).split("R");
  for (const name of Object.keys(requests)) {
    // A claim is written, then bound, then frozen.
    t.match(before.shift(), name === "a claim" ? /^(w+sm)+$/ : /^w+sm$/, name);
    // Timelines are saved once a second, which may fall between the events of a claim's commits.
    t.match(before.shift(), name === "a claim" ? /^(w+sm){0,2}$/ : /^(w+sm)?$/, "only its timeline was left to write");
  }
  t.same(before, [""]);
});
