import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import t from "tap";
import { Database } from "../../src/store/database.js";
import { LmdbStore } from "../../src/store/lmdb.js";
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
