// A step that may write a disk is handed out only after a look, or with consent.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import t from "tap";
import { send, WRITE_IMAGE } from "../support/agent.js";
import { eventually } from "../support/daemon.js";
import { ipxe, nthMac } from "../support/dhcp-client.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { BOOT, disk, nthUuid, pcOn, serveInstall } from "../support/pc.js";

const MINUTE = 60_000;
const used = (hardware = {}) => ({ disks: [disk("system")], ...hardware });

t.test(
  "a blank machine is installed by itself, one with a system is left alone, and so is the fleet after its data is lost",
  async (t) => {
    const site = await serveInstall(t);
    const blank = pcOn(site, nthMac(1));
    const stick = { disks: [disk(), { ...disk("system", "sdb"), removable: true }] };
    const occupied = pcOn(site, nthMac(2), stick);
    t.equal(await blank.powerOn(), "installed");
    t.same(await blank.history(), ["install Succeeded"]);

    t.equal(await occupied.powerOn(), "disk");
    t.match(await occupied.status(), {
      ...{ state: "Occupied", disk: "occupied", available: false, reasons: [/^is Occupied: sdb holds ext4/] },
      nextBoot: { action: "disk", reason: /sdb holds ext4.*retry .* looks again.*reprovision .* erases it/ },
    });
    t.match((await occupied.lastRun()).status, { state: "Cancelled", message: /sdb holds ext4/ });
    t.equal((await occupied.netboot()).file, "", "it gets no boot file from then on");
    stick.disks.pop();
    await occupied.act("retry");
    t.equal(await occupied.powerOn(), "installed", "retry looks again");

    await site.restart({ data: folderWith(t) });
    await site.apply([
      { kind: "BootProfile", name: "linux", kernel: "os/vmlinuz" },
      { kind: "Workflow", name: "default", steps: [BOOT] },
    ]);
    blank.looks = 0;
    t.same([await blank.powerOn(), await blank.powerOn()], ["disk", "disk"]);
    t.equal(blank.looks, 1, "it is looked at once");
  },
);

t.test("only reprovision, --force and overwrite write over what was found", async (t) => {
  const site = await serveInstall(t);
  const [declared, named, forced, overwritten] = [1, 2, 3, 4].map((n) => pcOn(site, nthMac(n), used()));
  await site.apply({ kind: "Machine", name: "m", macs: [nthMac(1)], labels: { os: "new" } });
  await declared.act("approve");
  await site.api("PUT", "machines/m/inventory", { disks: [{ name: "sda", blank: true }] });
  for (const pc of [declared, named, forced]) t.equal(await pc.powerOn(), "disk");

  await site.apply({ kind: "Workflow", name: "diag", steps: [{ do: "script", run: "true" }] });
  await declared.act("run", { workflow: "diag" });
  await declared.script("done");
  t.same([await declared.state(), (await declared.history()).at(-1)], ["Occupied", "diag Succeeded"]);
  t.match(await declared.act("run", { workflow: "install" }), { status: 409, body: { message: /Occupied.*--force/ } });

  await named.act("reprovision");
  await forced.act("run", { workflow: "install", force: true });
  await site.apply({ kind: "Workflow", name: "install", overwrite: true, steps: [BOOT] });
  for (const pc of [named, forced, overwritten]) {
    pc.looks = 0;
    t.same([await pc.powerOn(), pc.looks, await pc.powerOn()], ["installed", 0, "disk"]);
  }
  t.equal(await declared.powerOn(), "disk", "overwrite doesn't wake a machine that is Occupied");
});

t.test("a disk that can't be read, or a controller with no driver, proves nothing", async (t) => {
  const site = await serveInstall(t);
  const cases = [{ disks: [disk("unreadable")] }, { driverless: true }];
  for (const [index, hardware] of cases.entries()) {
    const pc = pcOn(site, nthMac(index + 1), hardware);
    t.equal(await pc.powerOn(), "disk");
    t.match(await pc.status(), {
      state: "Failed",
      nextBoot: { action: "disk", reason: /reprovision.*overwrite: true/ },
    });
  }
});

t.test("a look lapses after 15 minutes, or with another UUID, but not within the boot that it allowed", async (t) => {
  const site = await serveInstall(t);
  const looked = async (n) => {
    const hardware = { uuid: nthUuid(n) };
    const pc = pcOn(site, nthMac(n), hardware);
    await pc.netboot();
    await pc.work();
    return [pc, hardware] as const;
  };
  const [swapped, hardware] = await looked(1);
  Object.assign(hardware, { uuid: nthUuid(9) }).disks[0].content = "system";
  t.equal(await swapped.powerOn(), "disk");

  const [[away], [slow], [rebooted]] = [await looked(2), await looked(3), await looked(4)];
  const [{ kernel }] = [await slow.netboot(), await rebooted.netboot()];
  site.advance(16 * MINUTE);
  t.equal((await site.http(kernel)).status, 200, "a slow download goes on");
  t.ok((await rebooted.netboot()).discovers, "a new boot is looked at again");
  await eventually(async () => (await away.state()) === "Pending");
  t.same([await away.powerOn(), away.looks], ["installed", 1], "and one that was switched off hasn't failed");
});

t.test("a disk that is filled between the look and the write is seen, since the agent reports again", async (t) => {
  const site = await serveInstall(t, { steps: [WRITE_IMAGE] });
  const pc = pcOn(site, nthMac(1));
  const { url } = await pc.discover("writeImage");
  pc.hardware.disks[0].content = "system";
  t.match(await send(`${url}/disks`, pc.report()), { status: 409, text: /sda holds ext4/ });
  t.equal(await pc.state(), "Occupied");
});

t.test("a workflow may write again what it wrote, and another workflow may not", async (t) => {
  const failing = { steps: [{ ...BOOT, until: "callback", retries: 1 }] };
  const site = await serveInstall(t, failing);
  const pc = pcOn(site, nthMac(1));
  const fail = async () => {
    const { kernel, ignition } = await pc.toInstaller();
    await site.http(kernel);
    pc.hardware.disks[0].content = "system";
    const { attempts } = (await pc.lastRun()).status.steps.at(-1);
    await send(
      ignition.replace(/ignition$/, `steps/${(await pc.lastRun()).status.steps.length}/attempts/${attempts}/fail`),
    );
  };
  await fail();
  await fail();
  t.match(await pc.status(), { state: "Failed", disk: "touched" });
  await pc.act("retry");
  await fail();
  await fail();
  t.equal(pc.looks, 1, "neither a second attempt nor `retry` looks again");

  await site.apply([
    { kind: "Workflow", name: "other", steps: [BOOT] },
    { kind: "Rule", name: "all", workflow: "other" },
  ]);
  await pc.act("retry");
  t.same([await pc.powerOn(), await pc.state()], ["disk", "Occupied"]);
});

t.test("a live boot is looked at only if it may partition, format or install", async (t) => {
  const site = await serveInstall(t, { repeat: "always" });
  const config = (fields) => ({ ignition: { version: "3.3.0" }, ...fields });
  const merging = (resource) => ({ ignition: { version: "3.3.0", config: { merge: [resource] } } });
  const formats = config({ storage: { filesystems: [{ device: "/dev/sda", format: "ext4" }] } });
  const inline = (inner) => ({
    compression: "gzip",
    source: `data:;base64,${gzipSync(JSON.stringify(inner)).toString("base64")}`,
  });
  const cases = {
    plain: [false, config({})],
    "merges a plain one": [false, merging(inline(config({})))],
    "merges its own plain one": [false, merging({ source: "{{ .urls.templates.node }}" })],
    partitions: [true, config({ storage: { disks: [{ device: "/dev/sda", wipeTable: true }] } })],
    formats: [true, formats],
    "merges one that formats": [true, merging(inline(formats))],
    "merges one from elsewhere": [true, merging({ source: "http://127.0.0.1:1/config" })],
    "has an installIgnition": [true, config({}), { installIgnition: "node" }],
    "has a kickstart": [true, config({}), { args: ["inst.ks=http://127.0.0.1:1/ks"] }],
  };
  for (const [index, [name, [writes, body, profile]]] of Object.entries(cases).entries()) {
    await site.apply([
      { kind: "Template", name: "live", format: "ignition", body: JSON.stringify(body) },
      { kind: "BootProfile", name: "linux", kernel: "os/vmlinuz", ignition: "live", ...profile },
    ]);
    const pc = pcOn(site, nthMac(index + 1), used());
    await pc.powerOn();
    t.equal(await pc.state(), writes ? "Occupied" : "Diskless", name);
  }
  const own = pcOn(site, nthMac(99));
  t.same(
    [await own.powerOn(), await own.powerOn(), own.looks],
    ["installed", "installed", 1],
    "its own disk is looked at once",
  );
});

t.test("with no look possible nothing is written, and the reason names both ways on", async (t) => {
  const site = await serveInstall(t);
  const ways = /reprovision .*overwrite: true/;
  const old = await site.netboot(nthMac(1), ipxe(6));
  t.match(old.script, /booting from disk.*no discovery OS for i386/);
  t.match(
    (await site.get("machines/b8:27:eb:00:00:01/explain")).nextBoot,
    { action: "disk", reason: ways },
    "nor on a Pi whose discovery OS hasn't been made",
  );

  rmSync(join(site.config.assets, "discovery"), { recursive: true });
  const pc = pcOn(site, nthMac(2));
  t.equal(await pc.powerOn(), "disk");
  t.match((await pc.status()).nextBoot, { action: "disk", reason: ways });
  writeFiles(site.config.assets, { "discovery/x86_64/vmlinuz": "kernel", "discovery/x86_64/initrd.img": "initrd" });
  t.equal(await pc.powerOn(), "installed");
});

t.test("a claim may overwrite only what a claim installed, and replaces a machine that is Occupied", async (t) => {
  const site = await serveInstall(t);
  await site.api("DELETE", "rules/all");
  const pcs = [pcOn(site, nthMac(1), used()), pcOn(site, nthMac(2))];
  await site.apply([
    ...pcs.map(({ mac }, at) => ({ kind: "Machine", name: `m${at + 1}`, macs: [mac] })),
    { kind: "Workflow", name: "erase", steps: [{ do: "wipe", all: true }] },
    { kind: "Claim", name: "spare", candidates: ["m1"], onRelease: "erase" },
  ]);
  await site.post("claims/spare/release");
  t.same(
    [await pcs[0].powerOn(), await pcs[0].state()],
    ["disk", "Occupied"],
    "a claim that only reserved erases nothing",
  );
  await pcs[0].act("cancel");
  await pcs[0].act("retry");

  await site.apply({ kind: "Claim", name: "web", candidates: ["m1", "m2"], workflow: "install" });
  t.equal(await pcs[0].powerOn(), "disk");
  t.match((await site.get("claims/web")).status, {
    phase: "Bound",
    machines: [{ name: "m1", run: "Failed", message: /Occupied.*release web --machine m1 --replace/ }],
  });
  t.match(await site.api("POST", "claims/web/release", { replace: true }), { status: 400 });
  const { body } = await site.api("POST", "claims/web/release", { machine: "m1", replace: true });
  t.match(body.status, { phase: "Bound", machines: [{ name: "m2", index: 1 }] });
  t.equal(await pcs[0].state(), "Occupied");

  t.equal(await pcs[1].powerOn(), "installed");
  await site.post("claims/web/release");
  await site.apply({ kind: "Claim", name: "next", candidates: ["m2"], workflow: "install" });
  t.same([await pcs[1].powerOn(), pcs[1].looks], ["installed", 1]);
});

t.test("a dry run says which installs hang on a look, and explain looks past it", async (t) => {
  const site = await serveInstall(t);
  await site.apply({ kind: "Machine", name: "m", macs: [nthMac(1)] });
  const dryRun = async (overwrite) =>
    (await site.api("POST", "apply?dryRun=true", { kind: "Workflow", name: "install", overwrite, steps: [BOOT] })).body;
  t.equal((await dryRun(false)).provisions[0].ifBlank, true);
  t.equal((await dryRun(true)).provisions[0].ifBlank, undefined);
  await site.apply({ kind: "BootProfile", name: "linux", kernel: "os/absent" });
  t.match(await site.get("machines/m/explain"), {
    plan: { steps: ["inventory", "boot linux"] },
    problems: [/os\/absent isn't in the assets/],
  });
});
