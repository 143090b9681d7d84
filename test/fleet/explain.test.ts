import t from "tap";
import { timeoutAt } from "../../src/telemetry/stalls.js";
import { runOn } from "../backup/commands.js";
import { GiB, machineOn, serveDiscovery } from "../support/agent.js";
import { BASICS, eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { DISCOVER, ip, ipxe, nthMac, pxe, REQUEST } from "../support/dhcp-client.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { openRegistry } from "../support/registry.js";

const [A, B] = [1, 2].map(nthMac);

const explain = (site, mac, query = "") => site.get(`machines/${mac}/explain${query}`);
const timeline = async (site, mac) => (await explain(site, mac)).events.map(({ message }) => message).join("\n");
const printed = async (site, ...args) => (await runOn(site, ...args)).stdout;

t.test("no rule matches: each rule's failed condition is named, for a MAC never seen too", async (t) => {
  const rules = `${BASICS}---
- { kind: Rule, name: arm, match: { arch: arm64 }, workflow: install }
- { kind: Rule, name: "off", enabled: false, workflow: install }`;
  const site = await serve(t, { site: rules });
  t.match(
    await printed(site, "explain", A),
    /isn't in the registry.*supposing uefi x86_64.*boots its disk: no rule with a workflow matches.*arm +arch is x86_64, expected arm64\n +off +is switched off.*isn't available:\n.*never declared.*nothing has come/s,
  );
  t.match(await explain(site, A, "?arch=arm64"), {
    known: false,
    nextBoot: { action: "run" },
    plan: { workflow: "install", steps: ["boot linux"] },
  });
  t.same([(await site.get("machines")).items, (await site.get("runs")).items], [[], []], "explaining changes nothing");
  await site.netboot(A);
  const seen = await explain(site, A);
  t.same([seen.known, seen.assumed, seen.progress.stage], [true, undefined, "disk"]);
  t.match(await timeline(site, A), "is sent to its disk: no rule with a workflow matches");
});

t.test("not approved, and enrollment closed", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { enrollment: "approve" } });
  await site.netboot(A);
  t.match(
    await printed(site, "explain", A),
    /it waits: .* needs `bootsmith approve .*it isn't approved.*told to wait/s,
  );
  await site.restart({ enrollment: "closed" });
  await site.dhcp.silence({ type: DISCOVER, mac: B });
  t.match(await explain(site, B), { problems: [/enrollment is closed/], events: [{ message: /isn't answered/ }] });
});

t.test("pool full", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, network: { range: "127.0.0.100-127.0.0.100" } });
  t.same((await explain(site, B)).problems, []);
  t.equal((await site.dhcp.lease(A)).yiaddr, "127.0.0.100", "explaining held no address");
  await site.dhcp.silence({ type: DISCOVER, mac: B, options: pxe() });
  await eventually(() => site.events("pool-full").length && site.events("registered").length === 2);
  t.match(await printed(site, "explain", B), /Problems:\n {2}no address is free.*Timeline:.*! no address is free/s);
  t.same((await explain(site, A)).problems, []);
  t.match((await site.get("pools")).items, [{ addresses: { leased: 1, offered: 0, reserved: 0, free: 0 } }]);
});

t.test("loader missing", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const missing = /the boot loader ipxe-arm.efi is missing: put it in/;
  t.match((await explain(site, A, "?arch=arm")).problems, [missing]);
  await site.dhcp.lease(A, pxe(10));
  t.match(await explain(site, A), { problems: [missing] });
  t.match(await timeline(site, A), missing);
});

t.test("kernel missing, and a template error, before the machine has ever booted", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  await site.apply({ kind: "BootProfile", name: "linux", kernel: "os/lost", ignition: "node" });
  t.match(await explain(site, A), { nextBoot: { action: "wait" }, problems: [/os\/lost isn't in the assets folder/] });
  t.match(await runOn(site, "doctor"), {
    code: 1,
    stdout: /PROBLEM +assets +os\/lost, which BootProfile "linux" needs/,
  });
  await site.apply({ kind: "BootProfile", name: "linux", kernel: "os/vmlinuz", args: "disk={{ .vars.disk }}" });
  t.match((await explain(site, A)).problems, [/linux args\[0\].*disk/]);
  await site.netboot(A);
  t.match(await timeline(site, A), /can't go on yet: .*linux args\[0\]/);
});

t.test("provider pending", async (t) => {
  const site = await serve(t, { site: BASICS });
  await site.apply([
    { kind: "Machine", name: "m", macs: [A] },
    { kind: "Claim", name: "c", candidates: ["m"], workflow: "install", providers: ["vault"] },
  ]);
  t.match(
    await printed(site, "explain", "m"),
    /Problems:\n.*provider "vault" is Pending: waits for its values to be PUT/,
  );
});

t.test("hardware mismatch", async (t) => {
  const site = await serveDiscovery(
    t,
    `${BASICS}---
- { kind: HardwareProfile, name: big, expect: { memory: 16GiB } }
- { kind: Rule, name: all, workflow: install, hardwareProfile: big }`,
  );
  await machineOn(site, A, { memory: 8 * GiB }).discover();
  t.match(
    await printed(site, "explain", A),
    /Problems:\n {2}it fails hardware profile "big": memory is 8 GiB, expected 16 GiB/,
  );
});

t.test("an offer never taken up, however often it is repeated, and one that lost to another server's", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  for (const options of [pxe(), {}]) {
    const mac = nthMac(10 + Object.keys(options).length);
    for (let tries = 0; tries < 3; tries++) {
      await site.dhcp.ask({ type: DISCOVER, mac, options });
      await eventually(async () => (await explain(site, mac)).known);
      site.advance(8000);
    }
    await eventually(() => site.events("stalled").some((event) => event.mac === mac));
    t.match(
      await printed(site, "explain", mac),
      /Problems:\n {2}it was offered 127.0.0.10\d, and never took it up. Probably/,
    );
  }
  await site.dhcp.ask({ type: DISCOVER, mac: B, options: pxe() });
  await site.dhcp.silence({ type: REQUEST, mac: B, options: { ...pxe(), 50: ip("127.0.0.9"), 54: ip("127.0.0.254") } });
  await eventually(() => site.events("other-server").some(({ mac }) => mac === B));
  t.match((await explain(site, B)).problems, [/took its address from another DHCP server, 127.0.0.254/]);
  t.match(await timeline(site, B), /took the offer of another DHCP server, 127.0.0.254\n/);
  await site.netboot(B);
  t.same((await explain(site, B)).problems, [], "a boot from us ends the stall");

  await site.dhcp.ask({ type: DISCOVER, mac: A });
  await site.dhcp.silence({ type: REQUEST, mac: A, options: { 50: ip("127.0.0.9"), 54: ip("127.0.0.254") } });
  site.advance(600_000);
  t.same((await explain(site, A)).problems, [], "a client that only wants an address may have it anywhere");
});

t.test("a Pi's bootcode.bin asks DHCP again, which is no stall", async (t) => {
  const { events, boots } = (await openRegistry(t)).registry;
  const types = [];
  events.listen(({ type }) => types.push(type));
  const reply = { mac: A, client: { program: "rpi", facts: { firmware: "rpi" } }, address: "127.0.0.100", file: "" };
  boots.offered(reply);
  boots.transfer(A, "bootcode.bin")(true);
  t.equal(boots.progressOf([A]).stage, "loader");
  boots.offered(reply);
  t.same(types, ["offered", "file"]);
});

t.test("a stall names port 80, which a URL leaves out", async (t) => {
  const position = { stage: "lease", address: "10.0.0.9", file: "http://10.0.0.1:80/assets/snponly.efi" } as const;
  t.match(timeoutAt(position).cause(position), /blocks TCP port 80,/);
});

t.test("during a Run, the Run is told apart from what a netboot would start", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  const steps = [
    { do: "script", run: "true" },
    { do: "boot", bootProfile: "linux", until: "callback" },
  ];
  await site.apply([
    { kind: "Workflow", name: "soak", repeat: "always", steps },
    { kind: "Rule", name: "r", workflow: "soak" },
  ]);
  const box = machineOn(site, A);
  await box.discover();
  const { kernel } = await box.netboot();
  t.match(await explain(site, A), {
    running: { workflow: "soak" },
    plan: { workflow: "soak" },
    problems: { length: 0 },
  });
  await site.http(kernel);
  await site.apply({ kind: "Rule", name: "r", workflow: "install" });
  t.match(
    await printed(site, "explain", A),
    /Now:\n.*running workflow "soak".*\n+If it netboots before that has ended:\n.*runs workflow "install"/,
  );
  t.same(await box.history(), ["soak Running"]);
  await box.netboot();
  t.equal((await box.lastRun()).workflow, "install");
});

t.test("doctor has a running daemon judge the files of --apply", async (t) => {
  const site = await serve(t, { site: BASICS });
  const folder = folderWith(t);
  const rule = (workflow) => JSON.stringify({ kind: "Rule", name: "r", workflow });
  writeFiles(folder, { "good.yaml": rule("install"), "bad.yaml": rule("instal") });
  t.match(await printed(site, "doctor", "--apply", `${folder}/good.yaml`), /ok +resources +the daemon would accept/);
  t.match(await runOn(site, "doctor", "--apply", `${folder}/bad.yaml`), {
    code: 1,
    stdout: /PROBLEM +resources +.*bad.yaml:1.*"instal" doesn't exist/,
  });
  t.match(await printed(site, "doctor", "--apply", `${folder}/lost.yaml`), /PROBLEM +resources +.*lost.yaml/);
  t.same((await site.get("rules")).items, []);
});

/** One step for each stage of a UEFI boot. */
function stagesOf(site, mac) {
  let boot;
  return [
    () => site.dhcp.lease(mac, pxe(7)),
    async () => {
      await site.tftp("ipxe.efi");
      await eventually(async () => (await explain(site, mac)).progress.stage === "loader");
    },
    async () => (boot = await site.netboot(mac, ipxe(7))),
    async () => {
      await site.http("/assets/os/initrd.img");
      await site.http(boot.kernel);
      await eventually(async () => (await explain(site, mac)).progress.stage === "kernel");
      await site.dhcp.lease(mac);
    },
    () => site.http(boot.ignition),
  ];
}

t.test("a stall after each stage has its likely cause, and a whole boot has none", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const causes = [
    /told to load ipxe.efi, and never asked.*UDP ports 69/,
    /sent ipxe.efi, and never asked what to boot.*Secure Boot/,
    /sent its boot script, and never loaded its kernel/,
    /sent its kernel, and never fetched its config/,
    undefined,
  ];
  for (const [count, cause] of causes.entries()) {
    const mac = nthMac(20 + count);
    for (const stage of stagesOf(site, mac).slice(0, count + 1)) await stage();
    t.same((await explain(site, mac)).problems, []);
    site.advance(301_000);
    t.match((await explain(site, mac)).problems.join(), cause ?? /^$/);
  }
  const { events, progress } = await explain(site, nthMac(24));
  t.equal(
    events.map(({ type }) => type).join(" "),
    "registered run-opened netboot offered leased file offered step-started script file kernel config run-succeeded",
  );
  t.equal(progress.stage, "done");
  t.notMatch(JSON.stringify(events), /[\da-f]{32}/);
});

t.test("a loader that sends the firmware round again is a stall at once", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const [lease, load] = stagesOf(site, A);
  for (const stage of [lease, load, lease]) await stage();
  t.match(await timeline(site, A), /never asked what to boot. Probably Secure Boot/);
});

t.test("refusals are on the timeline, without a token, and a busy neighbour doesn't push it out", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const { kernel } = await site.netboot(A);
  await site.tftp(`${new URL(kernel).pathname.replace(/kernel.*/, "")}<b>\u001b[2J`);
  await site.http("/assets/lost");
  await site.http(`/run/${"0".repeat(32)}/ignition`);
  await site.http(`/boot/${A}/script.ipxe`, { from: "127.0.0.9" });
  const before = await timeline(site, A);
  t.match(before, /run\/TOKEN\/<b> \[2J: no such file\n.*lost: no such file\n.*token is unknown.*isn't its address/s);
  await site.netboot(B);
  for (let file = 0; file < 100; file++) await site.http(`/assets/${file}`);
  t.same([await timeline(site, A), (await explain(site, B)).events.length], [before, 64]);
});

t.test("metrics count packets, pools, transfers, Runs and commits, and need no token", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  for (const stage of stagesOf(site, A)) await stage();
  // A scrape neither resets a count nor adds to it.
  await (await fetch(`${site.daemon.adminUrl}/metrics`)).text();
  await site.tftp("lost");
  site.dhcp.send(Buffer.from("noise"));
  await site.dhcp.lease(A);
  const lines = (await (await fetch(`${site.daemon.adminUrl}/metrics`)).text()).split("\n");
  const expected = [
    'dhcp_received_total{type="discover"} 4',
    'dhcp_sent_total{type="ack"} 4',
    'dhcp_unanswered_total{reason="malformed"} 1',
    'pool_addresses{subnet="127.0.0.0/24",state="free"} 100',
    'transfers_total{protocol="http",result="whole"} 2',
    'transfers_total{protocol="tftp",result="missing"} 1',
    'transfer_bytes_total{protocol="tftp"} 8',
    'transfers_active{protocol="http"} 0',
    'runs_total{event="succeeded"} 1',
    "machines 1",
    "healthy 1",
  ];
  t.same(
    expected.filter((line) => !lines.includes(`bootsmith_${line}`)),
    [],
  );
  const value = (name) => Number(lines.find((line) => line.startsWith(`bootsmith_${name} `)).split(" ")[1]);
  t.equal(value('commits_total{result="done"}'), value("commit_duration_seconds_count"));
});
