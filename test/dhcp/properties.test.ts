import { deepStrictEqual, match, ok } from "node:assert";
import { join } from "node:path";
import fc from "fast-check";
import { pino } from "pino";
import t from "tap";
import { resolveTopology } from "../../src/daemon/topology.js";
import { identifyClient } from "../../src/dhcp/client.js";
import { circuitIdOf } from "../../src/dhcp/relay.js";
import { destinationOf, locateNetwork } from "../../src/dhcp/locate.js";
import { decodePacket, encodePacket, type Packet } from "../../src/dhcp/packet.js";
import { buildReply } from "../../src/dhcp/reply.js";
import { toAddress } from "../../src/net/address.js";
import { Leases } from "../../src/fleet/leases/leases.js";
import { Pool } from "../../src/fleet/leases/pool.js";
import { Events } from "../../src/telemetry/events.js";
import { FORMAT } from "../../src/fleet/records/index.js";
import { Registry } from "../../src/fleet/registry.js";
import { Config } from "../../src/resources/config.js";
import { Limits } from "../../src/resources/limits.js";
import { Database } from "../../src/store/database.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { ACK, DISCOVER, INFORM, NAK, nthMac, OFFER, parse, request, REQUEST } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

const SEED = { seed: 2131, numRuns: 300 };
const MAC = nthMac(1);
const HOUR = 3_600_000;

function linkWith(address, ...networks) {
  const host = { interfaces: new Map([["eth1", { up: true, addresses: [address] }]]), mtu: () => 1500 };
  return resolveTopology(Config.parse({ networks }).networks, host, []).links[0];
}
const link = linkWith("10.0.0.1/24", { interface: "eth1", range: "10.0.0.10-10.0.0.13" }, { subnet: "10.0.5.0/24" });
const decoded = (bytes) => decodePacket(bytes) as Packet;
const holds = (t, property, settings = {}) => t.resolves(async () => fc.assert(property, { ...SEED, ...settings }));

const bytes = (maxLength) => fc.uint8Array({ maxLength, size: "max" }).map((array) => Buffer.from(array));
const code = fc.integer({ min: 1, max: 254 }).filter((code) => code !== 52 && code !== 53);
const optionsUpTo = (length, maxLength) =>
  fc.uniqueArray(fc.tuple(code, bytes(length)), { selector: ([code]) => code, maxLength });

t.test("a packet comes back as it was encoded, and an independent parser agrees", (t) => {
  const header = fc.record({
    ...{ op: fc.nat(255), hops: fc.nat(255), xid: fc.nat(2 ** 32 - 1), secs: fc.nat(65535), flags: fc.nat(65535) },
    ...{ ciaddr: fc.ipV4(), yiaddr: fc.ipV4(), siaddr: fc.ipV4(), giaddr: fc.ipV4() },
    ...{ mac: fc.nat(65535).map(nthMac), file: fc.string({ maxLength: 127, size: "max" }) },
  });
  const edge = fc.constantFrom(0, 254, 255, 256, 510, 511).map((length) => Buffer.alloc(length, 255));
  const property = fc.property(header, optionsUpTo(600, 4), edge, (fields, entries, edge) => {
    const packet = { ...fields, options: new Map([[53, Buffer.of(ACK)], ...entries, [224, edge]]) };
    const encoded = encodePacket(packet);
    deepStrictEqual(decodePacket(encoded), packet);
    deepStrictEqual(parse(encoded).options, Object.fromEntries(packet.options));
    ok(encoded.length >= 300 && !parse(encoded).order.includes(0));
  });
  return holds(t, property);
});

t.test("an option is joined from its parts in the options, file and sname fields, in that order", (t) => {
  const parts = fc.array(fc.tuple(bytes(15), fc.nat(2)), { maxLength: 3 });
  const run = (pieces) => pieces.flatMap(([part, pads]) => [...Array(pads).fill(0), 224, part.length, ...part]);
  const property = fc.property(fc.nat(3), parts, parts, parts, (overload, main, file, sname) => {
    const head = request({ type: DISCOVER, mac: MAC, options: { 52: [overload], 224: [] } }).subarray(0, -1);
    const packet = Buffer.from([...head, ...run(main), 255]);
    packet.set([...run(file), 255], 108);
    packet.set([...run(sname), 255], 44);
    const read = [...main, ...(overload & 1 ? file : []), ...(overload & 2 ? sname : [])];
    deepStrictEqual(decoded(packet).options.get(224), Buffer.concat(read.map(([part]) => part)));
  });
  return holds(t, property);
});

t.test("arbitrary bytes are refused with a reason, or can be answered", (t) => {
  const valid = request({ type: DISCOVER, mac: MAC }).subarray(0, -1);
  const meaningful = fc.constantFrom(43, 50, 52, 55, 57, 60, 61, 77, 82, 93, 97, 118, 175);
  const tail = fc
    .array(fc.tuple(meaningful, bytes(20)))
    .map((all) => all.flatMap(([code, value]) => [code, value.length, ...value]));
  const damaged = fc
    .tuple(tail, fc.array(fc.tuple(fc.nat(300), fc.nat(255))), fc.nat(600))
    .map(([tail, changes, length]) => {
      const packet = Buffer.from([...valid, ...tail]);
      for (const [at, byte] of changes) packet[at] = byte;
      return packet.subarray(0, 200 + length);
    });
  const property = fc.property(fc.oneof(bytes(600), damaged), (input) => {
    const packet = decodePacket(input);
    if (typeof packet === "string") return packet.length > 0;
    identifyClient(packet);
    circuitIdOf(packet);
    locateNetwork({ packet, link, source: { address: "0.0.0.0", port: 68 }, bootServer: false });
    return parse(encodePacket(buildReply(packet, link, { type: OFFER }))).xid === input.readUInt32BE(4);
  });
  return holds(t, property, { numRuns: 2000 });
});

t.test("a reply is never larger than its client or the link takes", (t) => {
  const property = fc.property(fc.nat(2000), optionsUpTo(400, 12), bytes(100), (size, entries, relayAgent) => {
    const options = { 57: [size >> 8, size & 255], 82: relayAgent };
    const extras = new Map(entries.filter(([code]) => code > 3));
    const reply = buildReply(decoded(request({ type: DISCOVER, mac: MAC, options })), link, { type: OFFER, extras });
    return encodePacket(reply).length + 28 <= Math.min(Math.max(size, 576), 1500);
  });
  return holds(t, property);
});

/** Where the reply to a request from `from`, an address and port, goes. */
function destination(fields, from, type, bootServer = false) {
  const [address, port] = from.split(":");
  const packet = decoded(request({ mac: MAC, ...fields }));
  const arrival = { packet, link, source: { address, port: Number(port) }, bootServer };
  const network = locateNetwork(arrival);
  if (typeof network === "string") return network;
  return Object.values(destinationOf(arrival, buildReply(packet, link, { type }), network, 67)).join(":");
}

t.test("a client without an address is answered at 255.255.255.255, whatever its flags", async (t) => {
  for (const flags of [0, 0x8000]) {
    t.equal(destination({ type: DISCOVER, flags }, "0.0.0.0:68", OFFER), "255.255.255.255:68");
    t.equal(destination({ type: REQUEST, flags }, "0.0.0.0:68", ACK), "255.255.255.255:68");
  }
  t.equal(destination({ type: DISCOVER, ciaddr: "192.0.2.7" }, "192.0.2.7:68", OFFER), "255.255.255.255:68");
});

t.test("a relayed request is answered at giaddr port 67, whatever its source", async (t) => {
  const relayed = { type: REQUEST, giaddr: "10.0.5.1", ciaddr: "10.0.5.9" };
  for (const type of [OFFER, ACK, NAK]) t.equal(destination(relayed, "10.0.0.254:1067", type), "10.0.5.1:67");
});

t.test("a relay that asks for it is answered at its source port", async (t) => {
  const relayed = { type: DISCOVER, giaddr: "10.0.5.1", options: { 82: [19, 0] } };
  t.equal(destination(relayed, "10.0.0.254:1067", OFFER), "10.0.5.1:1067");
});

t.test("renewing, rebinding and INFORM are answered at ciaddr", async (t) => {
  for (const type of [REQUEST, INFORM])
    for (const ciaddr of ["10.0.0.9", "10.0.5.9"])
      t.equal(destination({ type, ciaddr }, `${ciaddr}:68`, ACK), `${ciaddr}:68`);
});

t.test("a NAK is broadcast, unless no broadcast would reach the client", async (t) => {
  t.equal(destination({ type: REQUEST, ciaddr: "10.0.0.9" }, "10.0.0.9:68", NAK), "255.255.255.255:68");
  t.equal(destination({ type: REQUEST, ciaddr: "10.0.5.9" }, "10.0.5.9:68", NAK), "10.0.5.9:68");
});

t.test("port 4011 answers to the source's address and port", async (t) => {
  t.equal(destination({ type: REQUEST, ciaddr: "10.0.5.9" }, "10.0.5.9:4011", ACK, true), "10.0.5.9:4011");
  t.equal(destination({ type: REQUEST }, "0.0.0.0:68", ACK, true), "255.255.255.255:68");
});

t.test("a pool picks the lowest of the addresses that have been free for longest", (t) => {
  const marks = fc.array(fc.tuple(fc.nat(20), fc.oneof(fc.nat(9), fc.constant(Infinity))), {
    maxLength: 80,
    size: "max",
  });
  const property = fc.property(fc.integer({ min: 1, max: 17 }), marks, fc.nat(9), (size, marks, now) => {
    const pool = new Pool({ first: 2, last: size + 1 });
    const times = Array(size).fill(0);
    return marks.every(([address, time]) => {
      pool.lease(address, time);
      if (address - 2 in times) times[address - 2] = time;
      const earliest = Math.min(...times);
      return pool.pick(now) === (earliest > now ? undefined : toAddress(2 + times.indexOf(earliest)));
    });
  });
  return holds(t, property);
});

/** A real store with a clock that the test moves, and the way to start an allocator on it. */
async function store(t) {
  const db = await Database.open(new LmdbStore(join(folderWith(t), "registry.mdb")), FORMAT);
  t.teardown(() => db.close());
  const time = { now: HOUR };
  const clock = () => time.now;
  const start = ({ networks, address }) => {
    const limits = Limits.parse({ machines: 100 });
    const settings = { enrollment: "open" as const, limits, networks, addresses: [address] };
    return new Leases(new Registry(db, clock, new Events(pino({ level: "silent" }), clock), settings));
  };
  return { time, start };
}

t.test("whatever clients do at once, no address is granted to two, and none is lost", async (t) => {
  const { time, start } = await store(t);
  const [network] = link.networks;
  const action = fc.record({
    client: fc.nat(5).map((n) => nthMac(n + 1)),
    does: fc.constantFrom("discover", "lease", "lease", "selecting", "confirming", "Released", "Declined"),
    address: fc.integer({ min: 9, max: 14 }).map((host) => `10.0.0.${host}`),
  });
  const round = fc.record({
    actions: fc.uniqueArray(action, { selector: ({ client }) => client }),
    after: fc.constantFrom(0, 0, 40_000, HOUR / 2, HOUR),
    restart: fc.nat(9).map((n) => n === 5),
  });
  let leases = start(link);
  const property = fc.asyncProperty(fc.array(round, { minLength: 6 }), async (rounds) => {
    /** What each client has been told that it may use, and until when. */
    const beliefs = new Map();
    const act = async ({ client, does, address }) => {
      if (does === "Released" || does === "Declined") {
        if (beliefs.get(client)?.address === address) beliefs.delete(client);
        return leases.end(client, address, does);
      }
      const wanted =
        does === "discover" || does === "lease" ? leases.offer(network, client, address)?.address : address;
      if (does === "discover" || !wanted) return undefined;
      const { kind } = await leases.grant(network, client, wanted, does === "lease" ? "selecting" : does);
      return kind === "ack" && beliefs.set(client, { address: wanted, until: time.now + HOUR });
    };
    for (const { actions, after, restart } of rounds) {
      await Promise.all(actions.map(act));
      const used = [...beliefs.values()].filter(({ until }) => until > time.now).map(({ address }) => address);
      deepStrictEqual(used, [...new Set(used)]);
      for (const address of used) match(address, /\.1[0-3]$/);
      time.now += after;
      if (restart) leases = start(link);
    }
    time.now += 2 * HOUR;
    const offers = [11, 12, 13, 14, 15].map((n) => leases.offer(network, nthMac(n))?.address);
    deepStrictEqual(offers.toSorted(), ["10.0.0.10", "10.0.0.11", "10.0.0.12", "10.0.0.13", undefined]);
    time.now += HOUR;
  });
  await holds(t, property, { numRuns: 40 });
});

t.test("an address needs a probe unless it is the client's own or still on offer to it", async (t) => {
  const { time, start } = await store(t);
  const leases = start(link);
  const offer = () => leases.offer(link.networks[0], MAC);
  t.match(
    [offer(), offer()],
    [
      { address: "10.0.0.10", fresh: true },
      { address: "10.0.0.10", fresh: false },
    ],
  );
  time.now += HOUR;
  t.match(offer(), { address: "10.0.0.10", fresh: true });
  leases.setAside("10.0.0.10");
  t.match(offer(), { address: "10.0.0.11", fresh: true });
  await leases.grant(link.networks[0], MAC, "10.0.0.11", "selecting");
  t.match(offer(), { address: "10.0.0.11", fresh: false });
});

t.test("a lease can be renewed after its subnet is resized", async (t) => {
  const { start } = await store(t);
  await start(link).grant(link.networks[0], MAC, "10.0.0.12", "selecting");
  const wider = linkWith("10.0.0.1/23", { interface: "eth1", range: "10.0.0.10-10.0.1.200" });
  t.same(await start(wider).grant(wider.networks[0], MAC, "10.0.0.12", "confirming"), { kind: "ack" });
});
