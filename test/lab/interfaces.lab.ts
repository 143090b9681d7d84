import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { startDaemon } from "./support/daemon.js";
import { udhcpc, udhcpcCommand } from "./support/dhcp-clients.js";
import { Lab } from "./support/lab.js";
import { createLan } from "./support/lan.js";
import { network, SERVER, serverOnLan } from "./support/site.js";

const UNSERVED = "10.88.0.1";
const CURL_REFUSED_OR_TIMED_OUT = [7, 28];

const curl = (url, seconds) => ["curl", "--silent", "--noproxy", "*", "--max-time", String(seconds), url];
const urls = (address) => [`tftp://${address}/hello.txt`, `http://${address}:8080/assets/hello.txt`];

t.test("on a host with two NICs, the unserved one is never answered", async (t) => {
  const lab = new Lab(t);
  const { lan, server } = await serverOnLan(lab);
  const otherLan = await createLan(lab);
  await otherLan.plug(server, { name: "eth1", address: `${UNSERVED}/24` });
  const assets = lab.folder("assets");
  writeFileSync(join(assets, "hello.txt"), "hello");
  const daemon = await startDaemon(server, { config: { assets, networks: [network] } });

  const outsider = await otherLan.addHost("outsider");
  const discovery = await outsider.attempt([...udhcpcCommand, "-q", "-n", "-t", "3", "-T", "1"]);
  t.match(discovery.stderr, /no lease, failing/);
  t.notMatch(discovery.stderr, /select/, "no offer came");

  // Linux takes a packet for any of its addresses on any NIC, so binding to the served address isn't enough.
  await outsider.ip("address", "add", "10.88.0.2/24", "dev", "eth0");
  await outsider.ip("route", "add", "default", "via", UNSERVED);
  for (const address of [UNSERVED, SERVER]) {
    t.match(await outsider.run(["busybox", "ping", "-c", "1", address]), /1 packets received/, `${address} is up`);
    for (const url of urls(address)) {
      const { code, stdout } = await outsider.attempt(curl(url, 3));
      t.ok(CURL_REFUSED_OR_TIMED_OUT.includes(code), `no answer from ${url}`, { code, stdout });
    }
  }

  const mac = "52:54:00:ef:00:01";
  const insider = await lan.addHost("insider", { mac });
  await udhcpc(insider);
  for (const url of urls(SERVER)) t.equal(await insider.run(curl(url, 120)), "hello", `the served LAN gets ${url}`);
  const machines = await daemon.list("machines");
  t.strictSame(
    machines.map((machine) => machine.macs),
    [[mac]],
    "only its machine is registered",
  );
});
