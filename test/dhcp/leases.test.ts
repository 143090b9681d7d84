import t from "tap";
import { StoreError } from "../../src/store/contract.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { eventually, serve } from "../support/daemon.js";
import { ACK, DECLINE, DISCOVER, hex, INFORM, ip, NAK, nthMac, OFFER } from "../support/dhcp-client.js";
import { pxe, RELEASE, request, REQUEST } from "../support/dhcp-client.js";

const [A, B, C, D] = [1, 2, 3, 4].map(nthMac);
const US = ip("127.0.0.1");
const [MINUTE, HOUR] = [60_000, 3_600_000];
const at = (host) => `127.0.0.${host}`;
const fixed = (mac, host) => `{ kind: Machine, name: fixed-${host}, macs: ["${mac}"], ip: ${at(host)} }\n---\n`;

const discover = (mac, wanted = undefined) => ({ type: DISCOVER, mac, options: wanted ? { 50: ip(wanted) } : {} });
const select = (mac, address, server = US) => ({ type: REQUEST, mac, options: { 50: ip(address), 54: server } });
const reboot = (mac, address) => ({ type: REQUEST, mac, options: { 50: ip(address) } });
const renew = (mac, ciaddr) => ({ type: REQUEST, mac, ciaddr });
const release = (mac, ciaddr, server = US) => ({ type: RELEASE, mac, ciaddr, options: { 54: server } });
const decline = (mac, address) => ({ type: DECLINE, mac, options: { 50: ip(address), 54: US } });

/** A daemon whose range is 127.0.0.100 to `last`. */
async function pool(t, last = 200, { network = {}, ...rest } = {}) {
  const site = await serve(t, { ...rest, network: { range: `${at(100)}-${at(last)}`, ...network } });
  const { dhcp } = site;
  return Object.assign(site, {
    offered: async (...args: Parameters<typeof discover>) => (await dhcp.ask(discover(...args))).yiaddr,
    leased: async (mac) => (await dhcp.lease(mac)).yiaddr,
    answer: async (message) => (await dhcp.ask(message)).type,
    /** For a message without a reply. One MAC's requests take turns, so it is done when the INFORM is answered. */
    async tell(message) {
      dhcp.send(request(message));
      await dhcp.ask({ type: INFORM, mac: message.mac, ciaddr: at(9) });
    },
    state: async (address) => (await site.get(`leases/${address}`)).status.state,
  });
}

t.test("DISCOVER gets the fixed address, else the last, else the one asked for, else a free one", async (t) => {
  const site = await pool(t);
  t.equal(await site.leased(A), at(100));
  t.equal(await site.offered(B, at(150)), at(150));
  t.equal(await site.offered(B), at(150), "a repeated DISCOVER gets the same offer");
  t.equal(await site.offered(A, at(160)), at(100));
  for (const [index, wanted] of [at(100), at(150), at(1), at(99), at(255), "10.0.0.5"].entries())
    t.equal(await site.offered(nthMac(10 + index), wanted), at(101 + index), `${wanted} can't be had`);
  await site.apply(fixed(A, 11));
  t.equal(await site.offered(A, at(160)), at(11));
});

t.test("a full pool is silence and an event, until an offer lapses", async (t) => {
  const site = await pool(t, 101);
  t.same([await site.leased(A), await site.offered(B)], [at(100), at(101)]);
  t.ok(await site.dhcp.silence(discover(C)));
  t.match(await eventually(() => site.events("pool-full")[0]), { mac: C, msg: /no address is free.*127.0.0.0\/24/ });
  site.advance(MINUTE);
  t.equal(await site.offered(C), at(101));
  t.equal(await site.answer(select(B, at(101))), NAK);
  t.equal(await site.answer(select(C, at(101))), ACK);
});

t.test("a REQUEST that names another server is met with silence and frees the offer", async (t) => {
  const site = await pool(t, 100);
  await site.offered(A);
  t.ok(await site.dhcp.silence(select(A, at(100), ip(at(2)))));
  t.equal(await eventually(async () => (await site.dhcp.ask(discover(B), { wait: 200 }))?.yiaddr), at(100));
});

t.test("after a reboot a wrong subnet or address gets a NAK, and an unknown client silence", async (t) => {
  const site = await pool(t, 200, { site: fixed(C, 11) });
  await site.leased(A);
  t.match(await site.dhcp.ask(reboot(A, at(100))), { type: ACK, yiaddr: at(100) });
  t.equal(await site.answer(reboot(A, at(101))), NAK);
  t.ok(await site.dhcp.silence(reboot(B, at(101))));
  for (const address of ["10.0.0.5", at(100), at(11)]) t.equal(await site.answer(reboot(B, address)), NAK, address);
  const nak = await site.dhcp.ask({ ...reboot(A, "10.0.0.5"), ciaddr: at(100) });
  t.same([nak.yiaddr, nak.ciaddr, nak.siaddr, nak.order], ["0.0.0.0", "0.0.0.0", "0.0.0.0", [53, 54, 56]]);
});

t.test("renewing extends the lease of ciaddr, even with 0.0.0.0 in options 50 and 54", async (t) => {
  const site = await pool(t);
  await site.leased(A);
  for (const options of [{}, { 50: [0, 0, 0, 0] }, { 54: [0, 0, 0, 0] }]) {
    site.advance(50 * MINUTE);
    t.match(await site.dhcp.ask({ ...renew(A, at(100)), options }), { type: ACK, ciaddr: at(100), yiaddr: at(100) });
  }
  t.equal(await site.state(at(100)), "Active");
  t.equal(await site.answer(renew(B, at(100))), NAK);
});

t.test("DECLINE sets the address aside, and only its holder may", async (t) => {
  const site = await pool(t, 101);
  await site.leased(A);
  await site.tell(decline(B, at(100)));
  t.equal(await site.state(at(100)), "Active");
  await site.tell(decline(A, at(100)));
  t.equal(await site.state(at(100)), "Declined");
  t.equal(await site.leased(A), at(101));
  t.equal(await site.answer(select(B, at(100))), NAK);
  site.advance(11 * MINUTE);
  t.equal(await site.leased(B), at(100));
});

t.test("RELEASE frees the address, and only its holder may", async (t) => {
  const site = await pool(t, 100);
  await site.leased(A);
  await site.tell(release(B, at(100)));
  await site.tell(release(A, at(100), ip(at(2))));
  t.equal(await site.state(at(100)), "Active");
  await site.tell(release(A, at(100)));
  t.equal(await site.state(at(100)), "Released");
  t.equal(await site.leased(B), at(100));
});

t.test("INFORM gets settings with no lease time and no yiaddr", async (t) => {
  const { dhcp, get } = await serve(t, { network: { router: at(2) } });
  const ack = await dhcp.ask({ type: INFORM, mac: A, ciaddr: at(9) });
  t.same([ack.type, ack.ciaddr, ack.yiaddr, ack.order], [ACK, at(9), "0.0.0.0", [53, 54, 1, 3]]);
  t.ok(await dhcp.silence({ type: INFORM, mac: A, ciaddr: "10.0.0.9" }));
  t.same((await get("leases")).items, []);
});

t.test("every lease has options 51, 54, 58 and 59, and echoes 61 and the flags", async (t) => {
  const network = { router: at(2), dns: [at(3), at(4)], domain: "lab", ntp: at(5), mtu: 9000, leaseTime: "2h" };
  const { dhcp } = await serve(t, { network, site: fixed(A, 11) });
  const options = { 61: hex("ff0102") };
  const replies = [await dhcp.ask({ ...discover(A), flags: 0x8000, options }), await dhcp.lease(A, options)];
  for (const [index, reply] of replies.entries()) {
    t.equal(reply.flags, [0x8000, 0][index]);
    t.same(reply.options, {
      ...{ 53: Buffer.of([OFFER, ACK][index]), 54: US, 51: hex("00001c20"), 58: hex("00000e10"), 59: hex("0000189c") },
      ...{ 1: ip("255.255.255.0"), 3: ip(at(2)), 6: hex("7f000003 7f000004"), 42: ip(at(5)), 26: hex("2328") },
      ...{ 15: Buffer.from("lab"), 12: Buffer.from("fixed-11"), ...options },
    });
  }
});

t.test("a reply keeps within option 57's size, with what was asked for first", async (t) => {
  const [long, longer] = ["x".repeat(200), "y".repeat(300)];
  const site = await serve(t, { network: { router: at(2), options: { 224: long, 225: long, 226: longer } } });
  for (const size of [undefined, "0240", "0010"]) {
    const reply = await site.dhcp.lease(A, { 55: [225, 224], ...(size && { 57: hex(size) }) });
    t.ok(reply.bytes.length <= 576 - 28);
    t.same(reply.order.slice(-3), [1, 3, 225]);
  }
  t.match(site.events("options-left-out"), [{ mac: A, msg: /left out: 224$/ }]);
  const whole = await site.dhcp.lease(A, { 57: hex("05c0") });
  t.same(
    [224, 225, 226].map((code) => String(whole.options[code])),
    [long, long, longer],
  );
  const crowded = await site.dhcp.lease(A, { 61: long, 82: Buffer.alloc(255, 1) });
  t.same(crowded.order.slice(-3), [1, 3, 82], "nothing that is echoed displaces the mask or the router");
});

t.test("a fixed address, in or outside the range, goes to its machine alone", async (t) => {
  const twoNics = `{ kind: Machine, name: two, macs: ["${B}", "${C}"], ip: ${at(11)} }`;
  const site = await pool(t, 102, { site: fixed(A, 100) + twoNics });
  t.same([await site.leased(B), await site.leased(C), await site.leased(A)], [at(11), at(101), at(100)]);
  t.equal(await site.answer(select(A, at(102))), NAK);
  t.equal(await site.answer(select(D, at(11))), NAK);
  await site.tell(release(A, at(100)));
  t.equal(await site.leased(D), at(102));
  t.equal(await site.answer(select(nthMac(5), at(100))), NAK);
  await site.api("DELETE", "machines/fixed-100");
  t.equal(await site.leased(nthMac(5)), at(100), "it returns to the pool with its machine gone");
});

t.test("a machine's other NIC has its fixed address while that is free, or was only netbooted with", async (t) => {
  const site = await pool(t, 102, { site: `{ kind: Machine, name: bond, macs: ["${B}", "${C}"], ip: ${at(11)} }` });
  t.equal(await site.leased(C), at(11));
  t.not(await site.leased(B), at(11), "two NICs that are up never share it");
  await site.tell(release(C, at(11)));
  t.equal((await site.dhcp.lease(B, pxe())).yiaddr, at(11));
  t.equal(await site.leased(C), at(11), "the bond comes up as the NIC that didn't netboot");
});

t.test("two NICs that aren't bonded keep their addresses through a netboot", async (t) => {
  const site = await pool(t, 102, { site: `{ kind: Machine, name: two, macs: ["${B}", "${C}"], ip: ${at(11)} }` });
  const before = [await site.leased(B), await site.leased(C)];
  await site.dhcp.lease(B, pxe());
  t.same([await site.leased(C), await site.leased(B)], before.toReversed());
});

t.test("a fixed address that another client leases changes hands only once that client has left it", async (t) => {
  const site = await pool(t);
  await site.leased(B);
  await site.apply(fixed(A, 100));
  t.equal(await site.leased(A), at(101));
  t.match(site.events("address-taken"), [{ mac: A, msg: `${at(100)} is leased to ${B}` }]);
  t.equal(await site.answer(renew(B, at(100))), NAK);
  t.equal(await site.leased(B), at(102));
  t.equal(await site.answer(renew(A, at(101))), NAK);
  t.equal(await site.leased(A), at(100));
});

t.test("a fixed address that is only on offer to another client changes hands at once", async (t) => {
  const site = await pool(t);
  await site.offered(B);
  await site.apply(fixed(A, 100));
  t.equal(await site.leased(A), at(100));
  t.equal(await site.answer(select(B, at(100))), NAK);
});

t.test("a range passes over the subnet's ends and every server that the network names", async (t) => {
  const network = { range: `${at(0)}-${at(5)}`, router: at(2), dns: at(3), options: { "ntp-servers": at(4) } };
  const site = await pool(t, 0, { network });
  for (const host of [0, 1, 2, 3, 4]) t.equal(await site.answer(select(B, at(host))), NAK);
  t.equal(await site.leased(A), at(5));
});

t.test("unused addresses go first, then expired ones, oldest first", async (t) => {
  const site = await pool(t, 103);
  for (const mac of [A, B, C]) await site.leased(mac);
  for (const mac of [B, C, A]) {
    site.advance(MINUTE);
    await site.leased(mac);
  }
  site.advance(2 * HOUR);
  t.equal(await site.state(at(100)), "Expired");
  for (const [index, host] of [103, 101, 102].entries()) t.equal(await site.leased(nthMac(10 + index)), at(host));
  t.equal(await site.leased(A), at(100));
});

t.test("clients that come at once never share an address", async (t) => {
  const site = await pool(t, 200);
  const macs = Array.from({ length: 100 }, (_, index) => nthMac(index + 1));
  t.equal(new Set(await Promise.all(macs.map(site.leased))).size, 100);
  const rivals = await Promise.all(macs.slice(0, 30).map((mac) => site.answer(select(mac, at(200)))));
  t.same(rivals.toSorted(), [ACK, ...Array(29).fill(NAK)]);
});

t.test("leases survive a restart", async (t) => {
  const site = await pool(t, 102);
  t.same([await site.leased(A), await site.leased(B)], [at(100), at(101)]);
  await site.restart();
  t.equal(await site.offered(C, at(100)), at(102));
  t.equal(await site.answer(renew(A, at(100))), ACK);
  t.equal(await site.offered(B), at(101));
});

t.test("closed enrollment answers declared machines only", async (t) => {
  const site = await pool(t, 200, { site: fixed(A, 11), config: { enrollment: "closed" } });
  const strangers = [discover(B), select(B, at(100)), { ...discover(B), options: pxe() }];
  t.same(await Promise.all(strangers.map((message) => site.dhcp.silence(message))), [true, true, true]);
  t.equal(await site.leased(A), at(11));
  t.match(site.events("unanswered"), [{ mac: B, msg: "enrollment is closed" }]);
  t.equal((await site.get("machines")).items.length, 1);
});

/** Has `before` awaited ahead of each commit that writes a lease. */
function interceptLeases(t, before) {
  const { commit } = LmdbStore.prototype;
  LmdbStore.prototype.commit = async function (conditions, changes) {
    if ([...changes.keys()].some((key) => key.startsWith("lease/"))) await before();
    return commit.call(this, conditions, changes);
  };
  t.teardown(() => (LmdbStore.prototype.commit = commit));
}

t.test("no ACK leaves before its commit resolves, and its address isn't offered meanwhile", async (t) => {
  const site = await pool(t);
  const held = [];
  interceptLeases(t, () => new Promise((resume) => held.push(resume)));
  let answered = false;
  const ack = site.answer(select(A, at(100))).finally(() => (answered = true));
  const resume = await eventually(() => held[0]);
  t.equal(await site.offered(B, at(100)), at(101));
  t.notOk(answered);
  resume();
  t.equal(await ack, ACK);
});

t.test("a lease that can't be written isn't acknowledged, and the client's next try is", async (t) => {
  const site = await pool(t);
  let failures = 1;
  interceptLeases(t, () => failures-- > 0 && Promise.reject(new StoreError("the disk is full")));
  t.ok(await site.dhcp.silence(select(A, at(100))));
  t.match(await eventually(() => site.events("error")[0]), { msg: "the disk is full" });
  t.equal(await site.answer(select(A, at(100))), ACK);
});

t.test("malformed and truncated packets get no reply and leave no trace", async (t) => {
  const site = await pool(t);
  const good = request({ ...discover(B), options: pxe() });
  const patched = (offset, ...bytes) => Buffer.from(good).fill(Buffer.from(bytes), offset, offset + bytes.length);
  const bad = [
    ...[0, 1, 43, 236, 239, 240, 241, 242, 244, 250].map((length) => good.subarray(0, length)),
    ...[patched(0, 2), patched(1, 32), patched(2, 255), patched(236, 0), patched(240, 12), patched(244, 255)],
    ...["ff:ff:ff:ff:ff:ff", "01:00:5e:00:00:01", "00:00:00:00:00:00"].map((mac) => request(discover(mac))),
    ...[0, OFFER, ACK, NAK, 99].map((type) => request({ type, mac: B })),
    request({ type: REQUEST, mac: B }),
    request({ type: DECLINE, mac: B, options: { 50: [1] } }),
    Buffer.concat([good, Buffer.alloc(5000)]),
  ];
  for (const bytes of bad) for (const port of [site.ports.dhcp, site.ports.pxe]) site.dhcp.send(bytes, port);
  await eventually(() => site.logs.filter(({ msg }) => msg.startsWith("no DHCP reply")).length === 2 * bad.length);
  t.equal(await site.leased(A), at(100));
  t.same(
    (await site.get("machines")).items.flatMap(({ macs }) => macs),
    [A],
  );
  t.same(site.events("error"), []);
});

t.test("options of the wrong length are passed over", async (t) => {
  const site = await pool(t);
  for (const length of [0, 1, 3, 5, 17, 255]) {
    const codes = [50, 52, 55, 57, 60, 61, 77, 93, 97, 118, 175, 82];
    const options = Object.fromEntries(codes.map((code) => [code, Buffer.alloc(length, 0xfc)]));
    t.equal((await site.dhcp.ask({ ...discover(A), options })).yiaddr, at(100));
  }
});
