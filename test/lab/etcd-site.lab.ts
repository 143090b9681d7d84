import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { backupOf, entriesOf, runOn } from "../backup/commands.js";
import { serveEveryState } from "../backup/every-state.js";
import { runInProcess } from "../cli/in-process.js";
import { machineOn, serveDiscovery } from "../support/agent.js";
import { BASICS, INSTALL_ALL, serve } from "../support/daemon.js";
import { dhcpClient, DISCOVER, hex, ip, ipxe, nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { run } from "./support/command.js";
import { cableTo, startEtcd } from "./support/etcd.js";
import { Lab } from "./support/lab.js";
import { until } from "./support/wait.js";

const { endpoints } = await startEtcd(new Lab(t));
const [A, B] = [1, 2].map(nthMac);
let prefixes = 0;
const newStore = () => ({ etcd: { endpoints, prefix: `/site/${++prefixes}/` } });

/** The first leads. */
async function twoDaemons(t, site) {
  const config = { store: newStore() };
  return [await serveDiscovery(t, site, { config }), await serveDiscovery(t, "", { config })];
}

const machines = (count, first = 0) =>
  Array.from({ length: count }, (_, n) => ({ kind: "Machine", name: `m${first + n}`, macs: [nthMac(first + n)] }));

t.test("a boot that one daemon began goes on at the other, with that one's URLs", async (t) => {
  const [one, two] = await twoDaemons(t, INSTALL_ALL);
  t.match((await two.get("server")).daemons, [{ leads: false }, { leads: true }]);
  const began = await one.netboot(A);
  t.equal((await two.http(new URL(began.ignition).pathname.replace(/ignition$/, "kernel/vmlinuz"))).status, 200);
  t.match((await two.http(new URL(began.ignition).pathname)).text, "52-54-00-00-00-01");
  t.equal((await one.netboot(A)).kernel, undefined);

  const first = await one.netboot(B);
  // An admin request waits for the daemon to have caught up, and DHCP doesn't.
  await two.get("leases");
  const second = await two.netboot(B);
  t.same([second.address, new URL(second.ignition).port], [first.address, String(two.ports.http)]);
  await two.http(second.ignition);
  t.match(await one.runs(B), { length: 1, 0: { status: { state: "Succeeded", steps: [{ attempts: 1 }] } } });
});

t.test("a DISCOVER that both daemons hear is one reboot, and gives a Raspberry Pi one address", async (t) => {
  const [one, two] = await twoDaemons(
    t,
    INSTALL_ALL.replace("bootProfile: linux }", "bootProfile: linux, retries: 1 }"),
  );
  const pi = { 60: "PXEClient:Arch:00000:UNDI:002001", 93: [0, 0], 97: hex("00".repeat(17)) };
  for (let n = 0; n < 10; n++) {
    const discover = { type: DISCOVER, mac: `b8:27:eb:00:00:0${n}`, options: pi };
    const offers = await Promise.all([one, two].map(({ dhcp }) => dhcp.ask(discover, { wait: 300 })));
    const { status } = await until("its lease", () =>
      one.get(`machines/${discover.mac}`).then(
        (found) => found.status.ip && found,
        () => undefined,
      ),
    );
    t.same(
      offers.filter((offer) => offer && offer.yiaddr !== status.ip),
      [],
    );
  }
  await one.http((await one.netboot(A)).kernel);
  const boots = await Promise.all([one.netboot(A), two.netboot(A)].map((boot) => boot.catch(() => undefined)));
  t.ok(boots.some((boot) => boot?.kernel));
  t.match(await two.runs(A), { length: 1, 0: { status: { state: "Running", steps: [{ attempts: 2 }] } } });
});

t.test("a DISCOVER that waits at one daemon, while the other sends the kernel, is no reboot", async (t) => {
  const { etcd } = newStore();
  const cable = await cableTo(new Lab(t), endpoints);
  const one = await serve(t, { config: { store: { etcd } }, site: INSTALL_ALL });
  const two = await serve(t, { config: { store: { etcd: { ...etcd, endpoints: cable.endpoints } } } });
  cable.cut();
  const discover = { type: DISCOVER, mac: A, options: { 60: "PXEClient:Arch:00000:UNDI:002001", 93: [0, 0] } };
  for (let n = 0; n < 2; n++) await two.dhcp.ask(discover, { wait: 50 });
  const boot = await one.netboot(A);
  await one.http(boot.kernel);
  cable.mend();
  await until("both to be taken up", async () => (await two.runs(A).catch(() => [])).length === 1);
  await sleep(300);
  t.equal((await one.http(boot.ignition)).status, 200);
  t.match(await one.runs(A), { length: 1, 0: { status: { state: "Succeeded", steps: [{ attempts: 1 }] } } });
});

t.test("a lost daemon excuses an attempt only if its Ignition config was still to be fetched", async (t) => {
  const plain = `${INSTALL_ALL}---
{ kind: BootProfile, name: plain, kernel: os/vmlinuz }
---
{ kind: Workflow, name: plain, overwrite: true, steps: [{ do: boot, bootProfile: plain, until: callback }] }
---
{ kind: Rule, name: plain, priority: 9, match: { mac: "${B}" }, workflow: plain }`;
  const config = { store: newStore() };
  const host = () => ({ interfaces: new Map([["lo", { up: true, addresses: ["127.0.0.2/24"] }]]), mtu: () => 1500 });
  const [one, two] = [await serve(t, { config, site: plain }), await serve(t, { config, host })];
  for (const mac of [A, B]) await one.http((await one.netboot(mac)).kernel);
  await one.daemon.close();
  await until("it to be missed", async () => (await two.get("server")).daemons.length === 1);
  const dhcp = await dhcpClient(t, two.ports.dhcp, "127.0.0.2");
  for (const mac of [A, B]) await two.http((await dhcp.lease(mac, ipxe())).file);
  t.match(await two.runs(A), [{ status: { state: "Running", steps: [{ attempts: 2 }] } }]);
  t.match(await two.runs(B), [{ status: { state: "Failed" } }]);
});

t.test("a daemon whose registry is emptied under it answers 503 for good, and never 404", async (t) => {
  const store = newStore();
  const site = await serve(t, { config: { store }, site: INSTALL_ALL });
  const { ignition } = await site.netboot(A);
  await run(["etcdctl", "--endpoints", endpoints.join(), "del", "--prefix", store.etcd.prefix]);
  t.equal((await site.http(ignition)).status, 503);
  await sleep(1200);
  t.match(await site.api("POST", "apply", machines(1)), { status: 503, body: { message: /emptied or replaced/ } });
});

t.test("only the leader binds, calls webhooks and acts on timeouts, and another takes over", async (t) => {
  const calls = [];
  const webhook = createServer((request, response) =>
    response.end(JSON.stringify({ values: { n: calls.push(request.url) } })),
  );
  await once(webhook.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => webhook.close().closeAllConnections());
  const [one, two] = await twoDaemons(t, BASICS);
  await two.apply([
    ...machines(2, 1),
    { kind: "Provider", name: "hook", url: `http://127.0.0.1:${(webhook.address() as AddressInfo).port}` },
  ]);
  const claim = async (name) => {
    const { body } = await two.api("PUT", `claims/${name}`, { match: {}, workflow: "install", providers: ["hook"] });
    await until("its config", async () => (await two.get(`claims/${name}`)).status.machines[0]?.ignition === "Ready");
    return body.status.phase;
  };
  t.equal(await claim("a"), "Bound", "in the reply of a daemon that doesn't lead");
  await two.netboot(A);
  two.advance(2 * 3_600_000);
  await until("the timeout", async () => (await two.runs(A))[0].status.state === "Failed");
  await until("its event", () => one.events("run-failed").length);
  const counts = (site) => ["claim-bound", "run-failed"].map((type) => site.events(type).length);
  t.same([counts(one), counts(two), calls.length], [[1, 1], [0, 0], 1], "and the leader has followed the other's time");

  await one.daemon.close();
  await claim("b");
  t.same([two.events("elected").length, counts(two), calls.length], [1, [1, 0], 2]);
});

t.test("with etcd's default limits, hundreds of machines are applied, claimed and released under load", async (t) => {
  const options = { config: { store: newStore() }, network: { range: "127.0.1.1-127.0.255.254", probe: false } };
  const host = () => ({ interfaces: new Map([["lo", { up: true, addresses: ["127.0.0.1/16"] }]]), mtu: () => 1500 });
  const [one, two] = [await serve(t, { ...options, host, site: BASICS }), await serve(t, { ...options, host })];
  let [leased, longest, busy] = [0, 0, true];
  const load = Array.from({ length: 8 }, async (_, lane) => {
    for (let n = 0; busy && n < 5000; n++) {
      const start = performance.now();
      if ((await two.dhcp.lease(nthMac(10_000 + 5000 * lane + n))).yiaddr !== "0.0.0.0") leased++;
      longest = Math.max(longest, performance.now() - start);
    }
  });
  t.teardown(() => (busy = false));
  const timed = async (what, work) => {
    const [start, before] = [performance.now(), leased];
    const result = await work();
    t.comment(`figure: ${what}: ${Math.round(performance.now() - start)} ms, beside ${leased - before} leases`);
    return result;
  };
  await until("the load", () => leased > 50);

  await timed("apply", () => one.apply(machines(300).map((machine) => ({ ...machine, labels: { pool: "a" } }))));
  const claim = { count: 300, match: { labels: { pool: "a" } }, workflow: "install" };
  const claiming = one.api("PUT", "claims/c", claim);
  await timed("binding", () => until("the binding", () => one.events("claim-bound").length));
  const { body } = await timed("its configs", () => claiming);
  t.equal(body.status.phase, "Bound");
  t.equal(new Set(body.status.machines.map(({ ip }) => ip)).size, 300, "each has an address of its own");
  t.match(await timed("release", () => one.post("claims/c/release")), { status: { phase: "Released" } });
  busy = false;
  await Promise.all(load);
  t.comment(`figure: the slowest lease took ${Math.round(longest)} ms`);
  t.same([...one.events("fault"), ...two.events("fault")], []);
});

t.test("a machine with a long history is deleted", async (t) => {
  const steps = Array.from({ length: 15 }, () => ({ do: "script", run: "true" }));
  const workflow = JSON.stringify({ kind: "Workflow", name: "w", overwrite: true, steps });
  const site = await serveDiscovery(t, workflow, { config: { store: newStore() } });
  await site.apply(machines(1, 1));
  const machine = machineOn(site, A);
  // Each step leaves a log, which is a key.
  for (let n = 0; n < 9; n++) {
    await site.api("POST", "machines/m1/run", { workflow: "w", force: true });
    await machine.discover();
  }
  t.same(await machine.history(), Array(9).fill("w Succeeded"));
  t.equal((await site.api("DELETE", "machines/m1")).status, 200);
  t.same((await site.get("runs")).items, []);
});

t.test("what is too many bytes for etcd is refused whole, and a claim's status says so", async (t) => {
  const [, two] = await twoDaemons(t, BASICS);
  const heavy = machines(8).map((machine) => ({ ...machine, vars: { text: "x".repeat(250_000) } }));
  t.match(await two.api("POST", "apply", heavy), { status: 413, body: { message: /--max-request-bytes/ } });
  t.same((await two.get("machines")).items, []);
  for (const machine of heavy) await two.apply(machine);
  const claim = async (name, fields) => {
    await two.api("PUT", `claims/${name}`, { match: {}, ...fields });
    return (await two.get(`claims/${name}`)).status;
  };
  t.match(await claim("c", { count: 8 }), {
    phase: "Pending",
    reasons: [/can't be bound.*--max-request-bytes/],
    machines: { length: 0 },
  });
  t.match(await claim("c", { count: 9 }), { reasons: [/it needs 9 machines/] });
  t.match(await claim("c", { count: 2 }), { phase: "Bound", reasons: { length: 0 } });

  const body = "variant: fcos\nversion: 1.4.0\n";
  await two.apply({ kind: "Template", name: "big", format: "butane", body: `${body}# ${"x".repeat(800_000)}\n` });
  await two.apply({ kind: "Machine", name: "m7", macs: [nthMac(7)], vars: { text: "x".repeat(800_000) } });
  t.match(await claim("d", { candidates: ["m7"], ignition: "big" }), {
    machines: [{ ignition: "Failed", message: /--max-request-bytes/ }],
  });
});

t.test("a stopped daemon's address is leased to nobody but a machine that declares it", async (t) => {
  const options = { config: { store: newStore() }, network: { range: "127.0.0.100-127.0.0.101", probe: false } };
  const host = () => ({ interfaces: new Map([["lo", { up: true, addresses: ["127.0.0.100/24"] }]]), mtu: () => 1500 });
  await (await serve(t, { ...options, host })).daemon.close();
  const site = await serve(t, options);
  t.equal((await site.dhcp.lease(A, { 50: ip("127.0.0.100") })).yiaddr, "127.0.0.101");
  t.ok(await site.dhcp.silence({ type: DISCOVER, mac: B }), "the range is full");
  await site.apply({ kind: "Machine", name: "heir", macs: [nthMac(3)], ip: "127.0.0.100" });
  t.equal((await site.dhcp.lease(nthMac(3))).yiaddr, "127.0.0.100");
});

t.test("backup and restore move a site to etcd and back, and no daemon starts on the empty side", async (t) => {
  const site = await serveEveryState(t);
  await site.apply(machines(150, 1000));
  const store = newStore();
  const folder = folderWith(t, { "etcd.json": JSON.stringify({ data: site.config.data, store }) });
  const file = join(folder, "site.gz");
  const restore = (...flags) => runInProcess(["restore", file, "--no-quarantine", ...flags]);
  const toEtcd = (...flags) => restore("--config", join(folder, "etcd.json"), ...flags);
  await runOn(site, "backup", file);
  const before = entriesOf(readFileSync(file));
  await t.rejects(site.restart({ store }), /its registry is in registry.mdb/);
  const begun = { store: newStore() };
  await serve(t, { config: begun });
  await t.rejects(site.restart(begun), /its registry is in registry.mdb/, "nor where another daemon has begun one");
  t.match(await toEtcd(), { code: 0, stdout: "into etcd" });
  await site.restart({ store });
  t.same(entriesOf(await backupOf(site)), before);
  t.equal((await site.http(site.configPath)).status, 200);

  const other = await serve(t, { config: { store } });
  writeFileSync(file, await backupOf(other));
  t.match(await toEtcd("--data", folderWith(t), "--force"), { code: 1, stderr: "Stop every daemon first" });
  await t.rejects(site.restart({ store: {} }), /its registry is in etcd/, "nor on the file that it left behind");
  await t.rejects(site.restart({ store: newStore() }), /is empty, and this daemon has had a registry/);
  await t.rejects(other.restart({ store: {} }), /its registry is in etcd/);
  t.match(await toEtcd(), { code: 1, stderr: "holds data already" });
  const [, kept] = /is now (\S+)/.exec((await toEtcd("--force")).stdout);
  t.same(entriesOf(readFileSync(kept)), before);
  t.match(await restore("--data", other.config.data), { code: 0 });
  await other.restart({ store: {} });
  t.same(entriesOf(await backupOf(other)), before);
});
