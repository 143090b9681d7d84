// The outbox and its scheduler, against mock switches on loopback.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { backupOf, restoreInto } from "../backup/commands.js";
import { send } from "../support/agent.js";
import { serveClaims } from "../support/claims.js";
import { eventually } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { BOOT, pcOn, serveInstall } from "../support/pc.js";
import { PLUG_SECRET, poweredMachine, powerOn, startPlug } from "../support/plug.js";
import { PASSWORD, startRedfish, USER } from "../support/redfish.js";
import { commandsOn } from "../team/support.js";

const numbers = (count) => Array.from({ length: count }, (_, at) => at + 1);
const never = () => new Promise(() => undefined);
/** Longer than the scheduler takes to start what is due. */
const QUIET_MS = 800;

/** Resolves, once the plug has the next request, to the way to let it go on. */
const holdNext = (plug) =>
  new Promise<(value?: unknown) => void>((held) => {
    plug.before = () => {
      plug.before = () => false;
      return new Promise(held);
    };
  });

const onRedfish = ({ url, fingerprint }) => [
  { kind: "Secret", name: "bmc", value: PASSWORD },
  poweredMachine(1, { via: "redfish", url, user: USER, passwordSecret: "bmc", fingerprint }, { provisioned: true }),
];

/** A running, provisioned machine on a plug. */
async function serveOne(t, without = []) {
  const plug = await startPlug(t, { on: [1] });
  const site = await serveClaims(t, [PLUG_SECRET, poweredMachine(1, plug.power(1, without), { provisioned: true })]);
  const power = powerOn(site);
  if (!without.includes("status")) await power.until("m1", ({ state }) => state === "on");
  return { plug, site, power };
}

// They mostly wait.
t.jobs = 4;

t.test("machines start a few at a time, and those on dead switches hold up no other", async (t) => {
  const plugs = await Promise.all(numbers(18).map(() => startPlug(t)));
  const [dead, live] = [plugs.slice(0, 6), plugs.slice(6)];
  for (const plug of dead) plug.before = never;
  const site = await serveClaims(t, [PLUG_SECRET, ...plugs.map((plug, at) => poweredMachine(at + 1, plug.power()))]);
  const power = powerOn(site);
  const asked = performance.now();
  for (const n of numbers(18)) await power.ask(`m${n}`, "on");
  await eventually(() => live.every((plug) => plug.isOn()));
  const starts = live.map(({ times: [time] }) => time - asked).sort((a, b) => a - b);
  t.ok(
    starts.every((ms, at) => ms >= Math.floor(at / 4) * 1000),
    `no more than four a second: ${starts.map(Math.round)}`,
  );
  t.same(
    dead.map(({ requests }) => requests.length),
    dead.map(() => 1),
    "each dead one is still at its first request",
  );
  t.match(await power.of("m1"), { pending: { action: "on" } });
});

t.test("polls go on beside many dead switches, and beside a dead one with many machines", async (t) => {
  const [live, ...dead] = await Promise.all(numbers(19).map(() => startPlug(t)));
  for (const plug of dead) plug.before = never;
  const powers = [...dead.map((plug) => plug.power()), dead[0].power(2), live.power()];
  const site = await serveClaims(t, [PLUG_SECRET, ...powers.map((power, at) => poweredMachine(at + 1, power))]);
  await powerOn(site).until("m20", ({ state }) => state === "off");
  live.press();
  site.advance(301_000);
  await powerOn(site).until("m20", ({ state }) => state === "on");
  await eventually(() => dead.every(({ requests }) => requests.length > 0));
  const { items } = await site.get("fleet");
  t.same(
    items.flatMap(({ power }) => power.failure ?? []),
    [],
    "no request to a dead one has timed out yet",
  );
});

t.test("a wrong password is sent once, for all the machines of a switch, its polls and a restart", async (t) => {
  const plug = await startPlug(t);
  const machines = numbers(4).map((n) => poweredMachine(n, plug.power(n)));
  const site = await serveClaims(t, [{ ...PLUG_SECRET, value: "wrong" }, ...machines]);
  const power = powerOn(site);
  const run = commandsOn(site);
  t.match(await run("power on m1 m2 m3"), {
    code: 1,
    stderr: /m3: it can't be switched on: .* turned down .* isn't tried again until/,
  });
  await site.claim("c", { candidates: "m4" });
  t.match(await power.settled("m4"), { pending: { action: "on", waits: true }, failure: { kind: "credentials" } });
  t.match((await site.status("c")).machines[0].message, /can't be switched on: .* turned down/);
  t.match(await run("get machines"), { stdout: /POWER.*\nm1 .* unknown \(failed\)/ });
  t.match(await run("explain m4"), {
    stdout: /Problems.*turned down.*it is to be switched on for claim "c" once.*Timeline.*! it can't be/s,
  });
  await site.restart();
  site.advance(301_000);
  await sleep(QUIET_MS);
  t.equal(plug.wrongLogins, 1);

  t.match(await commandsOn(site)("power status m1 m2 m3"), { code: 1 });
  t.equal(plug.wrongLogins, 2, "asking again is worth one try, however many machines are named");

  await site.apply(PLUG_SECRET);
  await power.until("m4", ({ state, pending }) => state === "on" && !pending);
  await power.until("m1", ({ state, failure }) => state === "off" && !failure);
  t.same(plug.changes, ["4 on"], "the claim waited, and the person's order was given up");
});

t.test("a cycle of a switch that is away is given up, and doesn't happen when that returns", async (t) => {
  const { plug, site, power } = await serveOne(t);
  plug.status = 503;
  plug.requests.length = 0;
  await power.ask("m1", "cycle");
  t.match(await power.settled("m1"), {
    state: "unknown",
    pending: undefined,
    failure: { action: "cycle", kind: "unreachable" },
  });
  t.equal(plug.requests.length, 4);
  t.equal(site.events("power-failed").length, 1);
  plug.status = undefined;
  site.advance(301_000);
  t.match(await power.until("m1", ({ state }) => state === "on"), { failure: { action: "cycle" } });
  t.same(plug.changes, []);
});

t.test("a cycle whose switch goes away after `off` ends when that returns", async (t) => {
  const { plug, site, power } = await serveOne(t);
  plug.after = (verb) => verb === "off" && (plug.status = 503);
  await power.ask("m1", "cycle");
  t.match(await power.settled("m1"), { pending: { action: "on", waits: true }, failure: { action: "cycle" } });
  plug.status = undefined;
  site.advance(301_000);
  await power.until("m1", ({ pending }) => !pending);
  t.same(plug.changes, ["1 off", "1 on"]);
});

for (const action of ["off", "cycle"])
  t.test(`after a long outage, \`${action}\` doesn't cut a machine again that somebody has switched on`, async (t) => {
    const { plug, site, power } = await serveOne(t);
    plug.after = (verb) => verb === "off" && never();
    await power.ask("m1", action);
    await eventually(() => !plug.isOn());
    plug.press();
    site.advance(3_600_000);
    await site.restart();
    t.match(await power.settled("m1"), { state: "on", pending: undefined });
    t.same(plug.changes, ["1 off"]);
    t.match(
      site
        .events("power")
        .map(({ msg }) => msg)
        .join("\n"),
      /no longer to be .*: `off` was sent over 10 minutes ago/,
    );
  });

t.test("a cycle that waits for its switch doesn't stand for one that is asked for later", async (t) => {
  const { plug, power } = await serveOne(t);
  await power.ask("m1", "cycle");
  await power.until("m1", ({ state }) => state === "off");
  plug.status = 400;
  t.match(await power.settled("m1"), { pending: { action: "cycle", waits: true } });
  plug.status = undefined;
  plug.press();
  await power.ask("m1", "cycle");
  await power.settled("m1");
  t.same(plug.changes, ["1 off", "1 off", "1 on"]);
});

t.test("a claim that comes and goes doesn't leave off a machine that a cycle has cut", async (t) => {
  const plug = await startPlug(t, { on: [1] });
  const site = await serveClaims(t, [PLUG_SECRET, poweredMachine(1, plug.power())]);
  const power = powerOn(site);
  plug.after = (verb) => verb === "off" && (plug.status = 400);
  await power.ask("m1", "cycle");
  await power.settled("m1");
  await site.claim("c", { match: {} });
  await power.until("m1", ({ pending }) => pending.by === 'claim "c"' && pending.waits);
  await site.post("claims/c/release");
  plug.status = undefined;
  site.advance(301_000);
  await power.until("m1", ({ pending }) => !pending);
  t.same(plug.changes, ["1 off", "1 on"]);
});

t.test("a password that a poll finds wrong is shown in place of an older failure", async (t) => {
  const { plug, site, power } = await serveOne(t);
  plug.status = 400;
  await power.ask("m1", "cycle");
  t.match(await power.settled("m1"), { failure: { kind: "refused" } });
  await site.apply({ ...PLUG_SECRET, value: "wrong" });
  t.ok(await power.until("m1", ({ failure }) => failure.kind === "credentials"));
});

t.test("a switch with no status is cycled all the same, and one with no `off` fails a reboot", async (t) => {
  const blind = await serveOne(t, ["status"]);
  await blind.power.ask("m1", "cycle");
  t.match(await blind.power.settled("m1"), { state: "unknown", failure: undefined });
  t.same(blind.plug.requests, ["1 off", "1 on"]);

  const { plug, site } = await serveOne(t, ["off"]);
  t.match(await commandsOn(site)("reprovision m1 --reboot"), {
    code: 1,
    stderr: /it is on, and its `power` has no `off`/,
  });
  t.same(plug.changes, []);
});

const INTERRUPTIONS = {
  cancel: (site) => site.post("machines/m1/cancel"),
  hold: (site) => site.api("PATCH", "machines/m1", { hold: true }),
  delete: (site) => site.api("DELETE", "machines/m1"),
  "a netboot of its own": async (site) => site.http((await site.netboot(nthMac(1))).kernel),
  "a whole install": async (site) => site.http((await site.netboot(nthMac(1))).ignition),
};
for (const [name, interrupt] of Object.entries(INTERRUPTIONS))
  t.test(`after ${name}, a reboot that was under way leaves the power alone`, async (t) => {
    const { plug, site } = await serveOne(t);
    await site.apply({ kind: "Rule", name: "all", workflow: "install" });
    const held = holdNext(plug);
    await site.post("machines/m1/reprovision?reboot=true");
    const goOn = await held;
    await interrupt(site);
    goOn();
    await eventually(async () => !(await site.get("fleet")).items[0]?.power.pending);
    site.advance(10_000);
    await sleep(QUIET_MS);
    t.same(plug.changes, []);
  });

t.test("a machine that starts its Run just as its power is cut is still rebooted for it", async (t) => {
  const { plug, site, power } = await serveOne(t);
  await site.apply({ kind: "Rule", name: "all", workflow: "install" });
  plug.before = async (verb) => void (verb === "off" && (await site.netboot(nthMac(1))));
  await site.post("machines/m1/reprovision?reboot=true");
  await power.settled("m1");
  t.same([plug.changes, site.events("power").at(-1).msg], [["1 off", "1 on"], "it was rebooted"]);
});

t.test("cancel brings back the power that a cycle has cut", async (t) => {
  const { plug, site, power } = await serveOne(t);
  await power.ask("m1", "cycle");
  await power.until("m1", ({ state }) => state === "off");
  await site.post("machines/m1/cancel");
  await power.settled("m1");
  t.same(plug.changes, ["1 off", "1 on"]);
  t.equal((await site.api("POST", "machines/m1/cancel")).status, 409);
});

t.test("a claim that is released before its turn switches nothing on", async (t) => {
  const plug = await startPlug(t);
  const held = holdNext(plug);
  const site = await serveClaims(t, [PLUG_SECRET, poweredMachine(1, plug.power())]);
  const goOn = await held;
  await site.claim("c", { match: {} });
  await site.post("claims/c/release");
  goOn();
  await powerOn(site).settled("m1");
  t.same(plug.changes, []);
});

for (const flags of [[], ["--no-quarantine"]])
  t.test(`restore ${flags} keeps \`power\`, and replays no action`, async (t) => {
    const { plug, site, power } = await serveOne(t);
    const held = holdNext(plug);
    await power.ask("m1", "cycle");
    const goOn = await held;
    const [backup, data] = ["backup.gz", "data"].map((name) => join(folderWith(t), name));
    writeFileSync(backup, await backupOf(site));
    goOn();
    await power.settled("m1");
    t.match(await restoreInto(data, backup, ...flags), { code: 0 });
    await site.restart({ data });
    t.match(await power.until("m1", ({ state }) => state === "on"), { pending: undefined });
    t.same(plug.changes, ["1 off", "1 on"]);
    t.equal((await site.api("DELETE", "secrets/plug")).status, 409);
  });

t.test("the commands ask before they cut, and change nothing if a machine has no power", async (t) => {
  const { plug, site } = await serveOne(t);
  await site.apply([
    poweredMachine(2, undefined),
    { kind: "OperatingSystem", name: "own", image: { url: "os/initrd.img" }, configure: "cloud-init" },
  ]);
  const run = commandsOn(site);
  for (const verb of ["off", "cycle"])
    t.match(await run(`power ${verb} m1`), { code: 1, stderr: /cuts the power.*give --yes/s });
  for (const line of ["power off m1 m2 --yes", "reprovision m1 m2 --reboot", "run install m1 m2 --force --reboot"])
    t.match(
      await run(line),
      { code: 1, stdout: /^$/, stderr: /m2: neither the machine nor a Rule gives `power`/ },
      line,
    );
  t.match(await run("power on m3"), { code: 3 });
  t.match(await run("power reset m1"), { code: 2 });
  t.match(await run("install own --reboot"), { code: 1, stderr: /needs a machine's name/ });
  t.same([plug.changes, await site.runs("m1"), (await site.machine("m1")).consent], [[], [], undefined]);

  t.match(await run(`power status m1 ${nthMac(1)}`), { code: 0, stdout: /^m1: on\n$/ });
  t.match(await run("power off m1 --yes"), { code: 0, stdout: /^m1: off\n$/ });
  t.match(await run("run install m1 --force --reboot"), { code: 0, stdout: /it runs .*\nm1: on\n$/ });
  t.same(plug.changes, ["1 off", "1 on"]);
  t.match(await run("describe machine m1"), { stdout: /Power:?\n +it is on \(by http\)/ });
});

t.test("a BMC that can't set the next boot still has its machine switched on again", async (t) => {
  const intercept = ({ method }, response) => method === "PATCH" && response.writeHead(400).end();
  const bmc = await startRedfish(t, { power: "On", intercept });
  const site = await serveClaims(t, onRedfish(bmc));
  const rebooted = await commandsOn(site)("reprovision m1 --reboot");
  t.match(rebooted, { code: 0, stdout: /m1: on\n$/, stderr: /m1: it can't be set to boot from the network: / });
  t.same(bmc.system.resets, ["ForceOff", "On"]);
});

t.test("each netboot of an install has its one-time override, and the last boot is from the disk", async (t) => {
  const bmc = await startRedfish(t, { power: "On" });
  const steps = [
    { do: "script", run: "true" },
    { ...BOOT, until: "ignition" },
  ];
  const site = await serveInstall(t, { steps });
  await site.apply(onRedfish(bmc));
  const [power, pc, { system }] = [powerOn(site), pcOn(site, nthMac(1)), bmc];
  await site.post("machines/m1/reprovision?reboot=true");
  await power.settled("m1");
  t.same([system.resets, system.boots], [["ForceOff", "On"], ["Pxe"]]);

  const isArmed = () => system.boot.BootSourceOverrideEnabled === "Once";
  const step = await pc.discover("script");
  await eventually(isArmed);
  // Once for the look and once for the script, unless those came together.
  await power.settled("m1");
  await sleep(QUIET_MS);
  await power.settled("m1");
  // As an IPMI override lapses during a long step.
  system.boot.BootSourceOverrideEnabled = "Disabled";
  await send(`${step.url}/done`);
  t.equal((await pc.poll()).action, "reboot");
  await eventually(isArmed);
  await power.settled("m1");

  system.boot.BootSourceOverrideEnabled = "Disabled";
  t.equal(await pc.powerOn(), "installed");
  await sleep(QUIET_MS);
  await eventually(() => bmc.sessions.size === 0);
  t.notOk(isArmed());
  t.same(system.resets, ["ForceOff", "On"]);
});
