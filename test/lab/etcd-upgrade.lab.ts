// The upgrade of a store in etcd, which has its default limits.
import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import limit from "p-limit";
import t from "tap";
import { openDataFolder } from "../../src/daemon/data-folder.js";
import { upgradeEtcd } from "../../src/daemon/upgrade-etcd.js";
import { EtcdStore } from "../../src/store/etcd/store.js";
import { linesOf } from "../backup/commands.js";
import { folderOf, serveLike, storedPath } from "../backup/format-1.js";
import { checkAnswers, checkRunsGoOn } from "../backup/upgraded.js";
import { runInProcess } from "../cli/in-process.js";
import { folderWith } from "../support/folder.js";
import { cableTo, startEtcd } from "./support/etcd.js";
import { Lab } from "./support/lab.js";

const { endpoints } = await startEtcd(new Lab(t), { size: 1 });
const BACKUP = storedPath("states/backup.gz");
const entriesIn = (file) => linesOf(readFileSync(file)).slice(1, -1);
const OLD = entriesIn(BACKUP);
let prefixes = 0;
const newPlace = () => ({ endpoints, prefix: `/upgrade/${++prefixes}/` });

async function using(etcd, work) {
  const store = await EtcdStore.open(etcd);
  try {
    return await work(store);
  } finally {
    await store.close();
  }
}

const put = (store, entries) => store.commit(new Map(), new Map(entries));

/** Format 1 has the same keys in etcd as in a backup. */
async function oldStore() {
  const etcd = newPlace();
  await using(etcd, async (store) => {
    for (let at = 0; at < OLD.length; at += 100) await put(store, OLD.slice(at, at + 100));
  });
  return etcd;
}

const parsed = (snapshot) => Object.fromEntries(Array.from(snapshot, ([key, json]) => [key, JSON.parse(json)]));
const contentsOf = (etcd) => using(etcd, (store) => parsed(store.snapshot()));
const open = async (folder, etcd) => (await openDataFolder(folder, "none", etcd)).close();

const onLmdb = await openDataFolder(folderOf(t, "states"), "none");
// The data file was stored after the backup, when its daemon had stopped.
const EXPECTED = { ...parsed(onLmdb.db.snapshot()), "clock/mark": Object.fromEntries(OLD)["clock/mark"] };
await onLmdb.close();

t.test("the first new daemon upgrades the store, keeps a backup, and serves as the old one did", async (t) => {
  const site = await serveLike(t, "states");
  const data = folderWith(t);
  await site.restart({ data, store: { etcd: await oldStore() } });
  const kept = join(data, "etcd.format-1.gz");
  t.match(linesOf(readFileSync(kept))[0], { format: 1 });
  t.same(entriesIn(kept), OLD, "with the indexes, which the old version needs");
  t.equal(statSync(kept).mode & 0o777, 0o600);
  await checkAnswers(t, site, "states");
  await checkRunsGoOn(t, site);
});

t.test("a backup of format 1 is upgraded on its way into etcd", async (t) => {
  const etcd = newPlace();
  const config = join(folderWith(t, { "c.json": JSON.stringify({ data: folderWith(t), store: { etcd } }) }), "c.json");
  t.match(await runInProcess(["restore", BACKUP, "--no-quarantine", "--config", config]), { code: 0 });
  const site = await serveLike(t, "states");
  await site.restart({ data: folderWith(t), store: { etcd } });
  await checkAnswers(t, site, "states", { restored: true });
});

t.test("it is refused while an old daemon runs, and not for the record of one that was killed", async (t) => {
  const etcd = await oldStore();
  const folder = folderWith(t);
  await using(etcd, async (store) => {
    const beat = () => put(store, [["daemon/old", { id: "old", time: Date.now(), addresses: [], serves: "" }]]);
    await beat();
    const beating = setInterval(beat, 1000);
    await t.rejects(open(folder, etcd), /Stop every daemon before upgrading the data from format 1 to format 2/);
    clearInterval(beating);
  });
  const { "daemon/old": record, ...untouched } = await contentsOf(etcd);
  t.same(untouched, Object.fromEntries(OLD));
  await open(folder, etcd);
  t.hasStrict(await contentsOf(etcd), { "!format": 2, "daemon/old": { id: record.id } });
});

t.test("an old daemon that hasn't heard of the upgrade can't write after it", async (t) => {
  const etcd = await oldStore();
  const cable = await cableTo(new Lab(t), endpoints);
  await using({ ...etcd, endpoints: cable.endpoints }, async (old) => {
    old.guard("!format");
    cable.cut();
    const writing = t.rejects(put(old, [["machine/late", { id: "late" }]]));
    await open(folderWith(t), etcd);
    cable.mend();
    await writing;
  });
  t.same(await contentsOf(etcd), EXPECTED);
});

t.test("of daemons that start together, one upgrades and the others wait for it", async (t) => {
  const etcd = await oldStore();
  const folders = [folderWith(t), folderWith(t), folderWith(t)];
  await Promise.all(folders.map((folder) => open(folder, etcd)));
  t.same(await contentsOf(etcd), EXPECTED);
  t.equal(folders.filter((folder) => readdirSync(folder).includes("etcd.format-1.gz")).length, 1);
});

const KILLED = `
import { openDataFolder } from "${new URL("../../src/daemon/data-folder.js", import.meta.url)}";
import { EtcdStore } from "${new URL("../../src/store/etcd/store.js", import.meta.url)}";
let [folder, etcd, left] = JSON.parse(process.argv[1]);
const { commit } = EtcdStore.prototype;
EtcdStore.prototype.commit = function (...args) {
  return commit.apply(this, args).finally(() => --left === 0 && process.kill(process.pid, "SIGKILL"));
};
await (await openDataFolder(folder, "none", etcd)).close();`;

t.test("after a kill at any commit, a daemon with another data folder finishes", async (t) => {
  let commits = 0;
  await using(await oldStore(), async (store) => {
    const commit = store.commit.bind(store);
    store.commit = (...args) => (commits++, commit(...args));
    await upgradeEtcd(store, folderWith(t));
  });
  t.ok(commits > 8, "each stage takes several");
  const finishing = [];
  await limit(2).map(Array(commits).keys(), async (done) => {
    const etcd = await oldStore();
    const args = ["--input-type=module", "-e", KILLED, JSON.stringify([folderWith(t), etcd, done + 1])];
    const { signal } = await promisify(execFile)(process.execPath, args).catch((error) => error);
    // A slow run has commits of its own for heartbeats.
    if (done < 8) t.equal(signal, "SIGKILL");
    finishing.push(
      open(folderWith(t), etcd).then(async () => t.same(await contentsOf(etcd), EXPECTED, `commit ${done + 1}`)),
    );
  });
  await Promise.all(finishing);
});

t.test("if the backup can't be written, the store keeps format 1", async (t) => {
  const etcd = await oldStore();
  const folder = folderWith(t);
  mkdirSync(join(folder, "etcd.format-1.gz"));
  await t.rejects(open(folder, etcd), /failed, and changed no record/);
  t.same(await contentsOf(etcd), Object.fromEntries(OLD));
});

t.test("a newer format, and an upgrade to one, are refused untouched", async (t) => {
  for (const format of [3, "2, being upgraded to 3 by another"]) {
    const etcd = newPlace();
    await using(etcd, (store) => put(store, [["!format", format]]));
    await t.rejects(open(folderWith(t), etcd), /this Bootsmith reads format 2/);
    t.same(await contentsOf(etcd), { "!format": format });
  }
});

t.test("indexes that aren't today's are corrected", async (t) => {
  const etcd = await oldStore();
  await open(folderWith(t), etcd);
  const changes = { "!indexes": "machine.colour", "machine.colour/red": "x", "machine.name/held": undefined };
  await using(etcd, (store) => put(store, Object.entries(changes)));
  await open(folderWith(t), etcd);
  t.same(await contentsOf(etcd), EXPECTED);
});
