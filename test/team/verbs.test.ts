import t from "tap";
import { timelines, Timelines } from "../../src/telemetry/timelines.js";
import { machineOn, send, serveDiscovery } from "../support/agent.js";
import { pool, serveClaims } from "../support/claims.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { openRegistry } from "../support/registry.js";
import { commandsOn } from "./support.js";

t.test("label and rename keep the machine, and approve nothing", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { enrollment: "approve" } });
  const run = commandsOn(site);
  for (const number of [1, 2]) await site.netboot(nthMac(number));
  t.match(await run(`label ${nthMac(1)} ${nthMac(2)} pool=ci note=a=b- rack=1`), {
    code: 0,
    stdout: /^(.*needs `bootsmith approve.*\n){2}$/,
  });
  await run(`label ${nthMac(1)} rack- absent-`);
  t.match(await run(`rename ${nthMac(1)} one`), { code: 0, stdout: /^one: / });
  const { labels, status } = await site.get("machines/one");
  t.same([labels, status.state, status.netbooted], [{ pool: "ci", note: "a=b-" }, "Unapproved", true]);

  t.match(await run(`rename ${nthMac(2)} one`), { code: 1, stderr: 'Machine "one" is another machine' });
  t.match(await run(["rename", "one", "no good"]), { code: 1, stderr: "isn't a name" });
  t.match(await run("rename one 02-00-00-00-00-77"), { code: 1, stderr: "spells a MAC" });
  t.match(
    [await run("label one =x"), await run("label one two"), await run("label none a=b")],
    [{ code: 1 }, { code: 1 }, { code: 3 }],
  );

  const copy = await serve(t, { site: (await run("export")).stdout, config: { enrollment: "approve" } });
  t.match(await copy.get(`machines/${nthMac(2)}`), { labels: { rack: "1" }, status: { approved: false } });
  t.match((await site.apply({ kind: "Machine", name: "two", macs: nthMac(2) })).results, [{ result: "adopted" }]);
});

t.test("an apply that doesn't mention hold leaves one that was set by hand, and only that", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const run = commandsOn(site);
  const declare = async (fields = {}) =>
    (await site.apply({ kind: "Machine", name: "one", macs: nthMac(1), ...fields })).results[0].result;
  const state = async () => (await site.get(`machines/${nthMac(1)}`)).status.state;
  await site.netboot(nthMac(1));
  t.match(await run(`hold ${nthMac(1)}`), { stdout: "it boots its disk: it is held" });
  t.match(await site.runs(nthMac(1)), [{ status: { state: "Cancelled" } }]);
  t.same(
    [await declare(), await declare(), await declare({ labels: { a: "b" } }), await state()],
    ["adopted", "unchanged", "updated", "Held"],
  );
  t.equal((await site.netboot(nthMac(1))).kernel, undefined);
  const copy = await serve(t, { site: (await run("export")).stdout });
  await copy.apply({ kind: "Machine", name: "one", macs: nthMac(1) });
  t.equal((await copy.get("machines/one")).hold, true, "also on a server that was rebuilt from an export");
  await run("unhold one");
  t.equal(await state(), "Idle");

  await declare({ hold: true });
  await declare();
  t.equal(await state(), "Idle", "a file takes its own back");
  await run("hold one");
  await declare({ hold: false });
  await declare();
  t.equal(await state(), "Idle", "and any, if it says so");
});

t.test("run --wait exits by the result, and --match finds machines by state", async (t) => {
  const workflow = { kind: "Workflow", name: "w", overwrite: true, steps: [{ do: "script", run: "true" }] };
  const site = await serveDiscovery(t, JSON.stringify([workflow, ...pool(3, { labels: { pool: "ci" } })]));
  const run = commandsOn(site);
  const waitFor = async (names, finish) => {
    const waiting = run(`run w ${names} --wait`);
    await eventually(async () => (await site.get(`machines/${names.slice(-2)}`)).status.state === "Pending");
    await finish();
    return waiting;
  };
  t.match(await waitFor("m1", () => machineOn(site, nthMac(1)).discover()), {
    code: 0,
    stdout: /m1: workflow "w" Succeeded\n$/,
  });
  const failing = async () => {
    await machineOn(site, nthMac(3)).discover();
    await send(`${(await machineOn(site, nthMac(2)).discover("script")).url}/fail?exit=3`, "no");
  };
  t.match(await waitFor("m3 m2", failing), { code: 1, stdout: /m2: workflow "w" Failed: .*exited with 3: no/ });

  t.match(await run("get machines --match state=failed --match labels.pool=ci -o name"), { stdout: /^m2\n$/ });
  t.match(await run(["get", "machines", "--match", "{ state: [Idle, Held] }", "-o", "name"]), { stdout: /^m1\nm3\n$/ });
  t.match(await run("get machines --match state=Faild"), { code: 1, stderr: /Failed/ });
  t.match(await run("reprovision --match state=Failed --yes"), { code: 0, stdout: /^m2: .*\n$/ });
  t.match(await run("get rules -o hosts"), { code: 1 });
});

t.test("a device's own hostname shows in the leases", async (t) => {
  const site = await serve(t);
  await site.dhcp.lease(nthMac(1), { 12: Buffer.from("printer") });
  t.match((await commandsOn(site)("get leases")).stdout, /HOSTNAME[^]* printer /);
});

t.test("a timeline outlasts restarts, and goes on in order", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const timeline = async () => (await site.get(`machines/${nthMac(1)}/explain`)).events;
  const boot = await site.netboot(nthMac(1));
  const before = await timeline();
  await site.restart();
  t.same(await timeline(), before);
  await site.http(boot.ignition);
  const later = await timeline();
  t.same(later.slice(0, before.length), before);
  t.match(later.at(-1), { type: "run-succeeded" });
  await site.restart();
  t.same(await timeline(), later);
});

t.test("stored timelines are bounded, and the longest silent go", async (t) => {
  const { db } = (await openRegistry(t)).registry;
  const event = (id) => ({ id, time: new Date(id).toISOString(), level: "info", type: "x", message: `${id}` }) as const;
  await db.transact((tx) => {
    for (let id = 0; id < 16_384; id++) tx.put(timelines, { id: `old-${id}`, events: [event(id)] });
  });
  const kept = new Timelines();
  for (let id = 0; id < 100; id++) for (const mac of ["new", "old-0", "phone"]) kept.add(mac, event(20_000 + id));
  await kept.save(db, (mac) => mac !== "phone");
  await kept.trim(db);
  const lengths = ["new", "old-0", "old-1", "old-2", "phone"].map((mac) => new Timelines().of(db, [mac]).length);
  t.same([db.count(timelines), lengths], [16_384, [64, 64, 0, 1, 0]]);
});

t.test("metrics count machines by state, and counters start at zero", async (t) => {
  const site = await serveClaims(t, pool(2));
  const scrape = async () => (await fetch(`${site.daemon.adminUrl}/metrics`)).text();
  const first = await scrape();
  for (const name of [
    'runs_total{event="failed"}',
    'dhcp_sent_total{type="nak"}',
    'events_total{type="stalled"}',
    'transfers_total{protocol="tftp",result="partial"}',
  ])
    t.match(first, `bootsmith_${name} 0\n`);
  await commandsOn(site)("hold m1");
  t.match(await scrape(), /state="Idle"} 1\n[^]*state="Held"} 1\n[^]*state="Failed"} 0\n/);
});
