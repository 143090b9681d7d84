import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { startDaemon } from "./support/daemon.js";
import { udhcpc, udhcpcCommand } from "./support/dhcp-clients.js";
import { createHost } from "./support/host.js";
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
  t.match(await server.run(["ss", "-ltni", "sport = 8080"]), /\breno\b/, "whatever the host's congestion control");
  const machines = await daemon.list("machines");
  t.strictSame(
    machines.map((machine) => machine.macs),
    [[mac]],
    "only its machine is registered",
  );
});

t.test("an interface is served whenever it can be, and another all the while", async (t) => {
  const lab = new Lab(t);
  const [lan, otherLan, server] = await Promise.all([createLan(lab), createLan(lab), createHost(lab, "server")]);
  const assets = lab.folder("assets");
  writeFileSync(join(assets, "hello.txt"), "hello");
  const other = { interface: "eth1", range: "10.88.0.100-10.88.0.199", probe: false };
  const [daemon, client, bystander] = await Promise.all([
    startDaemon(server, {
      config: { assets, networks: [{ interface: "eth0", range: network.range, probe: false }, other] },
    }),
    lan.addHost("client"),
    otherLan.addHost("bystander"),
  ]);

  const health = async () => {
    const text = await server.run([...curl("http://127.0.0.1:8081/healthz", 120), "--write-out", "\n%{http_code}"]);
    const [body, status] = text.split("\n");
    return [status, ...(JSON.parse(body).faults ?? []).map(({ message }) => message)].join(" ");
  };
  const becomes = (pattern) => daemon.program.until(String(pattern), async () => pattern.test(await health()));
  /** A new exchange from no address, and a file by each protocol. Resolves to the address. */
  async function boots(host, from, why) {
    const { client, lease } = await udhcpc(host, ["-T", "1"]);
    await client.stop("SIGKILL");
    await host.ip("neighbour", "flush", "all");
    t.match(client.output, `obtained from ${from},`, `${why}: DHCP`);
    for (const url of urls(from)) t.equal(await host.run(curl(url, 120)), "hello", `${why}: ${url}`);
    return lease.ip;
  }
  const address = (verb, cidr) => server.ip("address", verb, cidr, "dev", "eth0");

  t.match(await health(), /^503 waiting for eth0: there is no interface eth0. Use one of: lo waiting for eth1/);
  await Promise.all([otherLan.plug(server, { name: "eth1", address: `${UNSERVED}/24` }), lan.plug(server)]);
  await becomes(/^503 waiting for eth0: eth0 has no IPv4 address[^`]*`[^`]*`$/);
  await address("add", "10.99.0.1/24");
  await becomes(/^503 networks.0..range doesn't fit eth0.*isn't inside 10.99.0.0.24/);
  await boots(bystander, UNSERVED, "the other");
  await address("delete", "10.99.0.1/24");
  await address("add", `${SERVER}/24`);
  await becomes(/^200$/);
  const leased = await boots(client, SERVER, "late");

  async function recovers(why, from = SERVER) {
    await becomes(/^200$/);
    t.equal(await boots(client, from, why), leased, `${why}: the lease is kept`);
  }
  await server.ip("link", "set", "eth0", "down");
  await becomes(/^503 waiting for eth0: eth0 is down/);
  await server.ip("link", "set", "eth0", "up");
  await recovers("down and up");

  await lan.hub.ip("link", "set", "veth1", "down");
  await becomes(/^503 waiting for eth0: it has no carrier/);
  await lan.hub.ip("link", "set", "veth1", "up");
  await recovers("carrier");

  // The daemon is frozen, so that it sees the same name and address before and after.
  daemon.program.signal("SIGSTOP");
  await server.ip("link", "delete", "eth0");
  await lan.plug(server, { address: `${SERVER}/24` });
  daemon.program.signal("SIGCONT");
  await recovers("made again");

  await server.ip("link", "set", "eth0", "mtu", "1000");
  await address("delete", `${SERVER}/24`);
  await becomes(/^503 waiting for eth0: eth0 has no IPv4 address/);
  await server.run(["busybox", "sysctl", "-w", "net.ipv4.ip_nonlocal_bind=1"]);
  const squat = 'net.createServer().listen(8080, "10.77.0.2", () => console.log("holding"))';
  const squatter = server.start("another server", [process.execPath, "-e", squat]);
  await squatter.prints(/holding/);
  await address("add", "10.77.0.2/24");
  await becomes(/^503 can't serve HTTP on eth0 at TCP port 8080: the port is in use/);
  await squatter.stop();
  await recovers("another address", "10.77.0.2");

  const blockSize = async () => {
    const { stderr } = await client.attempt([...curl(urls("10.77.0.2")[0], 120), "-v", "--tftp-blksize", "1400"]);
    return Number(/got option=\(blksize\) value=\((\d+)/.exec(stderr)[1]);
  };
  t.equal(await blockSize(), 968);
  await server.ip("link", "set", "eth0", "mtu", "1200");
  await daemon.program.until("larger blocks", async () => (await blockSize()) === 1168);

  await server.ip("link", "set", "eth0", "down");
  await server.ip("link", "set", "eth0", "name", "eth7", "up");
  await becomes(/^503 waiting for eth0: there is no interface eth0.*eth7/);
  t.same((await daemon.api("GET", "server")).interfaces, [{ name: "eth1", address: UNSERVED }]);
  t.notMatch(await server.run(["ss", "-lntu"]), /eth7/, "under another name it isn't served");
  await boots(bystander, UNSERVED, "the other");
  t.equal(await daemon.program.stop(), 0);
});
