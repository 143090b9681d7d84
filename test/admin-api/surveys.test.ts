import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { everyMachine, serveDiscovery } from "../support/agent.js";
import { pool, serveClaims } from "../support/claims.js";
import { BASICS, eventually, serve } from "../support/daemon.js";
import { DECLINE, DISCOVER, ip, nthMac, pxe, RELEASE, REQUEST } from "../support/dhcp-client.js";
import { diskImage } from "../support/disk-image.js";
import { MINE, targetOn } from "../support/install.js";
import { BOOT } from "../support/pc.js";

const preview = async (site, wanted) => (await site.api("POST", "claims/preview", wanted)).body;
const namesOf = (items) => items.map(({ name }) => name);

t.test("a claim's preview counts what the claim then takes", async (t) => {
  const machines = pool(120).map((one, at) => ({ ...one, labels: { rack: `r${at % 2}` }, hold: at === 0 }));
  const site = await serveClaims(t, machines);
  const wanted = { count: 3, match: { "labels.rack": "r0" } };
  const before = await preview(site, wanted);
  t.has(before, { machines: 120, fit: 60, available: 59, unavailable: [{ name: "m1", reasons: ["is held"] }] });
  t.same(namesOf((await site.claim("a", wanted)).machines), namesOf(before.takes));
  t.has(await preview(site, wanted), { fit: 60, available: 56 });

  const named = await preview(site, { count: 9, candidates: ["m4", "nobody", nthMac(2), "m2"] });
  t.has(named, { machines: 2, available: 2, unknown: ["nobody"] });
  t.same(namesOf(named.takes), ["m4", "m2"], "candidates count once, in their order");
  t.match((await preview(site, { match: { memory: "16G" } })).problems, [{ path: ["match", "memory"] }]);
  t.match((await preview(site, { workflow: "instal" })).message, 'Did you mean "install"');
  t.same(namesOf((await site.get("claims")).items), ["a"], "a preview claims nothing");
});

t.test("a machine without inventory is undecided, and doesn't count as fitting", async (t) => {
  const site = await serveDiscovery(t, JSON.stringify(pool(2)));
  await site.api("PUT", "machines/m1/inventory", { memory: "32GiB" });
  t.has(await preview(site, { match: { memory: { min: "16GiB" } } }), { fit: 1, available: 1, undecided: 1 });
});

t.test("the previews tell which disks a release, and the next claim, would erase", async (t) => {
  const erase = { kind: "Workflow", name: "erase", steps: [{ do: "wipe", all: true }] };
  const site = await serveClaims(t, [...pool(4), erase]);
  const claims = [
    { workflow: "install", onRelease: "erase" },
    { workflow: "install" },
    { onRelease: "erase" },
    { workflow: "install" },
  ];
  for (const [at, spec] of claims.entries()) await site.claim(`c${at + 1}`, { candidates: [`m${at + 1}`], ...spec });
  for (const number of [1, 2]) await site.http((await site.netboot(nthMac(number))).ignition);
  await site.dhcp.lease(nthMac(4), pxe());
  const released = async (name) => (await site.get(`claims/${name}/release`)).items;
  const holds = 'what workflow "install" wrote';
  t.has(await released("c1"), [{ name: "m1", disk: "erased", runs: "erase", holds }]);
  t.has(await released("c2"), [{ name: "m2", disk: "reusable", holds }]);
  t.same(await released("c3"), [{ name: "m3", disk: "erasedIfBlank", runs: "erase" }]);
  t.same(await released("c4"), [{ name: "m4", disk: "kept", cancels: "install" }]);
  t.equal((await site.api("GET", "claims/c1/release?machine=m2")).status, 409);
  t.equal((await site.status("c1")).phase, "Bound");

  await site.post("claims/c2/release");
  const next = async (workflow) => (await preview(site, { candidates: ["m2"], workflow })).takes;
  t.same(await next("erase"), [{ name: "m2", disk: "leftByClaim", holds, erased: true }]);
  t.has(await next(undefined), [{ erased: false }], "a claim that only reserves erases nothing");
});

t.test("who has this address?", async (t) => {
  const fixed = { kind: "Machine", name: "nas", macs: [nthMac(9)], ip: "127.0.0.10" };
  const site = await serve(t, { site: JSON.stringify([...pool(1), fixed]), network: { router: "127.0.0.254" } });
  const who = (address) => site.get(`addresses/${address}`);
  const leased = [];
  for (const number of [1, 2, 3]) leased.push((await site.dhcp.lease(nthMac(number))).yiaddr);
  const server = { 54: ip("127.0.0.1") };
  void site.dhcp.silence({ type: RELEASE, mac: nthMac(2), ciaddr: leased[1], options: server });
  void site.dhcp.silence({ type: DECLINE, mac: nthMac(3), options: { 50: ip(leased[2]), ...server } });
  await eventually(() => site.events("released").length > 0 && site.events("declined").length > 0);
  const offered = (await site.dhcp.ask({ type: DISCOVER, mac: nthMac(4) })).yiaddr;

  t.has(await who(leased[0]), { state: "Leased", machine: "m1", mac: nthMac(1), lease: { ip: leased[0] } });
  t.match(await who(leased[1]), { state: "Expired", mac: nthMac(2), message: /is free: .* released it/ });
  t.match(await who(leased[2]), { state: "Declined", machine: undefined, message: "an unknown host" });
  t.has(await who(offered), { state: "Offered", mac: nthMac(4) });
  t.has(await who("127.0.0.10"), { state: "Fixed", machine: "nas", mac: nthMac(9) });
  const states = {
    "127.0.0.1": "Server",
    "127.0.0.254": "Reserved",
    "127.0.0.255": "Reserved",
    "127.0.0.11": "Unmanaged",
    "127.0.0.150": "Free",
    "127.0.1.1": "Outside",
  };
  for (const [address, state] of Object.entries(states)) t.equal((await who(address)).state, state, address);
  t.equal((await site.api("GET", "addresses/127.0.0")).status, 400);
  const byMac = await site.get(`leases?macs=${nthMac(2).replaceAll(":", "-")},${nthMac(1)},${nthMac(1)},${nthMac(7)}`);
  t.same(namesOf(byMac.items), leased.slice(0, 2));

  await site.apply({ ...fixed, ip: leased[0] });
  t.has(await who(leased[0]), { state: "Leased", machine: "m1", fixedFor: "nas" }, "its user comes before its owner");
  await site.apply(fixed);
  site.advance(30 * 86_400_000);
  t.match(await who(leased[0]), { state: "Expired", machine: "m1", message: "has expired" });
  t.match(await who(leased[2]), { state: "Free", machine: undefined });
});

t.test("on a proxy network, an address is the other server's", async (t) => {
  const site = await serve(t, { site: everyMachine([{ do: "inventory" }]), network: { mode: "proxy" } });
  const options = pxe();
  await site.dhcp.ask({ type: DISCOVER, mac: nthMac(1), options });
  await site.dhcp.ask({ type: REQUEST, mac: nthMac(1), ciaddr: "127.0.0.77", options }, { to: site.ports.pxe });
  t.has(await site.get("addresses/127.0.0.77"), { state: "Unmanaged", mac: nthMac(1) });
  t.match(await site.get("addresses/127.0.0.78"), { state: "Unmanaged", mac: undefined });
});

t.test("rules come in their order, each with its machines", async (t) => {
  const rules = [
    { name: "a-low", match: { "labels.tier": "gold" }, workflow: "install" },
    { name: "z-high", priority: 5, match: { name: ["m1", "m2", "m77"] }, labels: { tier: "gold" } },
    { name: "off", enabled: false, workflow: "install" },
  ];
  const site = await serveClaims(t, [...pool(80), ...rules.map((rule) => ({ kind: "Rule", ...rule }))]);
  t.same(await site.get("matches?limit=2"), {
    machines: 80,
    items: [
      { name: "z-high", count: 3, machines: ["m1", "m2"] },
      { name: "a-low", count: 3, machines: ["m1", "m2"] },
      { name: "off", count: 0, machines: [] },
    ],
    rest: { count: 77, machines: ["m10", "m11"] },
  });
  t.same((await site.get("matches?rule=a-low&limit=1")).items, [
    { name: "a-low", count: 3, machines: ["m1", "m2", "m77"] },
  ]);
  t.equal((await site.api("GET", "matches?rule=none")).status, 404);
});

t.test("the audit trail can be read from its end, and searched", async (t) => {
  const site = await serveClaims(t, pool(2));
  for (let n = 0; n < 25; n++) await site.api("PATCH", `machines/m${1 + (n % 2)}`, { labels: { n: `${n}` } });
  // So that the entries lie in more than one of the spans by which it is read backwards.
  await sleep(40);
  await site.api("PATCH", "machines/m1", { hold: true });
  const all = async (query) => {
    const ids = [];
    for (let after = ""; after !== undefined;) {
      const { items, next } = await site.get(`audit?${query}&after=${after}`);
      ids.push(...items.map(({ id }) => id));
      after = next;
    }
    return ids;
  };
  const oldest = await all("limit=200");
  t.ok(oldest.length >= 26);
  t.same(await all("limit=7&newest=true"), oldest.toReversed());
  const found = await all("limit=5&search=LABEL+m2");
  t.equal(found.length, 12);
  t.same(await all("limit=5&search=LABEL+m2&newest=true"), found.toReversed());
});

t.test("a system can be downloaded before a machine needs it", async (t) => {
  const site = await serve(t, { site: JSON.stringify(MINE), assets: { "mine.raw": diskImage() } });
  const { body } = await site.api("POST", "operatingsystems/mine/download", { arch: "arm64" });
  t.has(body.status.downloads, [{ arch: "arm64", state: "Preparing" }]);
  await eventually(async () => (await site.get("operatingsystems/mine")).status.downloads[0].state === "Ready");
  t.equal((await site.api("POST", "operatingsystems/none/download", {})).status, 404);
});

t.test("waiting for a download is no problem until it fails, though the machine doesn't ask again", async (t) => {
  let answer;
  const answering = new Promise((resolve) => (answer = resolve));
  const upstream = createServer((_request, response) => void answering.then(() => response.writeHead(404).end()));
  await once(upstream.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => upstream.close().closeAllConnections());
  const mirrors = { "https://example.test": `http://127.0.0.1:${upstream.address().port}` };
  const site = await serveDiscovery(t, "", { config: { mirrors } });
  await site.apply([
    { ...MINE, image: { url: "https://example.test/mine.raw", sha256: "0".repeat(64) } },
    { kind: "Machine", name: "m1", macs: [nthMac(1)] },
  ]);
  const target = targetOn(site, nthMac(1));
  await target.install();
  t.match((await target.netboot()).waits, "looking up mine");
  const row = async () => (await site.get("fleet")).items[0];
  t.has(await row(), { awaitsSystem: true, problem: undefined });

  answer();
  t.match(await eventually(async () => (await row()).problem), /^mine for x86_64: .*404/);
  site.advance(3_600_000);
  t.match(await row(), { awaitsSystem: undefined, problem: /404/ }, "a listing doesn't try again");
});

t.test("an edit's preview names a workflow that it brings and that skips the look", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  const rule = (name, priority, match, workflow) => ({ kind: "Rule", name, priority, match, workflow });
  const wipes = async (edit) => (await site.api("POST", "machines/m/preview", edit)).body.overwrittenBy;
  await site.apply([
    { kind: "Workflow", name: "wipes", overwrite: true, steps: [BOOT] },
    { kind: "Workflow", name: "looks", steps: [BOOT] },
    { kind: "Machine", name: "m", macs: [nthMac(1)] },
    rule("scratch", 0, { "labels.use": "scratch" }, "wipes"),
    rule("web", 0, { "labels.use": "web" }, "looks"),
  ]);
  await site.api("PUT", "claims/pool", { count: 2, match: { "labels.pool": "x" }, workflow: "wipes" });
  const scratch = { labels: { use: "scratch" } };
  t.equal(await wipes(scratch), "wipes");
  t.equal(await wipes({ labels: { use: "web" } }), undefined);
  t.equal(await wipes({ labels: { pool: "x" } }), "wipes", "by a claim that waits");
  t.equal(await wipes({ ...scratch, hold: true }), undefined);

  for (const workflow of ["looks", "wipes"]) {
    await site.apply([rule("large", 9, { memory: { min: "64GiB" } }, workflow)]);
    t.equal(await wipes(scratch), "wipes", `behind a rule that ${workflow} and that inventory may rule out`);
    t.equal(await wipes({ name: "other" }), undefined);
  }
  t.equal((await site.api("POST", "machines/m/preview", { ip: "10.9.9.9" })).status, 400);
  t.has(await site.get("machines/m"), { labels: undefined, hold: undefined });

  await site.api("DELETE", "rules/large");
  await site.api("PATCH", "machines/m", { labels: { pool: "x" }, hold: true });
  t.equal((await site.get("machines/m/explain")).overwrittenBy, "wipes", "so does the warning before an unhold");
});
