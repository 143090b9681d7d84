import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { ACK, DISCOVER, hex, INFORM, ip, NAK, nthMac, parse, request, REQUEST } from "../support/dhcp-client.js";
import { noise, request as readRequest } from "../tftp/wire.js";
import { startDaemon } from "./support/daemon.js";
import { sendUdp } from "./support/dhcp-clients.js";
import { Lab } from "./support/lab.js";
import { createLan } from "./support/lan.js";
import { ROUTER } from "./support/router.js";
import { network, SERVER, serverOnLan } from "./support/site.js";

const SECOND = "10.88.0.1";
const RELAY = "10.78.0.1";
const FAR_HOST = "10.78.0.9";
const relayed = { subnet: "10.78.0.0/24", range: "10.78.0.100-10.78.0.199", router: RELAY, probe: false };

t.test("behind a router", async (t) => {
  const lab = new Lab(t);
  const { lan, server } = await serverOnLan(lab);
  await (await createLan(lab)).plug(server, { name: "eth1", address: `${SECOND}/24` });
  const router = await lan.addHost("router", { address: `${ROUTER}/24` });
  const farLan = await createLan(lab);
  await farLan.plug(router, { name: "eth1", address: `${RELAY}/24` });
  await router.run(["sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"]);
  const far = await farLan.addHost("far", { address: `${FAR_HOST}/24` });
  await far.ip("route", "add", "default", "via", RELAY);
  await server.ip("route", "add", relayed.subnet, "via", ROUTER);
  const assets = lab.folder("assets");
  writeFileSync(join(assets, "file"), noise(100_000));
  await startDaemon(server, { config: { assets, networks: [network, { interface: "eth1" }, relayed] } });
  const ask = async (host, listen, ...messages) =>
    parse(hex((await sendUdp(host, `${SERVER}:67`, listen, messages.map(request))).trim()));

  t.test("a relayed REQUEST may name the server by its other link, and is answered in that name", async (t) => {
    const select = (n, address, giaddr = RELAY) => ({
      ...{ type: REQUEST, mac: nthMac(n), giaddr },
      options: { 50: ip(address), 54: ip(SECOND) },
    });
    const ack = await ask(router, "0.0.0.0:67", select(1, "10.78.0.150"));
    t.same([ack.type, ack.yiaddr, ack.options[54]], [ACK, "10.78.0.150", ip(SECOND)]);
    const nak = await ask(router, "0.0.0.0:67", select(2, "10.78.0.150"));
    t.same([nak.type, nak.options[54]], [NAK, ip(SECOND)]);
    // One MAC's requests are answered in turn.
    const later = { type: DISCOVER, mac: nthMac(3), giaddr: RELAY, xid: 7777 };
    const first = await ask(router, "0.0.0.0:67", select(3, "10.88.0.150", ROUTER), later);
    t.equal(first.xid, later.xid, "a link's own network leaves the other link's clients alone");
  });

  t.test("a relayed INFORM is answered at the client's own address", async (t) => {
    const inform = { type: INFORM, mac: nthMac(4), giaddr: RELAY, ciaddr: FAR_HOST };
    const ack = await ask(far, `${FAR_HOST}:68`, inform);
    t.same([ack.type, ack.options[3]], [ACK, ip(RELAY)]);
  });

  t.test("a TFTP transfer outlasts a path with a smaller MTU than its blocks", async (t) => {
    await router.ip("link", "set", "eth1", "mtu", "1400");
    const copy = join(lab.folder("copy"), "file");
    await far.run(["curl", "-sS", "--noproxy", "*", "--tftp-blksize", "1468", "-o", copy, `tftp://${SERVER}/file`]);
    t.ok(readFileSync(copy).equals(noise(100_000)));
  });
});

t.test("replies that can't leave, since the interface is down, make one line of the log for each kind", async (t) => {
  const { lan, server } = await serverOnLan(new Lab(t));
  const client = await lan.addHost("client", { address: "10.77.0.9/24" });
  const { program, list } = await startDaemon(server, { config: { networks: [{ ...network, probe: false }] } });
  await client.run(["busybox", "ping", "-c", "1", SERVER]);
  const many = (make) => Array.from({ length: 40 }, (_, n) => make(n + 1));

  // The requests wait in the sockets while the interface goes.
  program.signal("SIGSTOP");
  const discovers = many((n) => request({ type: DISCOVER, mac: nthMac(n) }));
  const reads = many((n) => readRequest(`file-${n}`));
  await sendUdp(client, `${SERVER}:67`, "-", discovers);
  await sendUdp(client, `${SERVER}:69`, "-", reads);
  await server.ip("link", "set", "eth0", "down");
  program.signal("SIGCONT");

  await program.until("every request", async () => (await list("machines")).length === 40);
  t.equal(await program.stop(), 0);
  t.equal(program.output.match(/DHCP on eth0: send failed with E[A-Z]+/g)?.length, 1);
  t.equal(program.output.match(/TFTP transfer failed/g)?.length, 1);
});
