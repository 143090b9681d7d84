import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import * as records from "../../src/fleet/records/index.js";
import { Database } from "../../src/store/database.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { indexKey, recordKey, type Identified, type Table } from "../../src/store/table.js";
import { machineOn } from "../support/agent.js";
import { ACK } from "../support/dhcp-client.js";
import { randomFrom } from "../support/random.js";
import { macOf, serveOnLoopback, siteFolder } from "./support/loopback.js";

const KILLS = process.env.LONG ? 100 : 8;
const LANES = 12;
const POOL = 10;
const TABLES = Object.values<unknown>(records).filter((value) => Object(value).indexes) as Table<Identified, string>[];

/** How the keys differ from those that the records imply. A key of no known table is one too many. */
function indexFaults(db) {
  const found = new Map<string, string>(db.snapshot());
  const faults = [];
  found.delete("!format");
  found.delete("!indexes");
  for (const table of TABLES) {
    for (const record of db.list(table)) {
      found.delete(recordKey(table, record.id));
      for (const [index, valuesOf] of Object.entries(table.indexes)) {
        for (const value of new Set(valuesOf(record))) {
          const key = indexKey(table, index, value);
          if (found.get(key) !== JSON.stringify(record.id)) faults.push(`${key} doesn't lead to ${record.id}`);
          found.delete(key);
        }
      }
    }
  }
  return [...faults, ...Array.from(found.keys(), (key) => `${key} belongs to no record`)];
}

const repeated = (items) => items.sort().filter((item, at) => item === items[at + 1]);
const dashed = (mac) => mac.replaceAll(":", "-");
const holders = (claim) => claim?.status.machines.map(({ name }) => name);

/**
 * What clients do. `told(what, check)` notes an acknowledgement with what must hold from then on, and replaces an
 * earlier one of that name. `doubt(what)` drops one before a request that may or may not undo it.
 */
function activities(daemon, told, doubt) {
  const lease = async (mac, options = undefined) => {
    const { type, yiaddr } = await daemon.lease(mac, options);
    if (type !== ACK) throw new Error(`${mac} got no ACK`);
    told(`lease of ${mac}`, ({ leases }) => leases.get(yiaddr)?.mac === mac);
  };
  const boot = async (mac) => {
    await lease(mac);
    const script = await daemon.script(mac);
    told(`script of ${mac}`, ({ runs }) => runs.get(dashed(mac))?.status.steps[0].attempts === 1);
    return script;
  };
  const succeeded = (mac) => told(`end of ${mac}`, ({ runs }) => runs.get(dashed(mac))?.status.state === "Succeeded");
  return {
    lease: (n) => lease(macOf("plain", n), {}),
    async install(n) {
      const mac = macOf("installs", n);
      const { ignition, done } = await boot(mac);
      const token = /run\/(\w+)/.exec(ignition)[1];
      told(`token of ${mac}`, ({ db }) => db.find(records.runSecrets, "token", token));
      await daemon.fetch(ignition);
      told(
        `config of ${mac}`,
        ({ db, runs }) => db.get(records.runs, runs.get(dashed(mac)).name).steps[0].configFetched,
      );
      doubt(`token of ${mac}`);
      await daemon.fetch(done, "");
      succeeded(mac);
      told(`system of ${mac}`, ({ machines }) => machines.get(dashed(mac)).status.nextBoot.action === "disk");
    },
    async work(n) {
      const mac = macOf("works", n);
      const agent = machineOn(daemon, mac, { cores: 1 + (n % 8) });
      await boot(mac);
      await daemon.fetch(`${(await agent.poll()).url}/inventory`, agent.report());
      told(`inventory of ${mac}`, ({ machines }) => machines.get(dashed(mac))?.status.inventory);
      const { url } = await agent.poll();
      await daemon.fetch(`${url}/log?offset=0`, `output ${n}\n`);
      told(`log of ${mac}`, ({ logs }) => logs.has(`output ${n}\n`));
      await daemon.fetch(`${url}/done`, "");
      succeeded(mac);
    },
    async apply(n, random) {
      const name = `m${n}`;
      const body = "x".repeat(1 + random.below(20_000));
      const pair = [
        { kind: "Machine", name, macs: [macOf("plain", n)], ip: `127.1.${n >> 7}.${1 + (n & 127)}` },
        { kind: "Template", name, format: "text", body },
      ];
      told(`all or none of ${name}`, ({ machines, templates }) => machines.has(name) === templates.has(name), 0);
      await daemon.call("POST", "apply", pair);
      told(`machine ${name}`, ({ machines }) => machines.get(name)?.ip === pair[0].ip);
      told(`template ${name}`, ({ templates }) => templates.get(name)?.body === body);
      if (random.below(8) === 0) return;
      doubt(`all or none of ${name}`);
      for (const kind of ["machine", "template"]) {
        doubt(`${kind} ${name}`);
        await daemon.call("DELETE", `${kind}s/${name}`);
        told(`${kind} ${name}`, (view) => !view[`${kind}s`].has(name));
      }
    },
    async claim(n, random) {
      const name = `c${n}`;
      const spec = { count: 1 + random.below(4), match: { labels: { pool: "yes" } } };
      told(
        `all or none of ${name}`,
        ({ claims }) => [0, spec.count].includes(holders(claims.get(name))?.length ?? 0),
        0,
      );
      const given = holders(await daemon.call("PUT", `claims/${name}`, spec));
      told(name, ({ claims }) => claims.has(name) && given.every((one) => holders(claims.get(name)).includes(one)));
      await lease(macOf("plain", n), {});
      doubt(name);
      await daemon.call("POST", `claims/${name}/release`);
      told(name, ({ claims }) => claims.get(name)?.status.phase === "Released");
      doubt(name);
      await daemon.call("DELETE", `claims/${name}`);
      told(name, ({ claims }) => !claims.has(name));
    },
  };
}

async function viewOf(daemon, db: Database) {
  const by = async (kinds, key = "name") => new Map((await daemon.list(kinds)).map((item) => [item[key], item]));
  return {
    db,
    logs: new Set(Array.from(db.list(records.logs), ({ bytes }) => bytes)),
    leases: await by("leases"),
    machines: await by("machines"),
    templates: await by("templates"),
    claims: await by("claims"),
    runs: await by("runs", "machine"),
  };
}

t.test(`${KILLS} kills under mixed load lose nothing that was acknowledged`, async (t) => {
  const folder = siteFolder(t);
  let daemon = await serveOnLoopback(t, folder);
  const pool = Array.from({ length: POOL }, (_, n) => ({ name: `p${n}`, macs: [macOf("claimable", n)] }));
  await daemon.call(
    "POST",
    "apply",
    pool.map((machine) => ({ kind: "Machine", ...machine, labels: { pool: "yes" } })),
  );
  const promises = new Map();
  let [acknowledged, begun, keys] = [0, 0, 0];

  for (let kill = 1; kill <= KILLS && t.passing(); kill++) {
    const { child } = daemon;
    const dice = randomFrom(`kill ${kill}`);
    const last = acknowledged + 20 + dice.below(200);
    const told = (what, check, count = 1) => {
      promises.set(what, check);
      acknowledged += count;
      if (count && acknowledged === last) void sleep(dice.below(30)).then(() => child.kill("SIGKILL"));
    };
    const activity = activities(daemon, told, (what) => promises.delete(what));
    const lane = async (_, number) => {
      const random = randomFrom(`lane ${number} of kill ${kill}`);
      try {
        while (!child.killed) await activity[random.pick(Object.keys(activity))](++begun, random);
      } catch (error) {
        if (!child.killed) throw error;
      }
    };
    await Promise.all([...Array.from({ length: LANES }, lane), daemon.ended]);

    // A copy, so that the daemon is the first to open what the crash left.
    const copy = join(folder, "copy.mdb");
    copyFileSync(join(folder, "data/registry.mdb"), copy);
    daemon = await serveOnLoopback(t, folder);
    const db = await Database.open(new LmdbStore(copy), records.FORMAT);
    const view = await viewOf(daemon, db);
    const claims = [...view.claims.values()];
    const taken = [...db.list(records.machines)].flatMap(({ id, lifecycle: { claim } }) =>
      claim ? `${claim.id} ${id}` : [],
    );
    const members = [...db.list(records.claims)].flatMap(({ id, members }) => members.map((m) => `${id} ${m.machine}`));
    t.same(
      {
        lost: [...promises].flatMap(([what, check]) => (check(view) ? [] : what)),
        indexes: indexFaults(db),
        addressesGivenTwice: repeated([...view.machines.values()].flatMap(({ status }) => status.ip ?? [])),
        machinesGivenTwice: repeated(claims.flatMap(holders)),
        taken: taken.sort(),
      },
      { lost: [], indexes: [], addressesGivenTwice: [], machinesGivenTwice: [], taken: members.sort() },
      `after kill ${kill}`,
    );
    keys = [...db.snapshot()].length;
    await db.close();
    for (const { name } of claims) {
      await daemon.call("DELETE", `claims/${name}`);
      promises.set(name, ({ claims }) => !claims.has(name));
    }
  }
  if (!t.passing()) return;
  t.comment(`figure: ${KILLS} kills, ${acknowledged} acknowledged facts, none lost and nothing given twice`);
  t.comment(`figure: ${keys} keys of ${TABLES.length} tables at the end, every index as its records imply`);
});
