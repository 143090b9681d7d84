import { closeSync, copyFileSync, cpSync, existsSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { openDataFolder } from "../../src/daemon/data-folder.js";
import { lock } from "../../src/net/libc.js";
import { backupOf, restoreInto } from "../backup/commands.js";
import { eventually, serve } from "../support/daemon.js";
import { DISCOVER, ip, nthMac, REQUEST } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

const declare = (site, n) => site.api("PUT", `machines/m${n}`, { macs: [nthMac(n)] });

t.test("with daemon.lock deleted, a restore and a second daemon are still kept out", async (t) => {
  const site = await serve(t);
  const { data, assets } = site.config;
  const file = join(folderWith(t), "site.gz");
  writeFileSync(file, await backupOf(site));
  rmSync(join(data, "daemon.lock"));
  t.match(await restoreInto(data, file, "--force"), { code: 1, stderr: /a Bootsmith is using it/ });
  await t.rejects(openDataFolder(data, assets), { message: "another Bootsmith is using it" });
  t.equal((await declare(site, 1)).status, 201);
  await site.restart();
  t.equal((await site.api("GET", "machines/m1")).status, 200);
});

t.test("an older daemon, which locks only daemon.lock, is honoured", async (t) => {
  const data = folderWith(t);
  const fd = openSync(join(data, "daemon.lock"), "a");
  lock(fd);
  await t.rejects(openDataFolder(data, folderWith(t)), { message: "another Bootsmith is using it" });
  closeSync(fd);
  await (await openDataFolder(data, folderWith(t))).close();
});

t.test("a daemon whose folder was replaced doesn't take its successor's admin.url away", async (t) => {
  const [data, assets] = [join(folderWith(t), "data"), folderWith(t)];
  const first = await openDataFolder(data, assets);
  first.announce("http://127.0.0.1:1");
  rmSync(data, { recursive: true });
  const second = await openDataFolder(data, assets);
  second.announce("http://127.0.0.1:2");
  await first.close();
  t.ok(existsSync(join(data, "admin.url")));
  await second.close();
  t.notOk(existsSync(join(data, "admin.url")));
});

const MISHAPS = {
  "the registry is deleted": (data) => rmSync(join(data, "registry.mdb")),
  "another is renamed over it": (data, old) => renameSync(join(old, "registry.mdb"), join(data, "registry.mdb")),
  "another is copied over it": (data, old) => copyFileSync(join(old, "registry.mdb"), join(data, "registry.mdb")),
  "the folder is deleted": (data) => rmSync(data, { recursive: true }),
  "the folder is replaced"(data, old) {
    renameSync(data, `${data}.aside`);
    renameSync(old, data);
  },
};

for (const [name, happen] of Object.entries(MISHAPS)) {
  t.test(`no write is acknowledged after ${name}`, async (t) => {
    const site = await serve(t);
    const { data } = site.config;
    for (let n = 10; n < 20; n++) await declare(site, n);
    cpSync(data, `${data}.old`, { recursive: true });
    await declare(site, 1);
    const mac = nthMac(3);
    const offer = await site.dhcp.ask({ type: DISCOVER, mac });
    await declare(site, 4);
    happen(data, `${data}.old`);
    t.match(await declare(site, 2), { status: 503, body: { message: /its file has been deleted or replaced/ } });
    t.equal((await fetch(`${site.daemon.adminUrl}/healthz`)).status, 503);
    const request = { type: REQUEST, mac, options: { 50: ip(offer.yiaddr), 54: offer.options[54] } };
    t.ok(await site.dhcp.silence(request), "no ACK");
  });
}

t.test("a folder that is put back is written again", async (t) => {
  const site = await serve(t);
  const { data } = site.config;
  renameSync(data, `${data}.aside`);
  t.equal((await declare(site, 1)).status, 503);
  renameSync(`${data}.aside`, data);
  await eventually(() => site.events("recovered").length);
  t.equal((await declare(site, 2)).status, 201);
  await site.restart();
  t.match((await site.get("machines")).items, { length: 1, 0: { name: "m2" } });
});
