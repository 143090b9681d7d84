// Ways to an install that nobody asked for, or to a wrong record. Each is closed with the look and without it.
import t from "tap";
import { runOn } from "../backup/commands.js";
import { eventually } from "../support/daemon.js";
import { DISCOVER, ip, ipxe, nthMac, pxe, request, REQUEST } from "../support/dhcp-client.js";
import { BOOT, disk, nthUuid, pcOn, serveInstall } from "../support/pc.js";

const [A, B, C] = [1, 2, 3].map(nthMac);
const ZERO = "00000000-0000-0000-0000-000000000000";
const declared = (name, mac, fields = {}) => ({ kind: "Machine", name, macs: [mac], ...fields });

function eitherWay(title, test, { workflow = {}, ...options } = {}) {
  t.test(title, async (t) => {
    for (const overwrite of [false, true])
      await t.test(`overwrite: ${overwrite}`, async (t) =>
        test(t, await serveInstall(t, { ...workflow, overwrite }, options)),
      );
  });
}

eitherWay("a machine that is declared by one NIC and netboots by another is installed once", async (t, site) => {
  await site.apply(declared("m", A));
  const hardware = { uuid: nthUuid(1), nics: [{ mac: A }, { mac: B }] };
  const outcomes = [];
  for (const mac of [B, A, B, A]) outcomes.push(await pcOn(site, mac, hardware).powerOn());
  t.same(outcomes.sort(), ["disk", "disk", "disk", "installed"]);
});

eitherWay(
  "a DISCOVER with another UUID, or none worth the name, doesn't unguard a machine's other NICs",
  async (t, site) => {
    const hardware = { uuid: nthUuid(1) };
    await pcOn(site, A, hardware).powerOn();
    for (const [index, uuid] of [nthUuid(2), ZERO].entries()) {
      t.equal(await pcOn(site, A, { uuid }).powerOn(), "disk");
      t.equal(await pcOn(site, nthMac(10 + index), hardware).powerOn(), "disk", uuid);
    }
  },
);

t.test(
  "boards that share a UUID are separate machines, if it is a known one or their inventories say so",
  async (t) => {
    const site = await serveInstall(t);
    const uuids = ["03020100-0504-0706-0809-0a0b0c0d0e0f", "10000000-0000-8000-0040-000000000000", nthUuid(1)];
    for (const [index, uuid] of uuids.entries())
      for (const mac of [10, 20].map((base) => nthMac(base + index)))
        t.equal(await pcOn(site, mac, { uuid }).powerOn(), "installed", `${uuid} ${mac}`);
    const withSystem = pcOn(site, C, { uuid: nthUuid(1), disks: [disk("system")] });
    t.same([await withSystem.powerOn(), await withSystem.state()], ["disk", "Unapproved"]);
  },
);

eitherWay("consent stays with the hardware when an adapter is moved", async (t, site) => {
  const server = pcOn(site, A, { uuid: nthUuid(1) });
  const laptop = pcOn(site, A, { uuid: nthUuid(2), disks: [disk("system")] });
  await server.powerOn();
  await server.act("reprovision");
  t.same([await laptop.powerOn(), await laptop.state()], ["disk", "Occupied"]);
  await laptop.act("reprovision");
  t.equal(await laptop.powerOn(), "installed", "until somebody who was told of it says so again");
});

eitherWay(
  "diagnostics never make a machine whose callback was lost count as blank",
  async (t, site) => {
    await site.api("DELETE", "rules/all");
    await site.apply({ kind: "Workflow", name: "diag", provisions: false, steps: [{ do: "script", run: "true" }] });
    const pcs = [A, B].map((mac) => pcOn(site, mac));
    for (const pc of pcs) {
      await pc.netboot();
      await pc.act("run", { workflow: "install" });
      t.equal(await pc.powerOn(), "installed");
    }
    site.advance(2 * 3_600_000);
    await site.apply({ kind: "Rule", name: "all", workflow: "install" });
    for (const pc of pcs) {
      await eventually(async () => (await pc.state()) === "Failed");
      await pc.act("run", { workflow: "diag" });
      await pc.script("fail");
      await pc.act("retry");
      await (pc.mac === A ? pc.script("done") : pc.act("cancel"));
      t.match(await pc.status(), { disk: "probablyInstalled", available: false });
      t.equal((await pc.netboot()).file, "");
    }
  },
  { workflow: { steps: [{ ...BOOT, until: "callback" }] } },
);

eitherWay("a Run that is cancelled, or has timed out, serves no kernel and no config", async (t, site) => {
  await site.apply([declared("m", B), { kind: "Claim", name: "c", candidates: ["m"], workflow: "install" }]);
  for (const mac of [A, B, C]) {
    const pc = pcOn(site, mac);
    const { kernel, ignition } = await pc.toInstaller();
    if (mac === B) await site.http(kernel);
    await (mac === C ? site.advance(61 * 60_000) : pc.act("cancel"));
    await eventually(async () => (await pc.state()) === "Failed");
    t.equal((await site.http(kernel)).status, 404, "kernel");
    t.equal((await site.http(ignition)).status, 404, "config");
    t.equal((await pc.status()).disk === "touched", mac === B, "an install that had begun is recorded");
  }
});

eitherWay("a script that was fetched binds nobody once its rule is gone", async (t, site) => {
  const [rebooting, loading] = [A, B].map((mac) => pcOn(site, mac));
  await rebooting.toInstaller();
  const { kernel } = await loading.toInstaller();
  const disabled = { kind: "Rule", name: "all", workflow: "install", enabled: false };
  t.same((await site.api("POST", "apply?dryRun=true", disabled)).body.provisions, []);
  await site.apply(disabled);
  t.equal((await rebooting.netboot()).kernel, undefined);
  t.equal((await site.http(kernel)).status, 404);
  t.same(await loading.history(), ["install Cancelled"]);
});

eitherWay(
  "a reprovision is taken back by cancel, or by `provisioned: true`, until the disk is touched",
  async (t, site) => {
    const spec = declared("m", A, { provisioned: true });
    await site.apply(spec);
    const pc = pcOn(site, A, { disks: [disk("system")] });
    const ways = {
      cancel: () => pc.act("cancel"),
      async "cancel after the script"() {
        const { kernel } = await pc.netboot();
        await pc.act("cancel");
        t.equal((await site.http(kernel)).status, 404);
      },
      apply: async () => t.match(await site.apply(spec), { results: [{ result: "updated" }] }),
    };
    for (const [way, takeBack] of Object.entries(ways)) {
      t.match(await pc.act("reprovision"), { body: { status: { consent: "reprovision", disk: "installed" } } });
      await takeBack();
      t.same([await pc.state(), await pc.powerOn()], ["Provisioned", "disk"], way);
    }
    await pc.act("reprovision");
    await site.http((await pc.netboot()).kernel);
    t.match(await site.apply(spec), { results: [{ result: "unchanged" }] }, "the same file doesn't stop a write");
    await pc.act("cancel");
    t.match(await pc.status(), { state: "Failed", disk: "touched" });
  },
);

eitherWay("a held machine never polls, and comes back held if it is deleted", async (t, site) => {
  const hardware = { uuid: nthUuid(1) };
  const pc = pcOn(site, A, hardware);
  await pc.toInstaller();
  await site.apply(declared("m", A, { hold: true }));
  t.equal((await pc.netboot()).file, "");
  t.match((await site.api("DELETE", "machines/m")).body.note, /registered as held/);
  t.equal(await pcOn(site, B, hardware).powerOn(), "disk", "its other NIC");
  t.same([await pc.powerOn(), await pc.state()], ["disk", "Held"]);
});

eitherWay(
  "on a proxy network, somebody's PC is no claim's, boots its disk, and isn't told how to erase itself",
  async (t, site) => {
    const offered = () => site.dhcp.ask({ type: DISCOVER, mac: A, options: ipxe() }, { wait: 150 });
    t.equal(await offered(), undefined);
    const script = await eventually(async () => (await site.http(`/boot/${A}/script.ipxe`)).text);
    t.match(script, /booting from disk/);
    t.notMatch(script, /approve|reprovision/);

    await site.api("DELETE", "rules/all");
    await site.restart({ enrollment: "open" });
    await site.apply({ kind: "Claim", name: "any", match: {}, workflow: "install" });
    t.match((await site.get("claims/any")).status, { phase: "Pending", reasons: [/0 that fit/, /proxy network/] });
    t.equal(await offered(), undefined, "nor does it wait for the claim");
    await site.post(`machines/${A}/approve`);
    t.equal((await site.get("claims/any")).status.phase, "Bound");
  },
  { network: { mode: "proxy" }, config: { enrollment: "approve" } },
);

eitherWay(
  "on a proxy network, a boot script goes only to the address that its MAC has",
  async (t, site) => {
    await site.dhcp.ask({ type: DISCOVER, mac: A, options: pxe() });
    const statusFrom = async (from) => (await site.http(`/boot/${A}/script.ipxe`, { from })).status;
    t.equal(await statusFrom("127.0.0.66"), 403);
    t.match(await site.get(`machines/${A}`), { status: { state: "Pending" } });
    site.dhcp.send(request({ type: REQUEST, mac: A, options: { 50: ip("127.0.0.50"), 54: ip("127.0.0.254") } }));
    await eventually(async () => (await statusFrom("127.0.0.50")) === 200);
    t.equal(await statusFrom("127.0.0.66"), 403);
  },
  { network: { mode: "proxy" } },
);

eitherWay("a pretend machine never stands in for a real one", async (t, site) => {
  await site.apply(declared("real", A));
  t.match(await runOn(site, "simulate", "--mac", A), { code: 1, stderr: /"real", which is real/ });
  t.ok(await site.dhcp.silence({ type: DISCOVER, mac: A, options: { ...pxe(), 61: "\0bootsmith-simulate" } }));
  t.match(await site.get("machines/real"), { status: { state: "Idle", netbooted: false } });

  t.match(await runOn(site, "simulate", "--mac", B), { code: 0 });
  t.match(await site.get(`machines/${B}`), { status: { state: "Provisioned", simulated: true } });
  const real = pcOn(site, B);
  t.same(
    [await real.powerOn(), (await real.status()).simulated],
    ["installed", undefined],
    "the real one starts afresh",
  );

  await site.api("DELETE", "rules/all");
  await runOn(site, "simulate", "--mac", C);
  await site.apply({ kind: "Claim", name: "real", candidates: [C] });
  t.match((await site.get("claims/real")).status, { phase: "Pending", reasons: [/needs/, /is a pretend machine/] });
  await site.apply({ kind: "Claim", name: "pretend", match: { simulated: true } });
  t.equal((await site.get("claims/pretend")).status.phase, "Bound");
  await site.apply(declared("arrived", C));
  t.match((await site.get("claims/real")).status, { machines: [{ name: "arrived" }] });
  t.match((await site.get("claims/pretend")).status, { phase: "Pending" });
});

eitherWay("a machine's status and explain agree on its next boot", async (t, site) => {
  const pc = pcOn(site, A);
  const agreed = async () => {
    const [{ items }, { nextBoot }] = [await site.get("machines"), await site.get(`machines/${A}/explain`)];
    t.same(items[0].status.nextBoot, nextBoot);
    return nextBoot;
  };
  await site.apply([
    declared("m", A),
    { kind: "Claim", name: "c", match: {}, workflow: "install", providers: ["vault"] },
  ]);
  await agreed();
  t.match((await pc.toInstaller()).waits, /vault is Pending/);
  t.match(await agreed(), { action: "wait" });

  await site.api("PUT", "claims/c/providers/vault", { values: {} });
  const [member] = (await site.get("claims/c")).status.machines;
  t.same(
    [member.providers[0].state, member.message],
    ["Ready", undefined],
    "a Ready provider isn't said to be Pending",
  );
  await site.apply({ kind: "BootProfile", name: "linux", kernel: "os/absent" });
  t.match(await agreed(), { action: "wait", reason: /os\/absent/ });
  await site.apply({ kind: "BootProfile", name: "linux", kernel: "os/vmlinuz", ignition: "node" });
  await site.http((await pc.netboot()).kernel);
  t.match(await agreed(), { action: "wait", reason: /rebooted/ });
});
