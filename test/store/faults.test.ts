import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { StoreError } from "../../src/store/contract.js";
import { LmdbFile } from "../../src/store/lmdb-file.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { ipxe } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { commit } from "./contract.js";

const REFUSAL = { message: "the store can't be written: i/o error (EIO)" };

// No disk can be made to do this on demand. The lab has the failures that one can.
t.test("a failed commit that reached the file all the same is taken out again", async (t) => {
  const file = join(folderWith(t), "test.mdb");
  const store = new LmdbStore(file);
  t.teardown(() => store.close());
  await commit(store, {}, { changed: 1, deleted: 1 });
  const before = [...store.scan("")];
  const heard = [];
  store.watch(({ key }) => heard.push(key));
  store.watchFault(() => heard.push(store.fault));

  const { write } = LmdbFile.prototype;
  LmdbFile.prototype.write = async function (writes) {
    LmdbFile.prototype.write = write;
    await write.call(this, writes);
    throw Object.assign(new Error("Input/output error: at position 8192"), { code: 5 });
  };
  await t.rejects(commit(store, {}, { changed: 2, deleted: undefined, added: 1 }), REFUSAL);
  await t.rejects(commit(store, {}, { later: 1 }), REFUSAL);
  t.same([store.get("changed").value, store.get("deleted").value, store.get("added")], [1, 1, undefined]);

  await eventually(() => !store.fault);
  t.strictSame([...store.scan("")], before);
  t.strictSame(heard, [REFUSAL.message, undefined]);
  t.equal(await commit(store, { changed: store.get("changed").revision }, { changed: 3 }), true);
});

t.test("closing ends the reads that are under way", async (t) => {
  const store = new LmdbStore(join(folderWith(t), "test.mdb"));
  await commit(store, {}, { a: 1, b: 2 });
  const backup = store.snapshot()[Symbol.iterator]();
  backup.next();
  await store.close();
  t.throws(() => backup.next(), /closed while it was being read/);
});

t.test("a daemon outlives a store that can't even be read, and then takes up what was left", async (t) => {
  const server = await serve(t, { site: INSTALL_ALL });
  const { file } = await server.dhcp.lease("02:00:00:00:00:01", ipxe());
  const [ignition] = /http:\S+\/ignition/.exec((await server.http(file)).text);
  await server.apply({ kind: "Claim", name: "waiting", match: { labels: { pool: "yes" } } });

  const { write, get, rows, count } = LmdbFile.prototype;
  const mend = () => Object.assign(LmdbFile.prototype, { write, get, rows, count });
  t.teardown(mend);
  const fail = () => {
    throw Object.assign(new StoreError("Input/output error"), { code: 5 });
  };
  LmdbFile.prototype.write = function (writes) {
    if (![...writes.values()].some(({ stored }) => stored.json?.includes('"Bound"'))) return write.call(this, writes);
    Object.assign(LmdbFile.prototype, { write: fail, get: fail, rows: fail, count: fail });
    return fail();
  };
  await server.apply({ kind: "Machine", name: "spare", macs: ["02:00:00:00:00:02"], labels: { pool: "yes" } });
  await eventually(() => server.events("fault").length);
  server.advance(24 * 3600_000);
  t.equal((await server.api("GET", "machines")).status, 503);
  // A MAC above all the others would be known to be absent without a read.
  t.equal((await server.http("/boot/02:00:00:00:00:00/script.ipxe")).status, 503, "unread isn't taken for unknown");

  mend();
  await eventually(async () => server.events("recovered").length);
  await eventually(async () => (await server.get("claims/waiting")).status.phase === "Bound");
  // Past a tick of the sweeper.
  await sleep(600);
  t.equal((await server.http(ignition)).status, 200, "a step whose time ran out meanwhile has another chance");
});

t.test("a file that is cut short or has lost a page is refused untouched, unless all its data is there", async (t) => {
  const folder = folderWith(t);
  const store = new LmdbStore(join(folder, "whole.mdb"));
  const records = Array.from({ length: 100 }, (_, n) => [`k/${n}`, "x".repeat(n % 50 ? 200 : 3000)]);
  await commit(store, {}, Object.fromEntries(records.slice(50)));
  await commit(store, {}, Object.fromEntries(records));
  const expected = [...store.snapshot()].join();
  await store.close();
  const whole = readFileSync(join(folder, "whole.mdb"));

  const variants = [Buffer.from("kind: Machine\n".repeat(1000)), whole.subarray(0, 100)];
  const pageSize = whole.readUInt32LE(48);
  for (let at = 0; at < whole.length; at += pageSize) {
    const overwritten = (fill) => Buffer.from(whole).fill(fill, at, at + pageSize);
    variants.push(whole.subarray(0, at + pageSize), overwritten(0), overwritten("junk"));
  }
  const outcomes = new Set();
  for (const bytes of variants) {
    const file = join(folder, "variant.mdb");
    writeFileSync(file, bytes);
    try {
      const opened = new LmdbStore(file);
      outcomes.add([...opened.snapshot()].join() === expected ? "whole" : "changed");
      await opened.close();
    } catch ({ message }) {
      outcomes.add(/variant.mdb is damaged: .*restore --force/.test(message) ? "refused" : message);
      if (!readFileSync(file).equals(bytes)) outcomes.add("touched");
    }
  }
  t.same([...outcomes], ["refused", "whole"]);
});
