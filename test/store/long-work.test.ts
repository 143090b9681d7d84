import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import t from "tap";
import { Database } from "../../src/store/database.js";
import { LmdbFile } from "../../src/store/lmdb-file.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { eventually } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";
import { commit } from "./contract.js";

const hosts = { name: "hosts", indexes: { mac: (host) => host.macs, rack: ({ id, rack }) => [`${rack}/${id}`] } };

function open(t, file = join(folderWith(t), "test.mdb")) {
  const store = new LmdbStore(file);
  t.teardown(() => store.close());
  return store;
}

/** Takes longer than a slice, and so lets the event loop turn. */
function* pausing() {
  for (const end = performance.now() + 5; performance.now() < end;);
  yield;
}

t.test("a large commit fails if a condition is spoilt at any moment before it is written", async (t) => {
  const store = open(t);
  const outcomes = new Set();
  for (let round = 0, turns = 0; !outcomes.has("large"); round++, turns += 1 + (turns >> 2)) {
    const keys = Array.from({ length: 5000 }, (_, n) => `k/${round}/${n}`);
    const large = store.commit(new Map(keys.map((key) => [key, 0])), new Map(keys.map((key) => [key, "large"])));
    for (let turn = 0; turn < turns; turn++) await setImmediate();
    const small = commit(store, { [keys[0]]: 0 }, { [keys[0]]: "small" });
    const [isLarge, isSmall] = await Promise.all([large, small]);
    const winner = isLarge ? "large" : "small";
    t.same([isSmall, store.get(keys[0]).value, store.count(`k/${round}/`)], [!isLarge, winner, isLarge ? 5000 : 1]);
    outcomes.add(winner);
  }
  t.ok(outcomes.has("small"));
});

t.test("closing finishes a large commit", async (t) => {
  const file = join(folderWith(t), "test.mdb");
  const store = open(t, file);
  const committing = store.commit(new Map(), new Map(Array.from({ length: 20_000 }, (_, n) => [`k/${n}`, n])));
  await store.close();
  t.same([await committing, open(t, file).count("k/")], [true, 20_000]);
});

t.test("work in slices holds back only the commits that would spoil it", async (t) => {
  const db = await Database.open(open(t), 1);
  const bump = (tx, id) => tx.put(hosts, { id, macs: [], rack: (tx.get(hosts, id)?.rack ?? 0) + 1 });
  const order = [];
  let attempts = 0;
  const long = db.transactInSlices(function* (tx) {
    attempts++;
    bump(tx, "shared");
    while (!order.includes("apart")) yield* pausing();
  });
  while (attempts === 0) await setImmediate();
  await Promise.all([
    long.then(() => order.push("long")),
    ...["shared", "apart"].map((id) => db.transact((tx) => bump(tx, id)).then(() => order.push(id))),
  ]);
  t.same([order, attempts, db.get(hosts, "shared").rack], [["apart", "long", "shared"], 1, 2]);
});

t.test("work in slices that throws writes nothing, and lets the others go on", async (t) => {
  const db = await Database.open(open(t), 1);
  const put = (tx, rack) => tx.put(hosts, { id: "1", macs: [], rack });
  let other;
  const long = db.transactInSlices(function* (tx) {
    put(tx, 1);
    other = db.transact((tx) => put(tx, 2));
    yield* pausing();
    throw new Error("second thoughts");
  });
  await t.rejects(long, /second thoughts/);
  await other;
  t.equal(db.get(hosts, "1").rack, 2);
});

/** 2,500 keys that change, 2,500 new ones and one that goes, each with its condition. */
async function largeChange(store) {
  const keys = Array.from({ length: 5000 }, (_, n) => `k/${String(n).padStart(4, "0")}`);
  await store.commit(new Map(), new Map([...keys.filter((_, n) => n % 2), "k/gone"].map((key) => [key, "old"])));
  const conditions = new Map([...keys, "k/gone"].map((key) => [key, store.get(key)?.revision ?? 0]));
  return { keys, conditions, changes: new Map([...keys.map((key) => [key, "new"]), ["k/gone", undefined]]) };
}

const viewOf = (store) => ({
  got: ["k/0000", "k/0001", "k/4999", "k/gone"].map((key) => store.get(key)),
  scanned: JSON.stringify([...store.scan("k/")]),
  page: [...store.scan("k/", { after: "k/0001", limit: 2 })],
  count: store.count("k/"),
  snapshot: JSON.stringify([...store.snapshot()]),
});

/** Calls `between` after each of the file's transactions, before the store hears that it has ended. */
function afterEachWrite(t, between) {
  const { write } = LmdbFile.prototype;
  LmdbFile.prototype.write = async function (writes) {
    await write.call(this, writes);
    await between(writes);
  };
  const restore = () => void (LmdbFile.prototype.write = write);
  t.teardown(restore);
  return restore;
}

const ioError = () => Object.assign(new Error("Input/output error"), { code: 5 });

const keysIn = async (file) => {
  const raw = new LmdbFile(file);
  const rows = [...raw.rows({})].filter(({ key }) => key !== "!revision");
  await raw.close();
  return JSON.stringify(rows.map(({ key, value }) => [key, value]));
};

t.test("a large commit is written in parts, and neither readers nor a crash show any until its last", async (t) => {
  const folder = folderWith(t);
  const store = open(t, join(folder, "test.mdb"));
  const { conditions, changes } = await largeChange(store);
  const before = viewOf(store);
  const [heard, crashes, sizes] = [[], [], []];
  store.watch(({ key, existed }) => heard.push([key, existed]));
  const restore = afterEachWrite(t, (writes) => {
    sizes.push(writes.size);
    crashes.push(join(folder, `crash-${crashes.length}.mdb`));
    copyFileSync(join(folder, "test.mdb"), crashes.at(-1));
    t.strictSame({ ...viewOf(store), heard }, { ...before, heard: [] });
  });
  t.equal(await store.commit(conditions, changes), true);
  restore();
  t.ok(sizes.length > 5 && Math.max(...sizes) < 1010, `transactions of ${sizes.join(", ")} keys`);
  const after = viewOf(store);
  t.same(new Set([...store.scan("k/")].map(([, entry]) => JSON.stringify(entry))).size, 1, "one value and revision");
  t.same([after.got.map((entry) => entry?.value), after.count], [["new", "new", "new", undefined], 5000]);
  t.same(new Map(heard), new Map([...conditions].map(([key, revision]) => [key, revision > 0])));

  for (const [file, expected] of [crashes[2], crashes.at(-2), crashes.at(-1)].map((one, n) => [
    one,
    n < 2 ? before : after,
  ])) {
    const restarted = new LmdbStore(file);
    t.strictSame(viewOf(restarted), expected);
    await restarted.close();
    t.equal(await keysIn(file), expected.snapshot, "nothing staged is left in the file");
  }
});

t.test("what others write over a large commit's parts stays, and fails it, even if they delete it again", async (t) => {
  for (const theirs of [["theirs"], ["theirs", undefined]]) {
    const file = join(folderWith(t), "test.mdb");
    const store = open(t, file);
    const { conditions, changes } = await largeChange(store);
    let others;
    const restore = afterEachWrite(t, () => {
      others ??= Promise.all(theirs.map((value) => commit(store, {}, { "k/0000": value })));
    });
    t.equal(await store.commit(conditions, changes), false);
    restore();
    t.same(
      await others,
      theirs.map(() => true),
    );
    const { got, count, snapshot } = viewOf(store);
    t.same(
      [got.map((entry) => entry?.value), count],
      [[theirs.at(-1), "old", "old", "old"], theirs.at(-1) ? 2502 : 2501],
    );
    await store.close();
    t.equal(await keysIn(file), snapshot);
  }
});

t.test("a large commit whose last transaction fails is never seen, and can be made later", async (t) => {
  const store = open(t);
  const { conditions, changes } = await largeChange(store);
  const before = viewOf(store);
  const restore = afterEachWrite(t, (writes) => {
    if (!writes.has("k/gone")) return;
    restore();
    throw ioError();
  });
  await t.rejects(store.commit(conditions, changes), /can't be written/);
  t.strictSame(viewOf(store), before, "while the file still holds it");
  await eventually(() => !store.fault);
  t.strictSame(viewOf(store), before);
  t.same([await store.commit(conditions, changes), store.count("k/"), store.count("!undo")], [true, 5000, 0]);
});

t.test("no read shows a commit that is in the file before it resolves, or ever if it is refused", async (t) => {
  const store = open(t);
  await commit(store, {}, { "k/0001": "old", "k/0002": "old", "k/4999": "old", "k/gone": "old" });
  const before = viewOf(store);
  const restore = afterEachWrite(t, () => {
    restore();
    // So many misses push the commit's keys out of the cache.
    for (let n = 0; n < 2000; n++) store.get(`k/absent-${n}`);
    t.strictSame(viewOf(store), before, "in flight");
    throw ioError();
  });
  const changes = { "k/0000": "new", "k/0001": "new", "k/0002": undefined, "k/gone": undefined };
  await t.rejects(commit(store, {}, changes), /can't be written/);
  t.strictSame(viewOf(store), before, "refused");
  await eventually(() => !store.fault);
  t.strictSame(viewOf(store), before, "undone");
});

t.test("a key that every batch writes doesn't keep a failed large commit in the file", async (t) => {
  const store = open(t);
  const { conditions, changes } = await largeChange(store);
  const MOST = 50;
  let batches = 0;
  const restore = afterEachWrite(t, () => {
    if (++batches < MOST) void commit(store, {}, { "k/0000": batches });
  });
  t.equal(await store.commit(conditions, changes), false);
  // This one waits until the other's parts have been taken out.
  t.equal(await store.commit(new Map([...conditions.keys()].map((key) => [`other-${key}`, 0])), new Map()), true);
  restore();
  t.ok(batches < MOST, `after ${batches} batches`);
  await commit(store, {}, { later: 1 });
  t.equal(store.get("k/0000").value, batches, "the last write of the busy key stays");
});

t.test("a restart gives no commit the revision of a large one that failed, which would hide it", async (t) => {
  const file = join(folderWith(t), "test.mdb");
  const store = open(t, file);
  const { conditions, changes } = await largeChange(store);
  for (const failing of ["its first part", "taking that part out"]) {
    const restore = afterEachWrite(t, () => {
      restore();
      throw ioError();
    });
    await t.rejects(store.commit(conditions, changes), /can't be written/, failing);
    await eventually(() => !store.fault);
  }
  await store.close();
  const restarted = open(t, file);
  await commit(restarted, {}, { "k/0000": "mine" });
  t.match([...restarted.scan("k/", { limit: 1 })], [["k/0000", { value: "mine" }]]);
});
