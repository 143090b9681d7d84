import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import Fastify from "fastify";
import t from "tap";
import { addEventRoutes } from "../../src/admin-api/events.js";
import { shortenLogs } from "../../src/fleet/runs/logs.js";
import { logs } from "../../src/fleet/records/index.js";
import { everyMachine, machineOn, send, serveDiscovery } from "../support/agent.js";
import { BASICS, eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac, pxe } from "../support/dhcp-client.js";
import { openRegistry } from "../support/registry.js";

const DAY = 86_400_000;
const numbers = async (site) =>
  (await site.get("machines")).items.map(({ macs }) => parseInt(macs[0].slice(-2), 16)).sort((a, b) => a - b);

t.test("MACs that only claim to netboot make room, after those that don't, and take their Runs along", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { limits: { machines: 3 } } });
  await site.dhcp.lease(nthMac(1), pxe());
  await site.dhcp.lease(nthMac(2));
  await site.dhcp.lease(nthMac(3), pxe());
  await site.dhcp.lease(nthMac(4), pxe());
  t.same(await numbers(site), [1, 3, 4]);
  await Promise.all([5, 6, 7].map((n) => site.dhcp.lease(nthMac(n), pxe())));
  t.same(await numbers(site), [5, 6, 7]);
  t.equal((await site.get("runs")).items.length, 3);
  t.ok((await site.netboot(nthMac(8))).kernel);
  await site.apply([6, 9].map((n) => ({ kind: "Machine", name: `m${n}`, macs: [nthMac(n)] })));
  t.same(await numbers(site), [6, 8, 9], "`apply` makes room too, but not by one that it declares");
});

t.test("no machine that got past DHCP, or that somebody acted on, is evicted or expires", async (t) => {
  const declared = `---\n{ kind: Machine, name: declared, macs: ["${nthMac(1)}"] }`;
  const config = { limits: { machines: 7 } };
  const site = await serve(t, { site: BASICS + declared, network: { localBoot: "exit" }, config });
  await site.netboot(nthMac(2));
  for (const n of [3, 4, 5, 6]) await site.dhcp.lease(nthMac(n), pxe());
  await site.post(`machines/${nthMac(3)}/approve`);
  t.equal((await site.api("POST", `machines/${nthMac(4)}/run`, { workflow: "install" })).status, 200);
  await site.apply({ kind: "Claim", name: "c", candidates: [nthMac(5)] });
  await site.apply({ kind: "Machine", name: "installed", macs: [nthMac(6)], provisioned: true });
  await site.api("DELETE", "machines/installed");
  await site.dhcp.lease(nthMac(6), pxe());
  for (let n = 10; n <= 20; n++) await site.dhcp.lease(nthMac(n), pxe());
  t.same(await numbers(site), [1, 2, 3, 4, 5, 6, 20]);
  site.advance(31 * DAY);
  await site.restart();
  await eventually(async () => (await numbers(site)).length < 7);
  t.same(await numbers(site), [1, 2, 3, 4, 5, 6]);
});

t.test("a MAC that only claimed to netboot outlasts a phone, and then expires with its Run", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  await site.dhcp.lease(nthMac(1), pxe());
  await site.dhcp.lease(nthMac(2));
  for (const [days, left] of [
    [8, "1"],
    [23, ""],
  ] as const) {
    site.advance(days * DAY);
    await site.restart();
    await eventually(async () => (await numbers(site)).join() === left);
    t.equal((await site.get("runs")).items.length, left.length);
  }
});

t.test("past 4,096 long logs, the oldest are cut to their ends", async (t) => {
  const { registry } = await openRegistry(t);
  const bytes = `${"x".repeat(4096)}!`;
  await registry.db.transact((tx) => {
    for (let n = 0; n < 4098; n++) tx.put(logs, { id: String(10_000 + n), bytes, end: bytes.length });
  });
  await Promise.all([1, 2, 3].map(() => shortenLogs(registry)));
  const oldest = Array.from(registry.db.list(logs, { limit: 3 }), (log) => log.bytes);
  t.same(oldest, [bytes.slice(1), bytes.slice(1), bytes]);
});

t.test("a long log is kept whole while there is room", async (t) => {
  const site = await serveDiscovery(t, everyMachine([{ do: "script", run: "true" }]));
  const { url } = await machineOn(site, nthMac(1)).discover("script");
  const text = "line\n".repeat(2000);
  t.equal((await send(`${url}/log?offset=0`, text)).status, 200);
  t.match((await site.get(`machines/${nthMac(1)}/logs`)).items.at(-1), { text, dropped: 0 });
});

t.test("events are bounded in number and length, and each type in how much of it is logged", async (t) => {
  const { registry, logs, time } = await openRegistry(t);
  const { events } = registry;
  for (let n = 1; n <= 10_005; n++) events.emit({ type: "noise", message: `${n}` });
  events.emit({ type: "other", message: "x".repeat(5000) });
  time.now += 600_000;
  events.emit({ type: "noise", message: "again" });
  t.same(
    logs.slice(9999).map((line) => JSON.parse(line).msg),
    [
      "10000",
      'the limit of 10000 lines of type "noise" in 10 minutes is reached',
      `${"x".repeat(4000)}...`,
      `5 lines of type "noise" weren't logged`,
      "again",
    ],
  );
  t.same([events.recent().length, events.recent()[0].message], [10_000, "8"]);
});

t.test("the 101st reader of events is refused, and one that falls behind is cut off", async (t) => {
  const { registry } = await openRegistry(t);
  const app = Fastify({ forceCloseConnections: true });
  app.setValidatorCompiler(() => () => true).setSerializerCompiler(() => JSON.stringify);
  addEventRoutes(app, registry);
  await app.listen({ host: "127.0.0.1", port: 0 });
  t.teardown(() => app.close());
  const url = `http://127.0.0.1:${(app.server.address() as AddressInfo).port}/events`;
  const read = async (): Promise<IncomingMessage> => (await once(get(url, { agent: false }), "response"))[0];
  const [stalled, ...others] = await Promise.all(Array.from({ length: 100 }, read));
  const refused = await read();
  t.match([refused.statusCode, (await refused.toArray()).join("")], [429, /limit of 100 event readers/]);
  for (const reader of others) reader.destroy();
  await eventually(() => new Promise((found) => app.server.getConnections((_, count) => found(count === 1))));
  for (let n = 0; n < 2500; n++) registry.events.emit({ type: "noise", message: "x".repeat(4000) });
  await t.rejects(stalled.toArray(), { code: "ECONNRESET" });
});
