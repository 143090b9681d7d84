import { mock } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import t from "tap";
import { Intake } from "../../src/dhcp/intake.js";
import { pace } from "../../src/net/pace.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { ACK, DISCOVER, ip, nthMac, pxe, REQUEST } from "../support/dhcp-client.js";
import { replacePerformanceNow } from "../support/performance-now.js";

t.test("an exchange that has begun is finished before the crowd that came after it is served", async (t) => {
  const site = await serve(t);
  const offer = await site.dhcp.ask({ type: DISCOVER, mac: nthMac(0) });
  const crowd = Array.from({ length: 90 }, (_, n) => site.dhcp.ask({ type: DISCOVER, mac: nthMac(n + 1) }));
  const options = { 50: ip(offer.yiaddr), 54: offer.options[54] };
  t.equal((await site.dhcp.ask({ type: REQUEST, mac: nthMac(0), xid: offer.xid, options })).type, ACK);
  t.equal(new Set((await Promise.all(crowd)).map(({ yiaddr }) => yiaddr)).size, 90);
  await eventually(() => site.events("registered").length === 91);
  const events = site.logs.flatMap(({ event }) => event ?? []);
  t.ok(events.indexOf("leased") < events.lastIndexOf("registered"));
});

t.test("a backlog is served in order, then newest first, and is bounded in age and in size", async (t) => {
  let now = 0;
  replacePerformanceNow(t, () => now);
  const [taken, shed] = [[], []];
  const intake = new Intake<number>(taken.push.bind(taken), shed.push.bind(shed));
  intake.count();
  for (let n = 0; n < 10_000; n++) intake.defer(nthMac(n), n);
  await turn();
  t.same([shed.length, taken[0]], [10_000 - 8192, shed.length]);
  t.ok(pace.congested, "bulk transfers give way meanwhile");
  now = 1000;
  await turn();
  t.equal(taken.at(-1), 9999);
  now = 4000;
  await turn();
  t.same([taken.length + shed.length, new Set([...taken, ...shed]).size, pace.congested], [10_000, 10_000, false]);
});

t.test("offers pause while nothing comes in, and go on at a datagram or after the pause", async (t) => {
  replacePerformanceNow(t, () => 0);
  mock.timers.enable({ apis: ["setTimeout"] });
  t.teardown(() => mock.timers.reset());
  const taken = [];
  const intake = new Intake<number>(taken.push.bind(taken), () => t.fail("nothing is shed"));
  const takenAfter = async (event) => {
    event();
    for (let n = 0; n < 20; n++) await turn();
    return taken.length;
  };
  for (let n = 0; n < 150; n++) intake.defer(nthMac(n), n);
  const [datagram, pause] = [() => intake.count(), () => mock.timers.tick(10)];
  const counts = [];
  for (const event of [datagram, datagram, pause, pause]) counts.push(await takenAfter(event));
  t.same([counts, pace.congested], [[48, 96, 144, 150], false]);
});

t.test("a DISCOVER that its machine has got past is never decided, since it would look like a reboot", async (t) => {
  let now = 0;
  replacePerformanceNow(t, () => now);
  const taken = [];
  const intake = new Intake<string>(taken.push.bind(taken), () => t.fail("nothing is shed"));
  for (const mac of ["repeats", "repeats", "requests", "requests", "patient", "patient"])
    intake.defer(mac, `${mac} first`);
  now = 1000;
  intake.defer("repeats", "repeats again");
  intake.overtake("requests");
  intake.count();
  await turn();
  t.same(taken, ["patient first", "patient first", "repeats again"]);
});

t.test("newest first, a MAC's oldest DISCOVER isn't decided after its later ones", async (t) => {
  let now = 0;
  replacePerformanceNow(t, () => now);
  const taken = [];
  const intake = new Intake<string>(taken.push.bind(taken), () => t.fail("nothing is shed"));
  for (const which of ["first", "second", "third"]) intake.defer("repeats", which);
  // A turn takes 16, which leaves the first behind.
  for (let n = 0; n < 14; n++) intake.defer(nthMac(n), "other");
  now = 1000;
  intake.count();
  for (let n = 0; n < 3; n++) await turn();
  t.same(
    taken.filter((which) => which !== "other"),
    ["second", "third"],
  );
});

t.test("a REQUEST that comes late is decided afresh", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const mac = nthMac(1);
  const offer = await site.dhcp.ask({ type: DISCOVER, mac, options: pxe() });
  await site.apply({ kind: "Machine", name: "m", macs: [mac], provisioned: true });
  site.advance(2000);
  const options = { ...pxe(), 50: ip(offer.yiaddr), 54: offer.options[54] };
  const ack = await site.dhcp.ask({ type: REQUEST, mac, xid: offer.xid, options });
  t.same([offer.file, ack.file], ["undionly.kpxe", ""]);
});

t.test("in a crowd, every transfer is still whole", async (t) => {
  const [large, small] = [300_000, 1000].map((count) => Array.from({ length: count }, (_, n) => n).join());
  const site = await serve(t, { assets: { large, small } });
  const others = Array.from({ length: 100 }, () => pace.enter());
  t.teardown(() => others.forEach((leave) => leave()));
  // The first may come from the disk, and the second from the cache.
  for (let round = 0; round < 2; round++) {
    const [http, ...tftp] = await Promise.all([site.http("/assets/large"), site.tftp("small"), site.tftp("small")]);
    t.same([http.text === large, tftp], [true, [small, small]]);
  }
});

t.test("a backlog that never clears pauses transfers for half of the time, and no more", async (t) => {
  let now = performance.now() + 60_000;
  replacePerformanceNow(t, () => now);
  mock.timers.enable({ apis: ["setTimeout"] });
  t.teardown(() => mock.timers.reset());
  let sent = 0;
  const sentAfter = async (ms) => {
    now += ms;
    mock.timers.tick(ms);
    pace.queue(() => sent++);
    await turn();
    return sent;
  };
  pace.setBacklog(t, true);
  t.equal(await sentAfter(0), 0, "paused");
  t.equal(await sentAfter(1500), 2, "the pause has ended");
  t.equal(await sentAfter(1400), 3, "no new pause yet");
  t.equal(await sentAfter(200), 3, "paused again");
  pace.setBacklog(t, false);
  t.equal(await sentAfter(0), 5, "it ends with the backlog");
});
