import { join } from "node:path";
import { pino } from "pino";
import { parseRange, parseSubnet } from "../../src/net/address.js";
import { Events } from "../../src/telemetry/events.js";
import type { Network } from "../../src/fleet/leases/networks.js";
import { FORMAT } from "../../src/fleet/records/index.js";
import { Registry } from "../../src/fleet/registry.js";
import { Limits } from "../../src/resources/limits.js";
import { Database } from "../../src/store/database.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { folderWith } from "./folder.js";

/** As much of a network in 10.0.0.0/16 as leases need. */
export const networkWith = (range) =>
  ({
    subnet: parseSubnet("10.0.0.0/16"),
    range: parseRange(range),
    leaseMs: 3_600_000,
    reserved: new Set(),
  }) as unknown as Network;

/** A registry on real LMDB with no daemon around it, and a clock that only the test moves. */
export async function openRegistry(t, limits = {}) {
  const db = await Database.open(new LmdbStore(join(folderWith(t), "registry.mdb")), FORMAT);
  t.teardown(() => db.close());
  const [time, logs, networks] = [{ now: 1e12 }, [], []];
  const clock = () => time.now;
  const log = pino({}, { write: (line) => logs.push(line) });
  const settings = { enrollment: "open" as const, limits: Limits.parse(limits), networks, addresses: [] };
  return { registry: new Registry(db, clock, new Events(log, clock), settings), networks, time, log, logs };
}
