import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parseSubnet } from "../../src/net/address.js";
import { writeFiles } from "../support/folder.js";
import { startDaemon } from "./support/daemon.js";
import { diskFile, MiB } from "./support/discovery.js";
import { createHost } from "./support/host.js";
import { IPMI_PASSWORD, startIpmiSim } from "./support/ipmi.js";
import { Lab } from "./support/lab.js";
import { createLan } from "./support/lan.js";
import { startHypervisor, usePower } from "./support/power.js";

const MACS = ["52:54:00:ab:20:01", "52:54:00:ab:20:02"];

t.test("IPMI, against ipmi_sim", async (t) => {
  const lab = new Lab(t);
  const host = await createHost(lab, "bmc");
  const bmc = await startIpmiSim(host, "127.0.0.1");
  const spy = lab.folder("spy");
  writeFiles(spy, { ipmitool: `#!/bin/sh\necho "$*" >>${spy}/calls\nexec /usr/bin/ipmitool "$@"\n` });
  chmodSync(join(spy, "ipmitool"), 0o755);
  const ipmi = { via: "ipmi", address: "127.0.0.1", user: "admin", passwordSecret: "bmc" };
  let seen = 0;
  /** ipmitool's arguments since the last time. */
  const newCalls = () =>
    readFileSync(join(spy, "calls"), "utf8")
      .trim()
      .split("\n")
      .filter((_, at) => at >= seen && ++seen);
  const use = (settings: object, calls: string[], context = {}) =>
    usePower(host, { ...ipmi, ...settings }, calls, { password: IPMI_PASSWORD, ...context }, spy);

  const results = await use({}, ["status", "bootFromNetwork", "on", "on", "status"]);
  t.strictSame(results, ["off", "done", "done", "done", "on"]);
  t.strictSame(await use({ user: "operator" }, ["off", "status"]), ["done", "off"]);
  t.strictSame(bmc.actions, ["boot pxe", "power 1", "power 0"]);
  const calls = newCalls();
  t.notMatch(calls.join("\n"), "s3cret", "the password is in no process list");
  t.equal(calls.filter((call) => call.includes("-C 17")).length, 2, "each opening tries cipher suite 17 once");

  for (const [settings, firmware, flags] of [
    [{}, undefined, "0xa0"],
    [{}, "bios", "0x80"],
    [{ firmware: "uefi" }, "bios", "0xa0"],
  ] as const) {
    await use({ ...settings, cipher: 3 }, ["bootFromNetwork"], { firmware });
    t.match(newCalls(), ["raw 0x00 0x08 0x03 0x0a", `raw 0x00 0x08 0x05 ${flags} 0x04`]);
  }

  t.match(await use({}, ["on"], { password: "wrong" }), [/^credentials: 127.0.0.1 turned down the user or/]);
  t.match(
    newCalls()
      .map((call) => /-C (\d+)/.exec(call)[1])
      .join(),
    /^17,3$/,
    "only suite 3 got as far as a login",
  );
  t.match(await use({ user: "-v" }, ["on"]), [/^credentials: /]);
  t.match(await use({ cipher: 17 }, ["on"]), [/^refused: .* doesn't take cipher suite 17/]);
  t.match(await use({}, ["on"], { password: "x".repeat(21) }), [/^refused: .* at most 20 bytes/]);
  t.equal(bmc.state.power, "0");

  await bmc.program.stop();
  newCalls();
  t.match(await use({}, ["on"]), [/^unreachable: 127.0.0.1 gave no answer/]);
  t.equal(newCalls().length, 1, "no other cipher suite is tried on a BMC that is dead");
  t.match(await usePower(host, ipmi, ["on"], {}, lab.folder("empty")), [
    /^refused: ipmitool isn't installed.*apt install ipmitool$/,
  ]);
});

t.test("libvirt, against its daemon", async (t) => {
  const lab = new Lab(t);
  const host = await createHost(lab, "kvm");
  await host.ip("link", "add", "br0", "up", "type", "bridge");
  const { uri, add, virsh } = await startHypervisor(host, "127.0.0.1");
  const use = (domain: string, ...calls: string[]) =>
    usePower(host, { via: "libvirt", uri, domain }, calls, { macs: [MACS[1]] });
  const nic = (mac: string, boot = "") =>
    `<interface type="bridge"><source bridge="br0"/><mac address="${mac}"/><model type="virtio"/>${boot}</interface>`;
  const disk = (boot = "") =>
    `<disk type="file"><source file="${diskFile(lab, MiB)}"/><target dev="vda"/>${boot}</disk>`;
  const xmlOf = (name: string, ...flags: string[]) => virsh("dumpxml", `--domain=${name}`, ...flags);
  const orderIn = (xml: string) => Array.from(xml.matchAll(/<boot (?:dev|order)='(\w+)'/g), ([, place]) => place);

  await add("define", "kinds", {
    os: '<boot dev="hd"/><boot dev="network"/>',
    devices: disk() + nic(MACS[0]) + nic(MACS[1]),
  });
  const defined = await xmlOf("kinds", "--inactive");
  t.strictSame(await use("kinds", "status", "bootFromNetwork", "on", "on", "status"), [
    "off",
    "done",
    "done",
    "done",
    "on",
  ]);
  t.strictSame(orderIn(await xmlOf("kinds")), ["2", "3", "1"], "the machine's own NIC comes first");
  t.strictSame(await use("kinds", "off", "off", "status", "on"), ["done", "done", "off", "done"]);
  t.strictSame(orderIn(await xmlOf("kinds")), ["hd", "network"], "the network came first for one start");
  t.equal(await xmlOf("kinds", "--inactive"), defined);

  const awkward = "--help; destroy kinds $& 'a'";
  await add("define", awkward.replace("&", "&amp;"), {
    devices: disk('<boot order="1"/>') + nic(MACS[0], '<boot order="2"/>') + nic(MACS[1]),
  });
  t.strictSame(await use(awkward, "bootFromNetwork", "on", "status"), ["done", "done", "on"]);
  t.strictSame(orderIn(await xmlOf(awkward)), ["2", "3", "1"], "and so it does in an order of numbers");

  await add("define", "diskless", { os: '<boot dev="network"/>', devices: disk() + nic(MACS[0]) });
  await use("diskless", "bootFromNetwork", "on");
  t.strictSame(orderIn(await xmlOf("diskless")), ["1"], "a domain that only netboots goes on doing so");

  const id = (await virsh("domid", "kinds")).trim();
  t.match(await use(id, "off"), [/^refused: .* is taken for the id of "kinds"/]);
  t.strictSame(await use((await virsh("domuuid", "kinds")).trim(), "status"), ["on"]);
  await virsh("undefine", `--domain=${awkward}`);
  t.match(await use(awkward, "off", "status"), [/^refused: .* is transient/, "on"]);
  await virsh("managedsave", "kinds");
  t.match(await use("kinds", "bootFromNetwork", "on"), ["done", /^refused: .* has saved memory/]);
  t.match(await use("absent", "on"), [/^refused: .*failed to get domain 'absent'/]);

  const elsewhere = { via: "libvirt", uri: "qemu+tcp://127.0.0.1:9/system", domain: "kinds" };
  t.match(await usePower(host, elsewhere, ["on"]), [/^unreachable: .*Connection refused/]);
  t.match(await usePower(host, elsewhere, ["on"], {}, lab.folder("empty")), [/^refused: virsh isn't installed/]);
});

const LISTENER = `dgram.createSocket("udp4").on("message", (data) => console.log("heard", data.toString("hex")))
  .bind(9, () => console.log("listening"))`;
const SENDER = `const socket = dgram.createSocket("udp4"); socket.send("end", 9, process.argv[1], () => socket.close())`;

t.test("a Wake-on-LAN packet is seen on the machine's network, and not on the one of the default route", async (t) => {
  const lab = new Lab(t);
  const [office, rack, remote] = [await createLan(lab), await createLan(lab), await createLan(lab)];
  const server = await office.addHost("server", { address: "10.1.0.1/24" });
  await rack.plug(server, { name: "eth1", address: "10.2.0.1/24" });
  const router = await office.addHost("router", { address: "10.1.0.2/24" });
  await remote.plug(router, { name: "eth1", address: "10.3.0.1/24" });
  await server.ip("route", "add", "default", "via", "10.1.0.2");
  const forwards = ["ip_forward", "conf/all/bc_forwarding", "conf/eth0/bc_forwarding"];
  await router.run(["sh", "-ec", forwards.map((name) => `echo 1 >/proc/sys/net/ipv4/${name}`).join(";")]);
  const listeners = [];
  for (const [index, lan] of [office, rack, remote].entries()) {
    const host = await lan.addHost("listener", { address: `10.${index + 1}.0.9/24` });
    listeners.push(host.start("listener", [process.execPath, "--eval", LISTENER]));
    await listeners[index].prints(/listening/);
  }

  const wake = (macs: string[], network?: object) =>
    usePower(server, { via: "wakeOnLan" }, ["on", "status"], { macs, network });
  t.strictSame(await wake(MACS, { interface: "eth1", relayed: false, subnet: parseSubnet("10.2.0.0/24") }), [
    "done",
    "unknown",
  ]);
  t.match(await wake(["52:54:00:ab:20:03"], { relayed: true, subnet: parseSubnet("10.3.0.0/24") }), ["done"]);
  t.match(await wake(MACS), [/^refused: .* the machine's network/]);
  t.match(await wake(MACS, { interface: "eth7", relayed: false }), [/^unreachable: .* eth7: ENODEV/]);

  const networks = [
    { interface: "eth0", range: "10.1.0.100-10.1.0.199" },
    { interface: "eth1", range: "10.2.0.100-10.2.0.199" },
  ];
  const machine = {
    kind: "Machine",
    name: "nas",
    macs: ["52:54:00:ab:20:04"],
    ip: "10.2.0.50",
    power: { via: "wakeOnLan" },
  };
  const daemon = await startDaemon(server, { config: { networks }, site: JSON.stringify(machine) });
  await daemon.cli("power", "on", "nas");

  const heard = [];
  for (const [index, listener] of listeners.entries()) {
    // Whatever was sent to it comes before this.
    await server.run([process.execPath, "--eval", SENDER, `10.${index + 1}.0.9`]);
    await listener.prints(/heard 656e64/);
    heard.push([...new Set(listener.output.match(/(?<=heard )f\w+/g))]);
  }
  const magic = (digits: string) => `ffffffffffff${digits.repeat(16)}`;
  t.strictSame(heard[0], [], "the office hears nothing");
  t.strictSame(heard[1], [magic("525400ab2001"), magic("525400ab2002"), magic("525400ab2004")]);
  t.strictSame(heard[2], [magic("525400ab2003")], "behind a relay, the router broadcasts it");
});
