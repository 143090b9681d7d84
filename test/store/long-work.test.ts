import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import t from "tap";
import { Database } from "../../src/store/database.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { folderWith } from "../support/folder.js";
import { randomFrom } from "../support/random.js";
import { commit } from "./contract.js";

const hosts = { name: "hosts", indexes: { mac: (host) => host.macs, rack: ({ id, rack }) => [`${rack}/${id}`] } };

function open(t, file = join(folderWith(t), "test.mdb"), inMemory = true) {
  const store = new LmdbStore(file);
  if (inMemory) store.keepIndexesInMemory([hosts]);
  t.teardown(() => store.close());
  return store;
}

/** Takes longer than a slice, and so lets the event loop turn. */
function* pausing() {
  for (const end = performance.now() + 5; performance.now() < end;);
  yield;
}

t.test("indexes in memory answer as stored ones do, also after a restart", async (t) => {
  const { below } = randomFrom(5);
  const files = [0, 1].map(() => join(folderWith(t), "test.mdb"));
  for (let start = 0; start < 3; start++) {
    const stores = files.map((file, inMemory) => open(t, file, Boolean(inMemory)));
    const heard = stores.map((store) => {
      const changes = [];
      store.watch(({ key, value, existed }) => changes.push(JSON.stringify([key, value, existed])));
      return changes;
    });
    const dbs = await Promise.all(stores.map((store) => Database.open(store, 1)));
    for (const size of [0, 3, 900, 10]) {
      const edits = Array.from({ length: size }, () => [`h${below(1200)}`, below(4), below(3)] as const);
      const edit = (tx) => {
        for (const [id, rack, nics] of edits)
          if (nics === 0) tx.delete(hosts, id);
          else tx.put(hosts, { id, rack, macs: [`a-${id}`, `b-${id}`].slice(0, nics) });
      };
      await Promise.all(dbs.map((db) => db.transact(edit)));
      const after = `hosts.rack/1/h${below(1200)}`;
      const [stored, remembered] = stores.map((store) => {
        const scan = (prefix, options?) =>
          Array.from(store.scan(prefix, options), ([key, { value }]) => key + value).join();
        return {
          scans: [scan("hosts.mac/"), scan("hosts.rack/1/", { after }), scan("hosts.rack/2", { after, limit: 256 })],
          limited: [0, 1, 257].map((limit) => scan("hosts.mac/a", { limit })),
          counts: ["hosts.mac/", "hosts.rack/3/", "hosts.rack/9/"].map((prefix) => store.count(prefix)),
          owners: edits.map(([id]) => store.get(`hosts.mac/b-${id}`)?.value).join(),
        };
      });
      t.same(remembered, stored);
    }
    t.equal(heard[1].join(), heard[0].join());
    t.notOk([...stores[1].snapshot()].some(([key]) => key.startsWith("hosts.")));
    await Promise.all(dbs.map((db) => db.close()));
  }
  t.equal(open(t, files[1], false).count("hosts."), 0, "the file holds none of their keys");
});

t.test("racing claims on a key in memory have one winner", async (t) => {
  const db = await Database.open(open(t), 1);
  const register = (id) =>
    db.transact((tx) => tx.find(hosts, "mac", "a")?.id ?? tx.put(hosts, { id, rack: 0, macs: ["a"] }).id);
  t.same(await Promise.all(["1", "2", "3"].map(register)), ["1", "1", "1"]);
});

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
