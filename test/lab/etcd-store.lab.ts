import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { ABSENT, StoreError, TooLarge } from "../../src/store/contract.js";
import { EtcdStore } from "../../src/store/etcd/store.js";
import { commit, testStoreContract } from "../store/contract.js";
import { run } from "./support/command.js";
import { cableTo, spareAddress, startEtcd } from "./support/etcd.js";
import { Lab } from "./support/lab.js";
import { until } from "./support/wait.js";

const lab = new Lab(t);
const etcd = await startEtcd(lab);
let prefixes = 0;

async function open(t, settings) {
  const store = await EtcdStore.open(settings);
  t.teardown(() => store.close());
  return store;
}

/** Two stores on one new prefix. The first's way to etcd can be cut. */
async function pair(t) {
  const prefix = `/test/${++prefixes}`;
  const cable = await cableTo(lab, etcd.endpoints);
  return {
    cable,
    near: await open(t, { endpoints: cable.endpoints, prefix }),
    far: await open(t, { endpoints: etcd.endpoints, prefix }),
  };
}

testStoreContract(t, () => {
  const prefix = `/test/${++prefixes}`;
  return () => EtcdStore.open({ endpoints: etcd.endpoints, prefix });
});

t.test("two stores see each other's commits whole, race fairly, and leave other prefixes alone", async (t) => {
  const { near, far } = await pair(t);
  const neighbour = await open(t, { endpoints: etcd.endpoints, prefix: `/test/${prefixes}0` });
  const seen = new Set();
  far.watch(() => seen.add(far.get("a").value - far.get("b").value));
  for (let n = 1; n <= 30; n++) {
    await commit(near, {}, { a: n, b: n });
    await far.sync();
    if (far.get("a").value !== n) t.fail(`commit ${n} isn't seen after a sync`);
  }
  t.same([...seen], [0]);
  const results = await Promise.all(
    [near, far, near, far].map((store, n) => commit(store, { seat: ABSENT }, { seat: n })),
  );
  t.same([near.get("seat").value, far.get("seat").value], [results.indexOf(true), results.lastIndexOf(true)]);
  await neighbour.sync();
  t.equal(neighbour.count(""), 0);
});

t.test("a key that is somebody else's is a fault that names it, and no site opens inside another", async (t) => {
  const { far } = await pair(t);
  const settings = { endpoints: etcd.endpoints, prefix: `/test/${prefixes}` };
  const key = `${settings.prefix}/stray`;
  const etcdctl = (...words) => run(["etcdctl", "--endpoints", etcd.endpoints.join(), ...words]);
  await commit(far, {}, { a: 1 });
  await t.rejects(EtcdStore.open({ ...settings, prefix: `${settings.prefix}/lab` }), /inside another site's/);
  await etcdctl("put", key, "hello");
  t.match(await until("the fault", () => far.fault), key);
  await t.rejects(far.sync(), { message: key });
  await t.rejects(EtcdStore.open(settings), { message: key });
  await etcdctl("del", key);
  await until("its end", () => far.fault === undefined);
  t.ok(await commit(far, {}, { a: 2 }));
});

const keys = (count, value) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`k/${n}`, value]));
const revisionsIn = (store) =>
  Object.fromEntries(Array.from(store.scan("k/"), ([key, { revision }]) => [key, revision]));

t.test("a commit of any number of keys is one revision, within etcd's default limits", async (t) => {
  for (const count of [127, 128, 1023, 1024]) {
    const { near, far } = await pair(t);
    t.ok(await commit(near, keys(count, ABSENT), keys(count, 1)), `${count} keys`);
    await far.sync();
    t.equal(far.count("k/"), count);
    t.equal(new Set(Object.values(revisionsIn(far))).size, 1, "in one revision");
    t.ok(await commit(far, revisionsIn(far), keys(count, undefined)), "and they are deleted");
    t.equal(far.count("k/"), 0);
  }
});

t.test("a large commit fails for a change or a deletion that its own mirror hasn't heard of", async (t) => {
  for (const value of [2, undefined]) {
    const { cable, near, far } = await pair(t);
    await commit(near, {}, keys(300, 1));
    cable.cut({ requests: false });
    await commit(far, {}, { "k/299": value });
    const committing = commit(near, revisionsIn(near), { ...keys(200, 3), made: true });
    await sleep(100);
    cable.mend();
    t.equal(await committing, false);
    t.equal(near.get("made"), undefined);
  }
});

t.test("large and small commits from two stores all get through, and lose no update", async (t) => {
  const { near, far } = await pair(t);
  await commit(near, {}, keys(200, 0));
  await far.sync();
  const increment = async (store, names) => {
    for (let tries = 0; tries < 1000; tries++) {
      const read = (pick) => Object.fromEntries(names.map((name) => [name, pick(store.get(name))]));
      const conditions = read(({ revision }) => revision);
      if (
        await commit(
          store,
          conditions,
          read(({ value }) => value + 1),
        )
      )
        return;
    }
  };
  const lane = async (store, names) => {
    for (let n = 0; n < 10; n++) await increment(store, names);
  };
  const all = Object.keys(keys(200, 0));
  await Promise.all([near, far].flatMap((store) => [lane(store, all), lane(store, ["k/0"])]));
  await near.sync();
  t.equal(near.get("k/0").value, 40);
  t.equal(near.get("k/199").value, 20);
});

t.test("a pause that a dead daemon has left holds writes for two seconds", async (t) => {
  const { far } = await pair(t);
  await etcd.ctl("put", `/test/${prefixes}/!fence`, "pause");
  const start = performance.now();
  t.ok(await commit(far, {}, { a: 1 }));
  t.ok(performance.now() - start >= 1900, "after it has waited");
});

t.test("a commit that is too large is refused whole, with the flag that limits it", async (t) => {
  const { near } = await pair(t);
  for (const [changes, message] of [
    [keys(2000, "x".repeat(1000)), /about 1.9 MiB.*--max-request-bytes/],
    [{ a: "x".repeat(1.6 * 2 ** 20) }, /--max-request-bytes/],
    [{ a: "x".repeat(3 * 2 ** 20) }, /--max-request-bytes/],
  ]) {
    const error = await commit(near, {}, changes).catch((thrown) => thrown);
    t.type(error, TooLarge);
    t.match(error.message, message);
  }
  t.same([near.count(""), near.fault], [0, undefined]);
});

t.test("a commit whose answer is lost, or whose request is late, is made exactly once", async (t) => {
  const { cable, near, far } = await pair(t);
  const heard = [];
  far.watch(({ value }) => heard.push(value));
  cable.cut({ requests: false });
  const unanswered = commit(near, { a: ABSENT }, { a: 1 });
  await until("the commit to arrive", () => far.get("a"));
  await sleep(2500);
  cable.mend();
  t.equal(await unanswered, true);

  const letThrough = cable.delayRequests();
  t.equal(await commit(near, {}, { a: 2 }), true);
  await commit(far, {}, { a: 3 });
  letThrough();
  await sleep(500);
  await far.sync();
  t.same(heard, [1, 2, 3]);
});

t.test("cut off, it refuses; and after a compaction it reads all again and tells the differences", async (t) => {
  const { cable, near, far } = await pair(t);
  await commit(near, {}, { same: 1, changed: 1, gone: 1 });
  const heard = [];
  near.watch((change) => heard.push(change));
  cable.cut();
  await until("the fault", () => near.fault);
  t.match(near.fault, "no member of etcd that has a quorum answers");
  await t.rejects(near.sync(), /quorum/);
  t.type(await commit(near, {}, { refused: 1 }).catch((error) => error), StoreError);
  await commit(far, {}, { changed: 2, gone: undefined, added: 1, brief: 1 });
  await commit(far, {}, { brief: undefined });
  await commit(far, {}, { changed: 3 });
  await etcd.compact();
  cable.mend();
  await until("the recovery", () => !near.fault);
  t.same(heard, [
    { key: "gone", value: undefined, existed: true },
    { key: "added", value: 1, existed: false },
    { key: "changed", value: 3, existed: true },
  ]);
  t.equal(await commit(near, { same: near.get("same").revision }, { after: 1 }), true);
});

t.test("with TLS, a client certificate and a password; and a full database is a fault until it has room", async (t) => {
  const folder = lab.folder("tls");
  const address = spareAddress();
  const [cert, key, passwordFile] = ["cert.pem", "key.pem", "password"].map((name) => join(folder, name));
  await run([
    ...["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1"],
    ...["-subj", "/CN=root", "-addext", `subjectAltName=IP:${address}`, "-keyout", key, "-out", cert],
  ]);
  const flags = [
    `--cert-file=${cert}`,
    `--key-file=${key}`,
    `--trusted-ca-file=${cert}`,
    "--client-cert-auth",
    "--quota-backend-bytes=4000000",
  ];
  const clientFlags = [`--cacert=${cert}`, `--cert=${cert}`, `--key=${key}`];
  const { endpoints, ctl, compact } = await startEtcd(lab, { size: 1, scheme: "https", flags, clientFlags }, address);
  const setUp = [
    "user add root:root",
    "user grant-role root root",
    "user add smith:pässword",
    "role add smith",
    "user grant-role smith smith",
  ];
  for (const line of [...setUp, "role grant-permission smith --prefix readwrite /bootsmith/", "auth enable"])
    await ctl(...line.split(" "));
  writeFileSync(passwordFile, "\ufeffpässword\r\n");
  const settings = { endpoints, prefix: "/bootsmith/", tls: { ca: cert, cert, key }, username: "smith", passwordFile };
  await Promise.all([
    t.rejects(EtcdStore.open({ ...settings, passwordFile: cert }), /authentication failed/),
    t.rejects(EtcdStore.open({ ...settings, prefix: "/other/" }), /permission denied/),
    t.rejects(EtcdStore.open({ ...settings, tls: undefined }), /self.signed/),
  ]);

  const store = await open(t, settings);
  let refusal;
  for (let n = 0; n < 100 && !refusal; n++)
    await commit(store, {}, { big: "x".repeat(2 ** 19) }).then(
      () => sleep(50),
      (error) => (refusal = error),
    );
  t.match([refusal.message, store.fault], [/database space exceeded/, /database space exceeded/]);
  await store.sync();
  await compact();
  for (const words of [["defrag"], ["alarm", "disarm"]]) await ctl(...words);
  await until("the recovery", () => !store.fault);
  t.equal(await commit(store, {}, { big: undefined }), true);
});
