import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { mock } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import t from "tap";
import { Renderer } from "../../src/fleet/render/renderer.js";
import { pace } from "../../src/net/pace.js";
import { everyMachine, machineOn, serveDiscovery } from "../support/agent.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { ipxe, nthMac, REQUEST } from "../support/dhcp-client.js";
import { replacePerformanceNow } from "../support/performance-now.js";

const CROWD = 30;

async function connection(site, localAddress = "127.0.0.1") {
  const socket = connect({ port: site.ports.http, host: "127.0.0.1", localAddress });
  await once(socket, "connect");
  return socket;
}

/** Each netboots the nth machine as far as DHCP, and gives the address that it goes on from. */
const NETBOOTS = {
  authoritative: async (site, n) => (await site.dhcp.lease(nthMac(n), ipxe())).yiaddr,
  async proxy(site, n) {
    const ciaddr = `127.0.0.${50 + n}`;
    await site.dhcp.ask({ type: REQUEST, mac: nthMac(n), ciaddr, options: ipxe() }, { to: site.ports.pxe });
    return ciaddr;
  },
};

for (const [mode, netboot] of Object.entries(NETBOOTS))
  t.test(`boot scripts that are asked for in one instant get 2 ms of each turn (${mode})`, async (t) => {
    const site = await serve(t, { site: INSTALL_ALL, network: mode === "proxy" ? { mode } : {} });
    const sockets = [];
    for (let n = 0; n < CROWD; n++) sockets.push(await connection(site, await netboot(site, n)));

    const { mock: renders } = mock.method(Renderer.prototype, "file");
    t.teardown(() => renders.restore());
    // Each render takes a millisecond, and nothing else takes any time.
    const start = Math.ceil(performance.now());
    replacePerformanceNow(t, () => start + renders.callCount());
    sockets.forEach((socket, n) => socket.write(`GET /boot/${nthMac(n)}/script.ipxe HTTP/1.0\r\n\r\n`));
    let scripts;
    void Promise.all(sockets.map((socket) => text(socket))).then((all) => (scripts = all));
    const inEachTurn = [];
    while (!scripts) {
      const before = renders.callCount();
      await turn();
      inEachTurn.push(renders.callCount() - before);
    }
    t.equal(scripts.filter((script) => /^kernel /m.test(script)).length, CROWD);
    t.same([renders.callCount(), Math.max(...inEachTurn)], [CROWD, 2]);
  });

/** Sends a request, and hangs up while it waits for its turn. Resolves once it has had that. */
async function abandon(site, request) {
  let release;
  const { mock: waiting } = mock.method(pace, "turn", () => new Promise((resolve) => (release = resolve)));
  const socket = await connection(site);
  socket.write(`${request} HTTP/1.1\r\nhost: x\r\ncontent-length: 0\r\n\r\n`);
  await eventually(() => release);
  waiting.restore();
  await once(socket.end().resume(), "close");
  // By the time that this is answered, the daemon has closed its end too.
  await site.http("/agent.sh");
  release();
  await turn();
}

t.test("a client that leaves before its turn is given no step", async (t) => {
  const site = await serveDiscovery(t, everyMachine([{ do: "script", run: "uname" }]));
  const mac = nthMac(1);
  await site.dhcp.lease(mac, ipxe());
  for (const request of [`GET /boot/${mac}/script.ipxe`, `POST /boot/${mac}/agent?session=0123abcd`]) {
    await abandon(site, request);
    // A MAC's requests are decided in order, so this one's reply comes after anything that the other began.
    await site.dhcp.lease(mac);
    t.match(await site.runs(mac), [{ status: { state: "Pending" } }], request);
  }
  t.match(await machineOn(site, mac).poll(), { action: "step" }, "one that stays is given it");
});

t.test("a report waits for no turn", async (t) => {
  const site = await serve(t, {
    site: `
- { kind: BootProfile, name: caller, kernel: os/vmlinuz, args: ["done={{ .urls.done }}"] }
- { kind: Workflow, name: default, overwrite: true, steps: [{ do: boot, bootProfile: caller, until: callback }] }`,
  });
  const mac = nthMac(1);
  const { kernel, arg } = await site.netboot(mac);
  await site.http(kernel);
  const { mock: never } = mock.method(pace, "turn", () => new Promise(() => undefined));
  t.teardown(() => never.restore());
  t.equal((await fetch(arg("done"), { method: "POST", signal: AbortSignal.timeout(20_000) })).status, 200);
  t.match(await site.runs(mac), [{ status: { state: "Succeeded" } }]);
});
