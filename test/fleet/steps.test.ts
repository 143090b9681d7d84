import t from "tap";
import { everyMachine, machineOn, send, serveDiscovery, WRITE_IMAGE } from "../support/agent.js";
import { BASICS, eventually, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";

const MAC = "52:54:00:ab:cd:ef";
const MINUTE = 60_000;
const SCRIPT = { do: "script", run: "true" };

async function machineWith(t, steps, workflow = {}, hardware = {}) {
  const site = await serveDiscovery(t, `${BASICS}---\n${everyMachine(steps, workflow)}`);
  return { site, machine: machineOn(site, MAC, hardware) };
}
const ends = (machine, state) =>
  eventually(async () => {
    const { status } = await machine.lastRun();
    return status.state === state && status;
  });

t.test("a script gets its values as values, and its output and exit code are kept for each attempt", async (t) => {
  const step = {
    do: "script",
    name: "burn",
    retries: 1,
    run: "echo {{ shellQuote .vars.x }}",
    env: { X: "{{ .vars.x }}" },
  };
  const { site, machine } = await machineWith(t, [step]);
  await site.apply({ kind: "Machine", name: "m", macs: [MAC], vars: { x: "it's $(x)" } });
  const first = await machine.discover("script");
  t.has(first, { script: `echo 'it'\\''s $(x)'`, environment: `export X='it'\\''s $(x)'\n`, complete: "1" });
  t.same(await machine.poll(), first, "an answer that was lost is given again");

  const output = Buffer.from(`\x1b[2Jnaïve\r\n${first.url}\nlast`);
  const logs = (after = undefined) => site.get(`machines/m/logs${after ? `?after=${after}` : ""}`);
  for (const [from, to] of [
    [0, 7],
    [0, 7],
    [5, 50],
    [50, output.length],
  ])
    await send(`${first.url}/log?offset=${from}`, output.subarray(from, to));
  const early = await logs();
  t.match(early.items, [{ name: "burn", text: /^naïve\nhttp:.*\/run\/\*{32}\/steps\/1\/attempts\/1\n$/ }]);
  t.equal((await send(`${first.url}/fail?exit=3`, "no\ngood")).status, 200);
  t.match((await logs(early.next)).items, [{ text: "last", outcome: "Failed: it exited with 3: no good" }]);
  t.match((await machine.lastRun()).status.steps, [{ state: "Pending", exitCode: 3 }]);

  const second = await machine.poll();
  for (let offset = 0; offset < 300_000; offset += 30_000)
    await send(`${second.url}/log?offset=${offset}`, "x".repeat(29_999) + "\n");
  await send(`${second.url}/done`);
  t.match((await machine.lastRun()).status, { state: "Succeeded", steps: [{ attempts: 2, exitCode: 0 }] });
  const all = await logs();
  t.match(all.items, [{ attempt: 1 }, { attempt: 2, dropped: 300_000 - 256 * 1024, outcome: "Succeeded" }]);
  t.same(await logs(all.next), { items: [], next: all.next });
  t.match(await machine.status(), { state: "Idle", provisioned: false });
  t.notMatch(JSON.stringify(site.logs), first.url.split("/")[4]);
});

t.test("a step that can't be rendered holds back those before it, and a correction is enough", async (t) => {
  const { site, machine } = await machineWith(t, [WRITE_IMAGE, { do: "script", run: "echo {{ .vars.x }}" }], {
    overwrite: true,
  });
  const vars = (x) => site.apply({ kind: "Machine", name: "m", macs: [MAC], vars: { x } });
  await vars("a; reboot");
  t.match(await machine.discover("writeImage"), { action: "wait", reason: /use shellQuote/ });
  site.advance(60 * MINUTE);
  await vars("a");
  t.match(await machine.poll(), { step: "writeImage", image: /\/assets\/os\/initrd.img$/, sha256: WRITE_IMAGE.sha256 });
});

t.test("a disk is written only if exactly one fits", async (t) => {
  const disks = [
    { name: "vda", size: 512e9, serial: "one" },
    { name: "vdb", size: 512e9, serial: "two" },
    { name: "sda", size: 16e9, removable: true },
  ];
  for (const [choice, answer] of [
    [{ disk: "/dev/vdb" }, "512000000000 /dev/vdb\nend\n"],
    [{ disk: "/dev/disk/by-id/virtio-one" }, "512000000000 /dev/vda\nend\n"],
    [{ disk: { serial: "two", size: "512GB" } }, "512000000000 /dev/vdb\nend\n"],
    [{ all: true }, "512000000000 /dev/vda\n512000000000 /dev/vdb\nend\n"],
    [{ disk: "/tmp/scratch" }, "- /tmp/scratch\nend\n"],
    [{ disk: { size: "512GB" } }, /^2 disks fit .*vda.*vdb.*nothing was written/],
    [{ disk: { size: "1TB" } }, /^no disk fits .*the machine has .*nothing was written/],
    [{ disk: "/dev/vda1" }, /^no disk fits \/dev\/vda1/],
  ]) {
    const { machine } = await machineWith(t, [{ do: "wipe", ...choice }], {}, { disks });
    const { url } = await machine.discover("wipe");
    const { status, text } = await send(`${url}/disks`, machine.report());
    if (typeof answer === "string") t.same([status, text], [200, answer]);
    else t.match([status, text, (await machine.lastRun()).status], [409, answer, { state: "Failed" }]);
  }
});

t.test("a malformed, oversized, misplaced, duplicate or late report changes nothing", async (t) => {
  const { site, machine } = await machineWith(t, [WRITE_IMAGE]);
  const boot = await machine.netboot();
  const state = async () => [await site.runs(MAC), (await machine.status()).inventory];
  const harmless = async (url, body, status, text) => {
    const before = await state();
    t.match(await send(url, body), { status, text }, url.replace(/.*steps/, ""));
    t.same(await state(), before);
  };
  await harmless(boot.kernel.replace(/kernel.*/, "steps/1/attempts/1/inventory"), machine.report(), 409, /no agent/);

  const { url } = await machine.poll();
  await harmless(`${url}/inventory`, "hello", 400, /nothing changed/);
  await harmless(`${url}/inventory`, machine.report().slice(0, -20), 400, /nothing changed/);
  await harmless(`${url}/inventory`, "x".repeat(2 ** 20 + 1), 413, /limit of 1048576 bytes/);
  await harmless(`${url}/done`, "", 409, /ends with its inventory/);
  await harmless(`${url}/disks`, machine.report(), 409, /writes no disk/);
  await harmless(`${url}/fail?exit=x`, "", 400, /exit must be/);
  await harmless(`${url}/log`, "x", 400, /offset/);
  await harmless(`${url.replace(/\d$/, "2")}/fail`, "", 409, /isn't under way/);
  await harmless(`${url.replace("steps/1", "steps/length")}/fail`, "", 409, /isn't under way/);
  await harmless(`${url.replace(/run\/\w+/, "run/0")}/inventory`, machine.report(), 404, /unknown/);

  await send(`${url}/inventory`, machine.report());
  machine.hardware.cores = 64;
  await harmless(`${url}/inventory`, machine.report(), 200, /duplicate/);
  await harmless(`${url}/fail`, "", 409, /isn't under way/);
  const writing = await machine.poll();
  await harmless(`${writing.url}/done`, "", 409, /hasn't been given a disk/);
  await harmless(`${writing.url}/inventory`, machine.report(), 409, /doesn't take inventory/);
});

t.test("a step goes only to the machine's own address", async (t) => {
  const { site, machine } = await machineWith(t, [SCRIPT]);
  t.match(await machine.poll(), { action: "refuse" });
  await site.apply({ kind: "Machine", name: "m", macs: [MAC], ip: "127.0.0.9" });
  t.match(await machine.poll(), { action: "refuse", reason: /isn't this machine's address/ });
  t.same(await site.runs("m"), []);
});

t.test("on a proxy network, any Linux that runs the agent is registered and inventoried", async (t) => {
  const site = await serve(t, { site: everyMachine([{ do: "inventory" }]), network: { mode: "proxy" } });
  const machine = machineOn(site, MAC);
  await machine.work();
  t.match(await machine.status(), { netbooted: false, inventory: { cpu: { cores: 4 } } });
});

t.test("a reboot costs an attempt only once the agent has taken the step", async (t) => {
  const { machine } = await machineWith(t, [{ ...SCRIPT, retries: 1 }]);
  await machine.netboot();
  const first = await machine.discover("script");
  t.match(first.url, /attempts\/1$/);
  const second = await machine.discover("script");
  t.match(second.url, /attempts\/2$/);
  t.equal((await send(`${first.url}/done`)).status, 409);
  t.match((await machine.netboot()).waits, /rebooted before the step ended/);
});

t.test("a second agent doesn't share the first one's attempt", async (t) => {
  const { site, machine } = await machineWith(t, [SCRIPT]);
  await machine.discover("script");
  t.match(await machineOn(site, MAC).poll(), { action: "wait", reason: /agent started over/ });
});

t.test("a restart loses no step, even one whose time ran out meanwhile", async (t) => {
  const { site, machine } = await machineWith(t, [SCRIPT, SCRIPT]);
  const { url } = await machine.discover("script");
  await send(`${url}/log?offset=0`, "before\n");
  await site.daemon.close();
  site.advance(120 * MINUTE);
  await site.restart();
  await send(`${url}/log?offset=7`, "after\n");
  t.equal((await send(`${url}/done`)).status, 200);
  await machine.work();
  t.same(await machine.history(), ["w Succeeded"]);
  t.equal((await site.get(`machines/${MAC}/logs`)).items[0].text, "before\nafter\n");
});

t.test("a machine that goes silent times out, wherever that is, and the step is named", async (t) => {
  const steps = [
    { ...SCRIPT, name: "one", timeout: "2m" },
    { do: "boot", bootProfile: "linux" },
  ];
  const site = await serveDiscovery(t, `${BASICS}---\n${everyMachine(steps, { provisions: false })}`);
  const [booting, working, rebooting] = [1, 2, 3].map((n) => machineOn(site, nthMac(n)));
  await booting.netboot();
  const { url } = await working.discover("script");
  await rebooting.discover();
  site.advance(3 * MINUTE);
  t.equal((await ends(working, "Failed")).message, "step 1 (one): timed out after 2m, before the step ended");
  t.equal((await send(`${url}/log?offset=0`)).status, 409, "which stops the agent");
  t.match(await booting.status(), { state: "Running" }, "booting takes none of the step's own time");
  site.advance(13 * MINUTE);
  t.match((await ends(booting, "Failed")).message, /^step 1 \(one\): timed out .* the discovery OS came/);
  t.match((await ends(rebooting, "Failed")).message, /^step 2 \(boot linux\): timed out .* the machine came/);
});

t.test("`always` runs once for each boot, and starts over by itself after a failure", async (t) => {
  const { site, machine } = await machineWith(t, [SCRIPT], { repeat: "always" });
  t.match(await machine.discover(), { action: "wait", reason: /has run in this boot/ });
  await send(`${(await machine.discover("script")).url}/fail`);
  t.match(await machine.poll(), { action: "wait" });
  site.advance(2 * MINUTE);
  t.match(await machine.poll(), { action: "reboot" });
  t.match(await machine.discover("script"), { step: "script" });
});

t.test("`run` starts any workflow, but overwrites a system only by force", async (t) => {
  const { site, machine } = await machineWith(t, [WRITE_IMAGE]);
  await machine.discover();
  const run = (workflow, force = false) => site.api("POST", `machines/${MAC}/run`, { workflow, force });
  await site.apply([
    { kind: "Workflow", name: "erase", provisions: false, steps: [{ do: "wipe", all: true }] },
    { kind: "Workflow", name: "look", steps: [SCRIPT] },
  ]);
  for (const workflow of ["w", "install", "erase"])
    t.match(await run(workflow), { status: 409, body: { message: /--force/ } });
  t.match(await run("instal"), { status: 404, body: { message: /Did you mean "install"/ } });

  t.match(await run("inventory"), { body: { status: { state: "Pending", provisioned: true } } });
  await site.apply({ kind: "Machine", name: "m", macs: [MAC] });
  t.match(await machine.discover(), { action: "reboot" });
  t.match(await machine.lastRun(), { workflow: "inventory", cause: "asked", status: { state: "Succeeded" } });

  await run("look");
  await site.apply({ kind: "Workflow", name: "look", steps: [WRITE_IMAGE] });
  t.equal((await machine.netboot()).file, "", "a workflow that has since become an install isn't what was asked");

  await run("erase", true);
  await site.post("machines/m/cancel");
  t.equal((await machine.netboot()).file, "");

  await run("erase", true);
  const { url } = await machine.discover("wipe");
  t.match(await run("inventory"), { status: 409, body: { message: /is running/ } });
  await send(`${url}/fail`);
  t.match(await machine.status(), { state: "Failed", nextBoot: { action: "disk" } });
  await site.post("machines/m/retry");
  await machine.discover();
  t.same((await machine.history()).slice(-2), ["erase Failed", "erase Succeeded"]);
});

t.test("a Run that was asked for neither lifts nor replaces an earlier failure, and strands no machine", async (t) => {
  const { site, machine } = await machineWith(t, [WRITE_IMAGE]);
  await site.apply({ kind: "Workflow", name: "look", steps: [SCRIPT] });
  const look = async (one, outcome) => {
    await site.api("POST", `machines/${one.mac}/run`, { workflow: "look" });
    await send(`${(await one.discover("script")).url}/${outcome}`);
    return one.status();
  };
  await send(`${(await machine.discover("writeImage")).url}/fail`);
  for (const outcome of ["fail", "done"])
    t.match(await look(machine, outcome), { state: "Failed", nextBoot: { reason: /^workflow "w" failed/ } });

  await site.api("DELETE", "rules/all");
  const other = machineOn(site, nthMac(1));
  await other.netboot();
  t.match(await look(other, "fail"), { state: "Failed" });
  t.match(await look(other, "done"), { state: "Idle", nextBoot: { action: "disk" } });
});

t.test("a workflow that is corrected before it has changed anything is run as corrected", async (t) => {
  const disks = ["sda", "sdb"].map((name) => ({ name, size: 500e9 }));
  const { site, machine } = await machineWith(t, [{ ...WRITE_IMAGE, url: "missing" }], {}, { disks });
  t.match(await machine.discover("writeImage"), { action: "wait", reason: /missing isn't in the assets/ });
  await site.apply(everyMachine([{ ...WRITE_IMAGE, disk: "/dev/sdb" }]));
  const { url } = await machine.work("writeImage");
  t.match((await send(`${url}/disks`, machine.report())).text, "/dev/sdb");
});

t.test("`cancel` stops a step that is under way, and its machine", async (t) => {
  const { site, machine } = await machineWith(t, [SCRIPT]);
  const { url } = await machine.discover("script");
  await site.post(`machines/${MAC}/cancel`);
  t.equal((await send(`${url}/log?offset=0`)).status, 409);
  t.match(await machine.poll(), { action: "wait", reason: /somebody cancelled it.*retry/ });
});

t.test("a step's faults are refused at apply, by field", async (t) => {
  const site = await serve(t);
  for (const [step, message] of [
    [{ do: "wipes" }, /steps\[0\].do: must be one of .*Did you mean "wipe"/],
    ["inventory", /steps\[0\]: must be a map/],
    [{ do: "wipe" }, /disk: give either disk or `all: true`/],
    [{ do: "wipe", all: true, disk: "/dev/sda" }, /disk: give either/],
    [{ do: "wipe", disk: {} }, /steps\[0\].disk/],
    [{ do: "wipe", disk: "sda" }, /isn't an absolute path/],
    [{ do: "wipe", disk: "/tmp/../dev/sda" }, /isn't an absolute path/],
    [{ do: "wipe", disk: { sise: "1TB" } }, /disk.sise: .*Did you mean "size"/],
    [{ ...WRITE_IMAGE, disk: undefined }, /disk: is required/],
    [{ ...WRITE_IMAGE, sha256: "abc" }, /sha256: must be 64 hex digits/],
    [{ ...WRITE_IMAGE, sha256: undefined }, /sha256: is required/],
    [{ ...WRITE_IMAGE, url: "ftp://x/y" }, /url: must be a path under the assets folder/],
    [{ do: "script", run: "{{ if }}" }, /steps\[0\].run: .*line 1/],
    [{ ...SCRIPT, env: { "A B": "" } }, /a variable's name/],
    [{ do: "assert", hardwareProfile: "none" }, /HardwareProfile "none" doesn't exist/],
  ]) {
    t.match(await site.api("POST", "apply", everyMachine([step])), { status: 400, body: { message } });
  }
  await site.apply(
    everyMachine([
      { ...WRITE_IMAGE, do: "Write-Image" },
      { do: "script", run: "a\r\nb\r\n" },
    ]),
  );
  t.match((await site.get("workflows/w")).steps, [{ do: "writeImage" }, { run: "a\nb\n" }]);
});
