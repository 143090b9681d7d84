import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { LmdbStore } from "../../src/store/lmdb.js";
import { BASICS, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { backupOf, linesOf } from "./commands.js";

const SITE = `${BASICS}---\n{ kind: Machine, name: one, macs: ["${nthMac(1)}"] }`;

t.test("a backup holds no indexes", async (t) => {
  const keys = linesOf(await backupOf(await serve(t, { site: SITE }))).flatMap((line) => line[0] ?? []);
  t.same(
    keys.filter((key) => /^(!|machine)/.test(key)).map((key) => key.split("/")[0]),
    ["!format", "machine"],
  );
});

t.test("a store whose indexes aren't today's has them rebuilt, once", async (t) => {
  const site = await serve(t, { site: SITE });
  const file = join(site.config.data, "registry.mdb");
  await site.daemon.close();
  const before = new LmdbStore(file);
  const changes = { "!indexes": "machine.colour", "machine.colour/red": "x", "machine.name/one": undefined };
  await before.commit(new Map(), new Map(Object.entries(changes)));
  await before.close();

  await site.restart();
  t.match(await site.get("machines/one"), { macs: [nthMac(1)] }, "a missing index is there");
  const { ino } = statSync(file);
  await site.restart();
  t.equal(statSync(file).ino, ino, "the next start keeps the file");
  t.same(
    readdirSync(site.config.data).filter((name) => name.startsWith("registry.mdb.")),
    [],
    "no copy is left",
  );
  await site.daemon.close();
  const after = new LmdbStore(file);
  t.equal(after.count("machine.colour/"), 0, "an index that has been dropped is gone");
  await after.close();
});
