// On a proxy network another server gives the addresses, so the daemon has no lease to tell it who is asking.
import { randomUUID } from "node:crypto";
import t from "tap";
import { writeFiles } from "../support/folder.js";
import { DISCOVER, ip, ipxe, request, REQUEST } from "../support/dhcp-client.js";
import { startDaemon } from "./support/daemon.js";
import { sendUdp } from "./support/dhcp-clients.js";
import type { Host } from "./support/host.js";
import { Lab } from "./support/lab.js";
import { addRelayedLan, ROUTER } from "./support/router.js";
import { lookingSite, SERVER, serverOnLan } from "./support/site.js";

const mac = "52:54:00:ab:12:01";
const RELAY = "10.78.0.1";
const FAR_SUBNET = "10.78.0.0/24";

const site = `${lookingSite}---
{ kind: Rule, name: all, workflow: default }
`;

async function proxyLan(lab: Lab) {
  const { lan, server } = await serverOnLan(lab);
  const assets = lab.folder("assets");
  const files = ["vmlinuz", "initrd.img", "discovery/x86_64/vmlinuz", "discovery/x86_64/initrd.img"];
  writeFiles(assets, Object.fromEntries(files.map((name) => [name, name])));
  const networks = [
    { interface: "eth0", mode: "proxy" },
    { subnet: FAR_SUBNET, mode: "proxy" },
  ];
  return { lan, server, daemon: await startDaemon(server, { config: { assets, networks }, site }) };
}

async function http(host: Host, method: string, path: string) {
  const curl = ["curl", "--silent", "--show-error", "--noproxy", "*", "--write-out", "%{http_code}"];
  const output = await host.run([...curl, "--request", method, `http://${SERVER}:8080/boot/${mac}/${path}`]);
  return { status: Number(output.slice(-3)), text: output.slice(0, -3) };
}

const script = (host: Host) => http(host, "GET", "script.ipxe");
const poll = (host: Host) => http(host, "POST", `agent?session=${randomUUID()}`);

async function checkRefused(t, daemon, host: Host, who: string) {
  const records = async () => [await daemon.list("machines"), await daemon.list("runs")];
  const before = await records();
  const why = /isn.*t this machine.*s address/;
  t.match(await script(host), { status: 403, text: why }, `${who} is refused the script`);
  const { text } = await poll(host);
  t.match(text, /^action='?refuse/m, `${who} is refused a step`);
  t.match(text, why, "because of its address");
  t.strictSame(await records(), before, "the machine and its Run are unchanged");
}

async function checkOnlyOwnerIsServed(t, daemon, owner: Host, other: Host) {
  await checkRefused(t, daemon, other, "another host");
  t.match(await script(owner), { status: 200, text: /^kernel .*bootsmith\.mac=/m }, "the machine gets its script");
  t.match((await poll(owner)).text, /^step='?inventory/m, "and its agent gets a step");
  // A poll from a new session would fail the step that is under way.
  await checkRefused(t, daemon, other, "in mid-step, another host");
}

t.test("a script or a step goes only to the address whose ARP entry is the machine's MAC", async (t) => {
  const { lan, daemon } = await proxyLan(new Lab(t));
  const owner = await lan.addHost("owner", { mac, address: "10.77.0.51/24" });
  const other = await lan.addHost("other", { address: "10.77.0.52/24" });
  // Nobody leases addresses here, so DHCP never shows the machine's, and only ARP can.
  const pxe = ["-V", "PXEClient:Arch:00000:UNDI:002001", "-x", "93:0000"];
  const client = owner.start("udhcpc", ["busybox", "udhcpc", "-f", "-i", "eth0", "-s", "/bin/true", ...pxe]);
  await daemon.program.prints(/"event":"run-opened"/);
  await client.stop();

  await checkOnlyOwnerIsServed(t, daemon, owner, other);
});

t.test("beyond a relay, they go only to the address that the machine asked the other server for", async (t) => {
  const { lan, server, daemon } = await proxyLan(new Lab(t));
  const far = await addRelayedLan(lan, `${RELAY}/24`, "rack7");
  await server.ip("route", "add", FAR_SUBNET, "via", ROUTER);
  const address = "10.78.0.51";
  const owner = await far.addHost("owner", { mac, address: `${address}/24` });
  const other = await far.addHost("other", { address: "10.78.0.52/24" });
  for (const host of [owner, other]) await host.ip("route", "add", "default", "via", RELAY);
  const send = (type, options) => sendUdp(owner, `${RELAY}:67`, "-", [request({ type, mac, options })]);

  await send(DISCOVER, ipxe());
  await daemon.program.prints(/"event":"run-opened"/);
  await checkRefused(t, daemon, owner, "before DHCP has shown an address, even the machine");

  await send(REQUEST, { ...ipxe(), 50: ip(address), 54: ip(ROUTER) });
  await daemon.program.until("its address", async () => (await daemon.get("machine", mac)).status.ip === address);
  await checkOnlyOwnerIsServed(t, daemon, owner, other);
});
