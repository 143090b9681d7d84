import t from "tap";
import { toAddress, toNumber } from "../../src/net/address.js";
import { Leases } from "../../src/fleet/leases/leases.js";
import { Pool } from "../../src/fleet/leases/pool.js";
import { newMachine } from "../../src/fleet/machine/transition.js";
import { machines } from "../../src/fleet/records/index.js";
import { nthMac } from "../support/dhcp-client.js";
import { randomFrom } from "../support/random.js";
import { networkWith, openRegistry } from "../support/registry.js";

t.test("a network that appears later, or changes, gives out only what is free", async (t) => {
  const { registry, networks } = await openRegistry(t);
  const leases = new Leases(registry);
  const early = (networks[0] = networkWith("10.0.0.10-10.0.0.11"));
  t.equal(leases.offer(early, nthMac(1)).address, "10.0.0.10");
  t.same(await leases.grant(early, nthMac(2), "10.0.0.11", "selecting"), { kind: "ack" });
  const later = (networks[0] = networkWith("10.0.0.10-10.0.0.12"));
  t.same(
    [3, 4].map((n) => leases.offer(later, nthMac(n))?.address),
    ["10.0.0.12", undefined],
  );
});

async function poolOf(t, size) {
  const { registry, networks, time } = await openRegistry(t);
  const network = (networks[0] = networkWith(`10.0.0.10-${toAddress(toNumber("10.0.0.9") + size)}`));
  let leases = new Leases(registry);
  let strangers = 1000;
  const lease = async (n) => {
    const address = leases.offer(network, nthMac(n))?.address;
    return address && (await leases.grant(network, nthMac(n), address, "selecting")).kind === "ack" && address;
  };
  return {
    time,
    lease,
    grant: (n, address) => leases.grant(network, nthMac(n), address, "selecting"),
    offer: (n) => leases.offer(network, nthMac(n))?.address,
    restart: () => (leases = new Leases(registry)),
    declare: (n, { ip = undefined, subnet = undefined } = {}) =>
      registry.db.transact((tx) => {
        const spec = { kind: "Machine" as const, name: `m${n}`, macs: [nthMac(n)], ip };
        tx.put(machines, {
          ...newMachine(`m${n}`, spec),
          declared: true,
          presence: subnet && { mac: nthMac(n), subnet },
        });
      }),
    /** Resolves to how many addresses strangers get. */
    flood: async () =>
      (await Promise.all(Array.from({ length: size }, () => lease(strangers++)))).filter(Boolean).length,
  };
}

t.test("strangers leave an address for each known machine that lacks one", async (t) => {
  const pool = await poolOf(t, 12);
  await pool.lease(1);
  await pool.declare(1, { subnet: "10.0.0.0/16" });
  await pool.declare(2);
  await pool.declare(3, { subnet: "10.0.0.0/16" });
  await pool.declare(4, { subnet: "10.1.0.0/16" });
  await pool.declare(5, { ip: "10.0.0.21" });
  await pool.declare(6, { ip: "10.0.0.5" });
  t.equal(await pool.flood(), 8, "all but one in use, one fixed, and two kept");
  t.match(await pool.grant(99, "10.0.0.20"), { kind: "nak", reason: /kept for known machines/ });
  t.ok(await pool.lease(1000), "a stranger keeps what it has");
  t.same([await pool.lease(2), await pool.lease(3)], ["10.0.0.19", "10.0.0.20"]);

  pool.time.now += 7_200_000;
  await pool.lease(1);
  pool.restart();
  t.equal(await pool.flood(), 8, "the same once their leases have run out, and after a restart");
  for (const n of [2, 3, 5]) t.ok(await pool.lease(n));
});

t.test("known machines keep half of a range from strangers at most", async (t) => {
  const pool = await poolOf(t, 6);
  for (let n = 1; n <= 10; n++) await pool.declare(n);
  t.equal(await pool.flood(), 3);
});

t.test("strangers hold exactly their share of a pool, whatever has happened to it", (t) => {
  const random = randomFrom(7);
  const wrong = [];
  for (let size = 1; size <= 20; size++) {
    const pool = new Pool({ first: 100, last: 99 + size });
    const model = Array.from({ length: size }, () => ({ lease: 0, hold: 0, markKnown: false, bar: false }));
    for (let now = 1; now < 300; now++) {
      const index = random.below(size);
      const change = random.pick(["lease", "lease", "hold", "markKnown", "bar"]);
      const value = /lease|hold/.test(change) ? random.pick([0, now + random.below(80)]) : random.below(4) === 0;
      pool[change](100 + index, (model[index][change] = value));
      const usable = model.filter(({ bar }) => !bar);
      const taken = usable.filter(({ lease, hold }) => Math.max(lease, hold) > now);
      const machines = random.below(size);
      const allowed = usable.length - Math.min(machines, Math.floor(usable.length / 2));
      const due = taken.length < usable.length && taken.filter(({ markKnown }) => !markKnown).length < allowed;
      const free = pool.pick(now);
      if ((free !== undefined && pool.allowsStranger(toNumber(free), machines, now)) !== due) wrong.push({ size, now });
    }
  }
  t.same(wrong, []);
  t.end();
});
