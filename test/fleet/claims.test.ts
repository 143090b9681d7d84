import t from "tap";
import { GiB, machineOn, send, uuidOption } from "../support/agent.js";
import { pool, printing, serveClaims } from "../support/claims.js";
import { eventually } from "../support/daemon.js";
import { DISCOVER, nthMac, pxe } from "../support/dhcp-client.js";

const ALL = { kind: "Rule", name: "all", workflow: "install" };
const DISCOVERY = { assets: { "discovery/x86_64/vmlinuz": "kernel", "discovery/x86_64/initrd.img": "initrd" } };
const names = ({ items }) => items.map(({ name }) => name);

t.test("a machine says why it isn't available", async (t) => {
  const [free, held, provisioned, failing, claimed, booting] = pool(6);
  const site = await serveClaims(
    t,
    [
      ...[free, { ...held, hold: true }, { ...provisioned, provisioned: true }, claimed, booting],
      { ...failing, hardwareProfile: "big" },
      { kind: "HardwareProfile", name: "big", expect: { memory: "64GiB" } },
      { ...ALL, match: { name: "m6" } },
      { kind: "Claim", name: "c", candidates: ["m5"] },
    ],
    { config: { enrollment: "approve" } },
  );
  await site.api("PUT", "machines/m4/inventory", { memory: GiB });
  await site.dhcp.lease(nthMac(6), pxe());
  await site.dhcp.lease(nthMac(7));
  t.same(
    (await site.get("machines")).items.map(({ status }) => [status.available, ...status.reasons]),
    [
      [false, "isn't approved", "was never declared and has never netbooted"],
      [true],
      [false, "is held"],
      [false, "is in use: it is provisioned"],
      [false, 'fails hardware profile "big": memory is 1 GiB, expected 64 GiB'],
      [false, 'is claimed by "c"'],
      [false, 'is in an open Run of workflow "install"'],
    ],
  );
  t.same(names(await site.get("machines?available=true")), ["m1"]);
  t.equal((await site.get("machines?available=false")).items.length, 6);
});

t.test("a claim gets all its machines or none, says why, and binds by itself, oldest first", async (t) => {
  const site = await serveClaims(t, pool(4, { labels: { pool: "ci" } }));
  for (const [name, memory] of [
    ["m1", 8],
    ["m2", 16],
    ["m3", 16],
  ])
    await site.api("PUT", `machines/${name}/inventory`, { memory: memory * GiB });
  const big = { match: { "labels.pool": "ci", memory: { min: "16GiB" } } };
  t.strictSame(await site.claim("first", { count: 3, ...big }), {
    phase: "Pending",
    reasons: [
      "it needs 3 machines, and 2 that fit are available",
      "m1 doesn't fit: memory is 8 GiB, expected at least 16 GiB",
      "m4 has no inventory yet to show that it fits",
    ],
    machines: [],
  });
  t.match(await site.claim("one", { candidates: ["m1", "m3", "m2"], ...big }), {
    phase: "Bound",
    machines: [{ name: "m3", ignition: "Ready" }],
  });
  await site.claim("second", { count: 3, ...big });
  await site.restart();
  await site.api("PUT", "machines/m4/inventory", { memory: 16 * GiB });
  t.match((await site.status("first")).reasons, [/2 that fit/, 'm3 is claimed by "one"']);
  await site.post("claims/one/release");
  t.same([(await site.holders("first")).length, await site.holders("second")], [3, []]);
  await site.api("DELETE", "claims/first");
  t.match(await site.status("second"), { phase: "Bound" });
});

t.test("growing keeps each index, and a machine that is released isn't replaced", async (t) => {
  const site = await serveClaims(t, pool(4));
  const spec = (count) => ({ count, match: {} });
  await site.claim("c", spec(2));
  t.match(await site.claim("c", spec(5)), {
    phase: "Pending",
    reasons: [/needs 3 machines more/],
    machines: { length: 2 },
  });
  await site.claim("c", spec(3));
  t.match(await site.api("PUT", "claims/c", spec(2)), { status: 400, body: { message: /--machine/ } });
  t.match(await site.api("POST", "claims/c/release", { machine: "m4" }), { status: 409 });
  await site.api("POST", "claims/c/release", { machine: nthMac(1) });
  t.match(await site.claim("c", spec(3)), { phase: "Bound", reasons: [/won't be replaced/] });
  t.same(await site.holders("c"), ["1:m2", "2:m3"]);
  await site.claim("c", spec(4));
  t.same(await site.holders("c"), ["1:m2", "2:m3", "3:m1", "4:m4"]);

  await site.post("claims/c/release");
  t.strictSame(await site.claim("c", spec(1)), { phase: "Released", reasons: [], machines: [] }, "it isn't revived");
});

t.test("no change to a claim installs a machine that it wasn't meant for", async (t) => {
  const site = await serveClaims(t, pool(4));
  const grown = (count) => site.claim("grown", { count, match: { name: ["m1", "m2"] }, workflow: "install" });
  await grown(2);
  await site.install(2);
  await grown(3);
  await site.api("POST", "claims/grown/release", { machine: "m2" });
  t.same(await site.holders("grown"), ["0:m1"], "a claim that is growing doesn't take back what it released");

  await site.claim("moved", { candidates: "m3" });
  for (const elsewhere of [{ candidates: "m4" }, { match: { name: "m4" } }]) {
    const { body } = await site.api("PUT", "claims/moved", { ...elsewhere, workflow: "install" });
    t.match(body.message, /still holds m3/);
  }

  await site.apply({ ...pool(3)[2], provisioned: true });
  await site.claim("next", { candidates: "m3", workflow: "install" });
  await site.api("DELETE", "claims/moved");
  t.match(await site.status("next"), { phase: "Pending" }, "release doesn't undo a declaration");
  for (const number of [2, 3]) t.equal((await site.netboot(nthMac(number))).file, "");
});

t.test("a claim's status says what each machine waits for, and follows a change of workflow", async (t) => {
  const booting = (name, bootProfile, provisions) => ({
    kind: "Workflow",
    overwrite: true,
    name,
    provisions,
    steps: [{ do: "boot", bootProfile }],
  });
  const site = await serveClaims(t, [
    ...[...pool(1), booting("look", "linux", false), booting("broken", "none", true)],
    { kind: "BootProfile", name: "none", kernel: "missing" },
  ]);
  const after = async (workflow) => (await site.claim("c", { match: {}, workflow })).machines[0];
  await after("look");
  await site.install(1);
  await after("broken");
  await site.netboot(nthMac(1));
  t.match(await after("broken"), { run: "Pending", message: /missing isn't in the assets/ });
  await after("install");
  await site.install(1);
  t.match(await after("install"), { run: "Succeeded", message: undefined });
  t.match(await after("look"), { run: "Pending", message: /reprovision/ });
  t.equal((await site.netboot(nthMac(1))).file, "");
});

t.test("release ends the Run and its token, and leaves the disk to the next claim alone", async (t) => {
  const site = await serveClaims(t, [...pool(1), printing("who", "{{ .claim.name }}")]);
  const spec = { candidates: "m1", workflow: "install", ignition: "who" };
  await site.claim("a", spec);
  const { ignition } = await site.netboot(nthMac(1));
  await site.apply(ALL);
  await site.post("claims/a/release");
  t.equal((await site.http(ignition)).status, 404);
  t.match(await site.runs("m1"), [{ cause: "claim", claim: "a", status: { state: "Cancelled" } }]);
  t.match(await site.machine("m1"), { state: "Released", available: true, nextBoot: { action: "disk" } });
  t.equal((await site.netboot(nthMac(1))).file, "");

  await site.claim("b", spec);
  t.equal(await site.install(1), "b");
  t.match(await site.status("b"), { machines: [{ run: "Succeeded" }] });
  t.equal((await site.netboot(nthMac(1))).file, "", "it is installed once");
  t.match(await site.api("DELETE", "machines/m1"), { status: 409, body: { message: /claimed by "b"/ } });
  t.match(await site.api("DELETE", "templates/who"), { status: 409, body: { message: /Claim "a", Claim "b"/ } });
  await site.api("DELETE", "claims/b");
  await site.claim("reserve", { candidates: "m1" });
  t.equal((await site.netboot(nthMac(1))).file, "", "a claim that only reserves runs nothing");
});

t.test("a machine is available again only after onRelease has succeeded", async (t) => {
  const erase = { kind: "Workflow", name: "erase", steps: [{ do: "wipe", disk: "{{ .vars.disk }}" }] };
  const site = await serveClaims(t, [...pool(1), erase, ALL], DISCOVERY);
  await site.claim("a", { candidates: "m1", workflow: "install", onRelease: "erase", vars: { disk: "/dev/sda" } });
  await site.install(1);
  await site.api("DELETE", "claims/a");
  t.match(await site.claim("b", { candidates: "m1" }), { phase: "Pending", reasons: { 1: /"erase"/ } });
  t.match(await site.api("DELETE", "workflows/erase"), { status: 409 });

  const machine = machineOn(site, nthMac(1));
  await send(`${(await machine.discover("wipe")).url}/fail`);
  t.match(await site.status("b"), { phase: "Pending" });
  await site.post("machines/m1/retry");
  t.match(await machine.work(), { action: "reboot" });
  await eventually(async () => (await site.status("b")).phase === "Bound");
  t.same(await machine.history(), ["install Succeeded", "erase Failed", "erase Succeeded"]);
});

t.test("rules that provision keep off a machine that is claimed or wanted, and the others come first", async (t) => {
  const site = await serveClaims(
    t,
    [
      ...[ALL, { kind: "Rule", name: "hello", workflow: "hello", priority: -1 }],
      { kind: "Workflow", name: "hello", steps: [{ do: "script", run: "true" }] },
      { kind: "Claim", name: "c", count: 2, match: { memory: { min: "8GiB" } }, workflow: "install" },
    ],
    DISCOVERY,
  );
  const [first, second, small] = [8, 8, 4].map((memory, at) =>
    machineOn(site, nthMac(at + 1), { memory: memory * GiB }),
  );
  t.match(await first.discover(), { action: "wait", reason: 'it fits claim "c", which is Pending' });
  t.match(await small.discover(), { action: "reboot" });
  t.match(await small.lastRun(), { workflow: "install", cause: "rule" });
  await second.discover();
  await eventually(async () => (await first.work()).action === "reboot");
  t.same(await first.history(), ["inventory Succeeded", "hello Succeeded", "install Pending"]);
  t.match(await first.lastRun(), { cause: "claim" });
  t.match(await site.api("POST", `machines/${first.mac}/run`, { workflow: "install" }), { status: 409 });
});

t.test("a Pending claim doesn't take a diskless machine out of service", async (t) => {
  const live = { kind: "Workflow", name: "default", repeat: "always", steps: [{ do: "boot", bootProfile: "linux" }] };
  const site = await serveClaims(t, [...pool(1), live]);
  await site.install(1);
  t.match(await site.claim("c", { match: {} }), { phase: "Pending", reasons: { 1: /diskless/ } });
  t.equal(await site.install(1), "m1");
});

t.test("the match is checked again when the claim's Run takes inventory", async (t) => {
  const steps = [{ do: "inventory" }, { do: "boot", bootProfile: "linux" }];
  const site = await serveClaims(t, [...pool(1), { kind: "Workflow", name: "w", steps }], DISCOVERY);
  await site.api("PUT", "machines/m1/inventory", { memory: 16 * GiB });
  await site.claim("c", { match: { memory: "16GiB" }, workflow: "w" });
  await machineOn(site, nthMac(1)).discover();
  t.match((await site.status("c")).machines, [{ run: "Failed", message: /no longer fits claim "c": memory is 8 GiB/ }]);
});

t.test("a claimed machine keeps its address, even one that it has yet to ask for", async (t) => {
  const site = await serveClaims(t, pool(2), { network: { range: "127.0.0.100-127.0.0.101" } });
  const seen = (await site.dhcp.lease(nthMac(1))).yiaddr;
  const { machines } = await site.claim("c", { count: 2, match: {} });
  t.equal(machines[0].ip, seen);
  site.advance(7 * 86_400_000);
  await site.restart();
  t.ok(await site.dhcp.silence({ type: DISCOVER, mac: nthMac(9) }), "nobody else is offered either");
  for (const number of [2, 1]) t.equal((await site.dhcp.lease(nthMac(number))).yiaddr, machines[number - 1].ip);
  const [, second] = pool(2, { ip: seen });
  t.match(await site.api("POST", "apply", second), { status: 400, body: { message: /belongs to Machine "m1"/ } });

  await site.post("claims/c/release");
  site.advance(7 * 86_400_000);
  t.ok((await site.dhcp.lease(nthMac(9))).yiaddr);
});

t.test("two NICs of one machine aren't claimed as two machines", async (t) => {
  const site = await serveClaims(t, []);
  const uuid = uuidOption("0a1b2c3d-1111-2222-3333-444455556666");
  for (const number of [1, 2]) await site.dhcp.lease(nthMac(number), { ...pxe(), ...uuid });
  t.match(await site.claim("both", { count: 2, match: {} }), { phase: "Pending" });
  t.match(await site.claim("one", { match: {} }), { phase: "Bound" });
  t.match(await site.claim("other", { match: {} }), { phase: "Pending" });
});

t.test("declaring a claimed machine keeps its claim", async (t) => {
  const site = await serveClaims(t, []);
  for (const number of [1, 2, 3]) await site.dhcp.lease(nthMac(number), pxe());
  await site.claim("c", { count: 2, candidates: [2, 3].map(nthMac), workflow: "install" });
  const declare = (...numbers) =>
    site.api("POST", "apply", { kind: "Machine", name: "web", macs: numbers.map(nthMac) });
  t.match(await declare(2, 3), { status: 400, body: { message: /is claimed/ } });
  await declare(1, 2);
  t.match(await site.holders("c"), ["0:web"]);
  t.match(await site.machine("web"), { claim: "c", nextBoot: { action: "run" } });
});

t.test("a claim's faults are refused by field, and a likely slip is pointed out", async (t) => {
  const site = await serveClaims(t, pool(1));
  for (const [spec, message] of [
    [{}, /match: is required unless there are candidates/],
    [{ count: 0, match: {} }, /count: must be at least 1/],
    [{ count: 2, candidates: ["m1", "m1"] }, /count: is more than the 1 candidates/],
    [{ match: { memroy: 1 } }, /Did you mean "memory"/],
    [{ match: {}, workflow: "instal" }, /Did you mean "install"/],
    [{ match: {}, onRelease: "none" }, /onRelease: Workflow "none" doesn't exist/],
    [{ match: {}, providers: ["static", { name: "static" }] }, /providers\[1\].name: "static" is listed twice/],
    [{ match: {}, providers: [{ name: "networking", spec: { gatway: "10.0.0.1" } }] }, /spec.gatway: .*"gateway"/],
    [{ match: {}, providers: [{ name: "d", type: "storage", spec: { where: { sise: 1 } } }] }, /spec.where.sise/],
  ]) {
    t.match(await site.api("PUT", "claims/c", spec), { status: 400, body: { message } });
  }
  t.same(names(await site.get("claims")), []);
  const { warnings } = await site.apply({
    kind: "Claim",
    name: "c",
    candidates: ["m1", "m9"],
    providers: ["netwroking"],
  });
  t.match(warnings.map(({ message }) => message).sort(), [/Did you mean "networking"/, /no machine is named m9/]);
});
