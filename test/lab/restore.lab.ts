import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { gunzipSync, gzipSync } from "node:zlib";
import t from "tap";
import { BackupReader } from "../../src/backup/backup-file.js";
import { runInProcess } from "../cli/in-process.js";
import { pool } from "../support/claims.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { backupOf, entriesOf, restoreInto, runOn } from "../backup/commands.js";

/** m1 is installed before the backup. m2 is blank in it, and m3 and m4 are in a Run. */
async function backedUp(t) {
  const site = await serve(t, { site: `${INSTALL_ALL}---\n${JSON.stringify(pool(4, { vars: { a: "\u2028é" } }))}` });
  const install = async (number) => site.http((await site.netboot(nthMac(number))).ignition);
  await install(1);
  await site.netboot(nthMac(3));
  await install(4);
  await site.api("POST", "machines/m4/run", { workflow: "install", force: true });
  const folder = folderWith(t);
  const file = join(folder, "site.backup");
  t.match(await runOn(site, "backup", file), { code: 0, stdout: /was read back whole/ });
  const installs = async (number) => Boolean((await site.netboot(nthMac(number))).kernel);
  return { site, folder, file, install, installs };
}

t.test("a restored backup has every entry, but for the force that a Run was given", async (t) => {
  const { site, folder, file, installs } = await backedUp(t);
  t.equal(statSync(file).mode & 0o777, 0o600);
  writeFileSync(join(folder, "config.yaml"), "\ufeffdata: new\r\nnetworks: [{ interface: nowhere0 }]\r\n");
  const restored = await runInProcess(["restore", "-", "--config", join(folder, "config.yaml"), "--no-quarantine"], {
    input: readFileSync(file),
  });
  t.match(restored, { code: 0, stdout: /Machines: 4\n$/ });
  const data = join(folder, "new");
  t.same(readdirSync(data), ["daemon.lock", "registry.mdb", "registry.place"]);
  t.equal(statSync(join(data, "registry.mdb")).mode & 0o777, 0o600);
  await site.restart({ data });
  const forced = (await site.runs("m4")).at(-1);
  t.match(forced.status, { state: "Cancelled", message: /restored from a backup/ });
  const others = (backup) => entriesOf(backup).filter((entry) => !JSON.stringify(entry).includes(forced.name));
  t.same(others(await backupOf(site)), others(readFileSync(file)));
  t.notOk(await installs(1), "an installed machine");
  t.ok(await installs(2), "a blank one");
  t.notOk(await installs(4), "the one that was forced");
});

t.test("a stale backup installs nothing until somebody says so", async (t) => {
  const { site, folder, file, install, installs } = await backedUp(t);
  for (const number of [2, 3, 4, 5, 6]) await install(number);
  const data = join(folder, "stale");
  t.match(await restoreInto(data, file), { code: 0, stdout: /in quarantine[^]*bootsmith unquarantine/ });
  await site.restart({ data });
  // The site's own files are newer than the backup too.
  await site.apply([...pool(5), { kind: "Claim", name: "late", candidates: ["m2"], workflow: "install" }]);
  for (const number of [1, 2, 3, 4, 5, 6, 7]) t.notOk(await installs(number), `machine ${number}`);
  t.match((await site.get("machines/m5")).status.nextBoot, { action: "disk", reason: /quarantined.*approve m5/ });
  t.match((await site.get("claims/late")).status, { phase: "Pending", reasons: [/needs 1/, /quarantined/] });
  t.match(await runOn(site, "export"), { code: 1, stderr: /is in quarantine/ });

  await site.post("machines/m3/approve");
  t.notOk(await installs(3), "it was being installed, so that takes a retry");
  await site.post("machines/m3/retry");
  await site.post("machines/m1/reprovision");
  t.same([await installs(1), await installs(3), await installs(5)], [true, true, false]);
  await runOn(site, "backup", file);
  await site.apply({ kind: "Machine", name: "m6", macs: [nthMac(6)], provisioned: true });
  t.match(await runOn(site, "unquarantine"), { code: 0 });
  await eventually(async () => (await site.get("claims/late")).status.phase === "Bound");
  t.same([await installs(6), await installs(7)], [false, true]);
  t.match(await runOn(site, "unquarantine"), { code: 3, stderr: /isn't in quarantine/ });

  await site.daemon.close();
  await restoreInto(data, file, "--force");
  await site.restart({ data });
  t.notOk(await installs(3), "an approval from before the backup doesn't count");
});

t.test("replacing data takes --force, and keeps the old file", async (t) => {
  const { site, folder, file } = await backedUp(t);
  const { data } = site.config;
  t.match(await restoreInto(data, file, "--force"), { code: 1, stderr: /a Bootsmith is using it/ });
  await site.daemon.close();
  const before = readFileSync(join(data, "registry.mdb"));
  t.match(await restoreInto(data, file), { code: 1, stderr: /holds data already. --force/ });
  writeFileSync(join(folder, "cut"), readFileSync(file).subarray(0, -1));
  const files = readdirSync(data);
  t.match(await restoreInto(data, join(folder, "cut"), "--force"), { code: 1, stderr: /cut isn't a whole/ });
  t.same(readdirSync(data), files);

  const { stdout } = await restoreInto(data, file, "--force");
  t.ok(readFileSync(/is now (\S+)/.exec(stdout)[1]).equals(before));

  const junk = folderWith(t, { "registry.mdb": "not a database\n".repeat(1000) });
  t.match(await restoreInto(junk, file, "--force"), { code: 0, stdout: /Machines: 4/ });
  t.match(await restoreInto(junk, join(folder, "none"), "--force"), { code: 1, stderr: /none can't be read/ });
});

t.test("damage is found, and a bad backup never replaces a good one", async (t) => {
  const { folder, file } = await backedUp(t);
  const good = readFileSync(file);
  const lines = String(gunzipSync(good)).split(/(?<=\n)/);
  const rezipped = (changed) => gzipSync(changed.join(""));
  const damaged = [Buffer.alloc(0), gunzipSync(good), rezipped([]), Buffer.concat([good, good])];
  damaged.push(rezipped(lines.map((line) => line.replace("m1", "m9"))));
  for (let at = 0; at < lines.length; at += 7)
    damaged.push(rezipped(lines.toSpliced(at, 1)), rezipped(lines.slice(0, at)));
  for (let at = 10; at < good.length; at += 101) damaged.push(good.subarray(0, at), good.with(at, good[at] ^ 4));
  for (const bytes of damaged)
    await t.rejects(Readable.from(new BackupReader("it", () => Readable.from([bytes]))).toArray(), /isn't a whole/);

  const answers = [
    (response) => response.end(rezipped(lines.slice(0, -1))),
    (response) => response.write(good.subarray(0, 99), () => response.destroy()),
  ];
  let answer;
  const server = createServer(({ url }, response) =>
    // As a daemon that is too old to name its assets folder.
    url.endsWith("/server") ? response.setHeader("content-type", "application/json").end("{}") : answer(response),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close().closeAllConnections());
  const backup = (target) =>
    runInProcess(["backup", target, "--server", `127.0.0.1:${server.address().port}`], {
      env: { BOOTSMITH_TOKEN: "t" },
    });
  for (answer of answers)
    for (const target of [file, "-"])
      t.match(await backup(target), { code: 1, stderr: /before its trailer|broke off/ });
  answer = (response) => response.end(good);
  t.match(await backup("-"), { code: 0, stdout: String(good) });
  t.match(await backup(folder), { code: 1, stderr: /isn't a regular file/ });
  t.match(await backup(join(folder, "no", "such")), { code: 1, stderr: /no backup was made: ENOENT/ });
  t.same([readdirSync(folder), readFileSync(file)], [["site.backup"], good]);
});
