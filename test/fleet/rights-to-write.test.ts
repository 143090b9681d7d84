// A right to write a disk is for one machine, one owner and one time, and passes to no other.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { backupOf, restoreInto } from "../backup/commands.js";
import { serveDiscovery } from "../support/agent.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { BOOT, nthUuid, PARTITIONS, pcOn, serveInstall, used } from "../support/pc.js";

const [A, B] = [1, 2].map(nthMac);
const declared = (name, mac, fields = {}) => ({ kind: "Machine", name, macs: [mac], ...fields });
const claim = (name, fields = {}) => ({ kind: "Claim", name, candidates: ["m"], ...fields });
const DIAG = { kind: "Workflow", name: "diag", steps: [{ do: "script", run: "true" }] };
async function moved(t, site) {
  const fresh = await serveDiscovery(t, "");
  await fresh.apply((await site.get("export")).items);
  return fresh;
}

t.test("a restore ends a claim's right to a released disk", async (t) => {
  const site = await serveInstall(t);
  await site.api("DELETE", "rules/all");
  await site.apply([declared("m", A), claim("one", { workflow: "install" })]);
  const pc = pcOn(site, A, { uuid: nthUuid(1) });
  await pc.powerOn();
  await site.post("claims/one/release");
  const file = join(folderWith(t), "backup");
  writeFileSync(file, await backupOf(site));
  await site.apply(claim("two", { workflow: "install" }));
  t.equal(await pc.powerOn(), "installed");
  const data = join(folderWith(t), "data");
  t.match(await restoreInto(data, file), { code: 0 });
  await site.restart({ data });
  await site.api("DELETE", "quarantine");
  await site.apply(claim("two", { workflow: "install" }));
  t.equal(await pc.powerOn(), "disk");
});

t.test("consent doesn't follow an adapter to firmware that sends no UUID", async (t) => {
  const site = await serveInstall(t);
  const server = pcOn(site, A, { uuid: nthUuid(1) });
  await server.powerOn();
  await server.act("reprovision");
  t.equal(await pcOn(site, A, used()).powerOn(), "disk");
});

t.test("consent for a machine with no UUID doesn't pass to one that has one", async (t) => {
  const site = await serveInstall(t);
  const server = pcOn(site, A);
  await server.powerOn();
  await server.act("reprovision");
  t.equal(await pcOn(site, A, used({ uuid: nthUuid(2) })).powerOn(), "disk");
});

t.test("`retry looks again` doesn't carry --force to the hardware that was refused", async (t) => {
  const site = await serveInstall(t);
  await site.api("DELETE", "rules/all");
  const server = pcOn(site, A, { uuid: nthUuid(1) });
  await server.netboot();
  await server.act("run", { workflow: "install", force: true });
  const laptop = pcOn(site, A, used({ uuid: nthUuid(2) }));
  t.equal(await laptop.powerOn(), "disk");
  t.match((await laptop.status()).nextBoot.reason, /retry .* looks again/);
  await laptop.act("retry");
  t.equal(await laptop.powerOn(), "disk");
});

t.test("a reprovision that is repeated stays with the installed hardware", async (t) => {
  const site = await serveInstall(t);
  const server = pcOn(site, A, { uuid: nthUuid(1) });
  const laptop = pcOn(site, A, used({ uuid: nthUuid(2) }));
  await server.powerOn();
  await laptop.powerOn();
  await server.act("reprovision");
  await server.act("reprovision");
  t.equal(await laptop.powerOn(), "disk");
});

t.test("a new board can be reprovisioned where no look is possible, once somebody has been told of it", async (t) => {
  const site = await serveInstall(t);
  await pcOn(site, A, { uuid: nthUuid(1) }).powerOn();
  await site.apply({ kind: "BootProfile", name: "discovery", kernel: "os/missing" });
  const pc = pcOn(site, A, used({ uuid: nthUuid(2) }));
  await pc.act("reprovision");
  t.equal(await pc.powerOn(), "disk");
  t.match((await pc.status()).nextBoot.reason, /another UUID than the one that was meant/);
  await pc.act("reprovision");
  t.equal(await pc.powerOn(), "installed");
});

t.test("the reason says so if `retry` would no longer look", async (t) => {
  const site = await serveInstall(t);
  const pc = pcOn(site, A, used());
  await pc.powerOn();
  await site.apply({ kind: "Workflow", name: "install", overwrite: true, steps: [BOOT] });
  t.match((await pc.status()).nextBoot.reason, /retry [^ ]*` erases it, since its workflow now has `overwrite: true`/);
  t.equal(await pc.powerOn(), "disk");
});

t.test("a failed diagnostic leaves a machine Occupied", async (t) => {
  const site = await serveInstall(t);
  const pc = pcOn(site, A, used({ uuid: nthUuid(1) }));
  await pc.powerOn();
  await site.apply([DIAG, { kind: "Workflow", name: "install", overwrite: true, steps: [BOOT] }]);
  await pc.act("run", { workflow: "diag" });
  await pc.script("fail");
  t.equal((await pc.act("run", { workflow: "install" })).status, 409, "run needs --force");
  await site.api("DELETE", `machines/${A}`);
  t.equal(await pcOn(await moved(t, site), A, used()).powerOn(), "disk", "after a delete and an export");
  t.equal(await pc.powerOn(), "disk", "after a delete");
});

t.test("`provisioned: true` takes back run --force", async (t) => {
  const site = await serveInstall(t);
  const spec = declared("m", A, { provisioned: true });
  await site.apply(spec);
  const pc = pcOn(site, A, used());
  await pc.act("run", { workflow: "install", force: true });
  t.not((await site.apply(spec)).results[0].result, "unchanged");
  t.equal(await pc.powerOn(), "disk");
});

t.test("approving both NICs of one machine installs it once", async (t) => {
  const site = await serveInstall(t, { overwrite: true }, { config: { enrollment: "approve" } });
  const hardware = { uuid: nthUuid(1), nics: [{ mac: A }, { mac: B }] };
  const [a, b] = [A, B].map((mac) => pcOn(site, mac, hardware));
  for (const pc of [a, b]) await pc.netboot();
  for (const pc of [a, b]) await pc.act("approve");
  t.same([await a.powerOn(), await a.powerOn(), await b.powerOn()], ["installed", "disk", "disk"]);
});

t.test("an adapter that was approved as separate from one machine isn't separate from the next", async (t) => {
  const site = await serveInstall(t, { overwrite: true });
  for (const n of [1, 2]) await pcOn(site, nthMac(10 + n), { uuid: nthUuid(n) }).powerOn();
  const adapter = pcOn(site, A, { uuid: nthUuid(1) });
  await adapter.netboot();
  await adapter.act("approve");
  t.equal(await pcOn(site, A, used({ uuid: nthUuid(2) })).powerOn(), "disk");
});

t.test("an export gives no claim a system that it didn't install", async (t) => {
  const site = await serveInstall(t);
  await site.api("DELETE", "rules/all");
  await site.apply([DIAG, declared("m", A), claim("one", { workflow: "diag" })]);
  const pc = pcOn(site, A);
  await pc.script("done");
  await pc.act("run", { workflow: "install", force: true });
  t.equal(await pc.powerOn(), "installed");
  for (const [name, each] of Object.entries({ exported: await moved(t, site), original: site })) {
    await each.post("claims/one/release");
    await each.apply(claim("two", { workflow: "install" }));
    t.equal(await pcOn(each, A, used()).powerOn(), "disk", name);
  }
});

t.test("taking `overwrite: true` away stops a kernel that wasn't fetched", async (t) => {
  const site = await serveInstall(t, { overwrite: true });
  const { kernel } = await pcOn(site, A, used()).toInstaller();
  await site.apply({ kind: "Workflow", name: "install", steps: [BOOT] });
  t.equal((await site.http(kernel)).status, 404);
});

t.test("after an export, a machine whose look proved nothing still boots its disk", async (t) => {
  const site = await serveInstall(t);
  t.equal(await pcOn(site, A, { driverless: true }).powerOn(), "disk");
  t.equal(await pcOn(await moved(t, site), A, { driverless: true }).powerOn(), "disk");
});

t.test("after an export, a diskless machine with its own scratch disk goes on", async (t) => {
  const site = await serveInstall(t, { repeat: "always" });
  await site.apply(PARTITIONS);
  await pcOn(site, A).powerOn();
  const pc = pcOn(await moved(t, site), A, used());
  t.same([await pc.powerOn(), await pc.state()], ["installed", "Diskless"]);
});

t.test("cancel doesn't call a wiped machine Provisioned", async (t) => {
  const site = await serveInstall(t, { provisions: false, steps: [{ do: "wipe", all: true }] });
  await site.apply(declared("m", A, { provisioned: true }));
  const pc = pcOn(site, A, used());
  await pc.act("reprovision");
  await pc.discover();
  t.same(await pc.history(), ["install Succeeded"]);
  await pc.act("cancel");
  t.not(await pc.state(), "Provisioned");
});

t.test("a claim that only reserved gives no right, after one that installed", async (t) => {
  const site = await serveInstall(t);
  await site.api("DELETE", "rules/all");
  await site.apply([declared("m", A), claim("one", { workflow: "install" })]);
  const pc = pcOn(site, A);
  await pc.powerOn();
  await site.post("claims/one/release");
  await site.apply(claim("byhand"));
  await site.post("claims/byhand/release");
  await site.apply(claim("three", { workflow: "install" }));
  t.equal(await pc.powerOn(), "disk");
});
