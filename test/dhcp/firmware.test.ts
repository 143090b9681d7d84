import { readFileSync } from "node:fs";
import t from "tap";
import { BASICS, eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { ACK, dhcpClient, DISCOVER, hex, INFORM, ip, ipxe, NAK, nthMac, OFFER } from "../support/dhcp-client.js";
import { parse, pxe, relayAgent, request, REQUEST } from "../support/dhcp-client.js";

const US = "127.0.0.1";
const NONE = "0.0.0.0";
const INSTALLED = nthMac(0xffff);
const SITE = `${INSTALL_ALL}---\n{ kind: Machine, name: installed, macs: ["${INSTALLED}"], provisioned: true }`;
const LOCAL = { interface: "lo", range: "127.0.0.100-127.0.0.200" };
const FAR = { subnet: "127.0.5.0/24", range: "127.0.5.100-127.0.5.200", router: "127.0.5.1", leaseTime: "10m" };
const RELAY = { giaddr: "127.0.5.1" };

const httpBoot = (arch = 16) => ({ 60: `HTTPClient:Arch:000${arch}:UNDI:003000`, 93: [0, arch] });
const scriptOf = (site, mac) => new RegExp(`^http://${US}:${site.ports.http}/.*${mac.replaceAll(":", "-")}.*\\.ipxe$`);
const statusOf = (site, mac) => eventually(async () => (await site.api("GET", `machines/${mac}`)).body.status);

// Most tests share these two daemons, each test with MACs of its own.
const assets = { "ipxe-arm64.efi": "a loader" };
const lan = await serve(t, { site: SITE, assets, config: { networks: [LOCAL, FAR] } });
const proxy = await serve(t, { site: SITE, assets, network: { mode: "proxy" } });
let macs = 0x100;
const newMac = () => nthMac(++macs);

const proxyOffer = (options, mac = newMac()) => proxy.dhcp.ask({ type: DISCOVER, mac, options });
const askBootServer = (site, mac, options, ciaddr = "127.0.0.50") =>
  site.dhcp.ask({ type: REQUEST, mac, ciaddr, options }, { to: site.ports.pxe });

t.test("the boot file is in the header and in option 67, which ends with a NUL", async (t) => {
  const mac = newMac();
  for (const reply of [await lan.dhcp.ask({ type: DISCOVER, mac, options: pxe() }), await lan.dhcp.lease(mac, pxe())])
    t.same([reply.siaddr, reply.file, String(reply.options[67])], [US, "undionly.kpxe", "undionly.kpxe\0"]);
});

t.test("a boot URL fits the header, and no reply overloads or splits an option", async (t) => {
  const mac = newMac();
  const { file, options, order } = await lan.dhcp.lease(mac, ipxe());
  t.match(file, scriptOf(lan, mac));
  t.same([String(options[67]), options[52], order], [`${file}\0`, undefined, [...new Set(order)]]);
});

t.test("overloaded and split options in a request are read", async (t) => {
  const bytes = request({ type: DISCOVER, mac: newMac(), options: { 52: [3], 60: "PXE" } });
  bytes.set([60, 3, ...Buffer.from("Cli"), 0, 93, 1, 0, 255], 108);
  bytes.set([60, 3, ...Buffer.from("ent"), 93, 1, 7, 255], 44);
  t.equal((await lan.dhcp.ask(bytes)).file, "ipxe.efi");
});

t.test("iPXE is told by option 175 or 77, and isn't given itself again", async (t) => {
  for (const marks of [{ 175: ipxe()[175] }, { 77: "iPXE" }, { 77: "\x04iPXE" }]) {
    const mac = newMac();
    t.match((await lan.dhcp.lease(mac, { ...pxe(), ...marks })).file, scriptOf(lan, mac));
  }
});

t.test("an iPXE ROM that lacks HTTP or our kernels' format gets a full iPXE, as does gPXE", async (t) => {
  const fileFor = async (arch, ...features) =>
    (await lan.dhcp.lease(newMac(), { ...ipxe(arch), 175: features.flatMap((feature) => [feature, 1, 1]) })).file;
  t.same(
    [await fileFor(0, 0x13), await fileFor(0, 0x18), await fileFor(0, 0x13, 0x24)],
    Array(3).fill("undionly.kpxe"),
  );
  t.same([await fileFor(7, 0x24), await fileFor(7, 0x13, 0x18)], ["ipxe.efi", "ipxe.efi"]);
  t.match([await fileFor(0, 0x13, 0x18), await fileFor(7, 0x13, 0x24)], [/^http:/, /^http:/]);
  t.equal((await lan.dhcp.lease(newMac(), { ...ipxe(), 77: "gPXE" })).file, "undionly.kpxe");
});

t.test("each architecture code is known for what it is", async (t) => {
  const platforms = {
    ...{ 0: "bios x86_64", 6: "uefi i386", 7: "uefi x86_64", 9: "uefi x86_64", 10: "uefi arm", 11: "uefi arm64" },
    ...{ 15: "uefi i386", 16: "uefi x86_64", 18: "uefi arm", 19: "uefi arm64", 27: "uefi riscv64" },
    ...{ 21: "uboot arm", 22: "uboot arm64" },
  };
  for (const [code, platform] of Object.entries(platforms)) {
    const mac = newMac();
    await lan.dhcp.lease(mac, pxe(Number(code)));
    const { firmware, arch } = await statusOf(lan, mac);
    t.equal(`${firmware} ${arch}`, platform);
  }
  for (const options of [pxe(7), pxe(9), { 60: pxe(7)[60] }])
    t.equal((await lan.dhcp.lease(newMac(), options)).file, "ipxe.efi");
});

t.test("of several architectures the first known one counts, and a vendor class may end with a NUL", async (t) => {
  t.equal((await lan.dhcp.lease(newMac(), { ...pxe(2), 93: hex("0002 0007 0000") })).file, "ipxe.efi");
  const mac = newMac();
  await lan.dhcp.lease(mac, { 60: "U-Boot.armv8\0" });
  t.match(await statusOf(lan, mac), { firmware: "uboot", arch: "arm64" });
});

t.test("an unknown architecture isn't taken for BIOS: it gets an address, no file and an event", async (t) => {
  for (const options of [pxe(2), pxe(200), { ...pxe(), 93: [1, 0] }, { 60: "PXEClient" }]) {
    const mac = newMac();
    const ack = await lan.dhcp.lease(mac, options);
    t.same([ack.type, ack.file, ack.options[67]], [ACK, "", undefined]);
    t.match(lan.events("unbootable").at(-1), { mac, msg: "architecture" });
  }
});

t.test("an ordinary lease has no PXEClient in it, which would send edk2 to port 4011", async (t) => {
  for (const options of [pxe(0), pxe(7), ipxe(7)]) {
    const ack = await lan.dhcp.lease(newMac(), options);
    t.same([ack.options[60], ack.options[43]], [undefined, undefined]);
  }
});

t.test("port 4011 always answers, BIOS too, with or without option 54, to the source port", async (t) => {
  for (const site of [lan, proxy]) {
    const other = { ...site, dhcp: await dhcpClient(t, site.ports.pxe) };
    for (const [options, file] of [
      [pxe(7), "ipxe.efi"],
      [{ ...pxe(0), 54: ip(US) }, "undionly.kpxe"],
    ]) {
      const ack = await askBootServer(other, newMac(), options);
      t.same([ack.type, ack.yiaddr, ack.siaddr, ack.file], [ACK, NONE, US, file]);
      t.same([String(ack.options[60]), ack.options[51]], ["PXEClient", undefined]);
    }
  }
  const item = hex("47 04 8000 0000 ff");
  t.same((await askBootServer(proxy, newMac(), { ...pxe(), 43: item })).options[43], item, "a boot item is echoed");
});

t.test("a proxy offer to EFI has 60, 54 and siaddr but no 43, and to BIOS the discovery bypass", async (t) => {
  const [efi, bios] = [await proxyOffer(pxe(7)), await proxyOffer(pxe(0))];
  const common = { 53: Buffer.of(OFFER), 54: ip(US), 60: Buffer.from("PXEClient") };
  t.same([efi.yiaddr, efi.siaddr, efi.file, efi.options], [NONE, US, "", common]);
  t.same([bios.yiaddr, bios.siaddr, bios.file], [NONE, US, "undionly.kpxe"]);
  t.same(bios.options, { ...common, 43: hex("06 01 08 ff"), 67: Buffer.from("undionly.kpxe\0") });
});

t.test("a proxy answers a REQUEST on port 67 only from a client that has an address", async (t) => {
  const fields = { type: REQUEST, mac: newMac(), options: { ...pxe(), 54: ip(US) } };
  t.ok(await proxy.dhcp.silence(fields));
  t.match(await proxy.dhcp.ask({ ...fields, ciaddr: "127.0.0.50" }), { type: ACK, file: "undionly.kpxe" });
});

t.test("a proxy leaves ordinary clients, and every address, to the LAN's own server", async (t) => {
  const [laptop, booting] = [newMac(), newMac()];
  const silences = await Promise.all([
    proxy.dhcp.silence({ type: DISCOVER, mac: laptop }),
    proxy.dhcp.silence({ type: REQUEST, mac: laptop, ciaddr: "127.0.0.50" }, proxy.ports.pxe),
    proxy.dhcp.silence({ type: REQUEST, mac: booting, options: { ...pxe(), 50: ip("10.0.0.5") } }),
    proxy.dhcp.silence({ type: REQUEST, mac: booting, options: { ...pxe(), 54: ip("127.0.0.2") } }),
  ]);
  t.same(silences, [true, true, true, true]);
  t.equal((await proxy.api("GET", `machines/${laptop}`)).status, 404);
  t.same((await proxy.get("leases")).items, []);
});

t.test("option 97 is echoed, read as little-endian, and never keyed on", async (t) => {
  const uuid = hex("00 33221100 5544 7766 8899 aabbccddeeff");
  const first = newMac();
  t.same((await lan.dhcp.lease(first, { ...pxe(), 97: uuid })).options[97], uuid);
  t.equal((await statusOf(lan, first)).uuid, "00112233-4455-6677-8899-aabbccddeeff");
  const addresses = new Set();
  for (const id of [uuid, uuid, Buffer.alloc(17), Buffer.alloc(17)])
    addresses.add((await lan.dhcp.lease(newMac(), { ...pxe(), 97: id })).yiaddr);
  t.equal(addresses.size, 4);
  t.same((await proxyOffer({ ...pxe(7), 97: Buffer.alloc(17) })).options[97], Buffer.alloc(17));
});

t.test("a machine keeps one address whatever its client id, and two with one id don't share", async (t) => {
  const mac = newMac();
  const duid = { 61: hex("ff 00000001 0002 0000ab11 0102030405060708") };
  const { yiaddr } = await lan.dhcp.lease(mac, pxe());
  for (const options of [{ ...ipxe(), 61: hex(`01${mac}`) }, duid])
    t.equal((await lan.dhcp.lease(mac, options)).yiaddr, yiaddr);
  t.not((await lan.dhcp.lease(newMac(), duid)).yiaddr, yiaddr);
});

t.test("a relayed reply is padded to 300 bytes after END, with option 82 last", async (t) => {
  const options = relayAgent("ge-0/0/1", 2, 2, 0, 255);
  const nak = await lan.dhcp.ask({ type: REQUEST, mac: newMac(), ...RELAY, options: { ...options, 50: ip(US) } });
  const ack = await lan.dhcp.lease(newMac(), options, RELAY);
  for (const reply of [ack, nak]) {
    t.same([reply.giaddr, reply.order.at(-1), reply.options[82]], [RELAY.giaddr, 82, options[82]]);
    t.ok(reply.bytes.length >= 300 && !reply.order.includes(0));
  }
  t.equal((await lan.dhcp.ask({ type: INFORM, mac: newMac(), ciaddr: "127.0.0.9" })).bytes.length, 300);
  t.same([ack.flags, nak.type, nak.flags], [0, NAK, 0x8000]);
});

t.test("options that a ROM asks for and that we don't have are skipped", async (t) => {
  const everything = Array.from({ length: 255 }, (_, code) => code + 1);
  t.same((await lan.dhcp.lease(newMac(), { ...pxe(), 55: everything })).order, [53, 54, 51, 58, 59, 67, 1]);
});

t.test("UEFI HTTP boot gets HTTPClient and a URL that answers HEAD, even with a doubled slash", async (t) => {
  for (const reply of [await lan.dhcp.lease(newMac(), httpBoot()), await proxyOffer(httpBoot())]) {
    t.same([String(reply.options[60]), String(reply.options[67])], ["HTTPClient", `${reply.file}\0`]);
    const { origin, pathname } = new URL(reply.file);
    for (const path of [pathname, `/${pathname}`, pathname.replaceAll("/", "//")]) {
      const { status, headers } = await fetch(origin + path, { method: "HEAD", redirect: "manual" });
      t.same([status, headers.get("content-length")], [200, String("ipxe.efi".length)], path);
    }
  }
});

t.test("iPXE is told not to wait for a proxy offer only by the authoritative server", async (t) => {
  const offer = await lan.dhcp.ask({ type: DISCOVER, mac: newMac(), options: ipxe() });
  t.same(offer.options[175], hex("b0 01 01"));
  t.equal((await proxyOffer(ipxe())).options[175], undefined);
});

t.test("a proxy gives iPXE a URL without a token, and BIOS or iPXE that should boot its disk no offer", async (t) => {
  const mac = newMac();
  const { file } = await proxyOffer(ipxe(7), mac);
  t.match(file, scriptOf(proxy, mac));
  t.notMatch(file, /[0-9a-f]{32}/);
  const asks = [pxe(0), ipxe(), ipxe(7)].map((options) => ({ type: DISCOVER, mac: INSTALLED, options }));
  t.same(await Promise.all(asks.map((ask) => proxy.dhcp.silence(ask))), [true, true, true]);
});

t.test("a user's options reach hosts, but 43, 60, 66, 67 and split ones never reach a netboot client", async (t) => {
  const options = { 43: "01:02:03", 60: "PXEClient", 66: "tftp.lab", 67: "phone.cfg", 224: "x".repeat(300), wpad: "u" };
  const { dhcp } = await serve(t, { site: SITE, network: { options, localBoot: "none" } });
  const asking = { 55: [43, 60, 66, 67, 224, 252], 57: hex("05c0") };
  const sent = (reply) => asking[55].filter((code) => reply.options[code]);
  t.same(sent(await dhcp.lease(newMac(), asking)), asking[55]);
  for (const client of [pxe(0), pxe(7), pxe(200), ipxe(), httpBoot(), { 93: [0, 0] }, { 60: "U-Boot.armv8" }]) {
    const fields = { mac: INSTALLED, options: { ...asking, ...client } };
    t.same(sent(await dhcp.lease(INSTALLED, fields.options)), [252]);
    t.same(sent(await dhcp.ask({ type: INFORM, ciaddr: "127.0.0.9", ...fields })), [252]);
  }
  const booting = await dhcp.lease(newMac(), { ...asking, ...pxe() });
  t.same([sent(booting), String(booting.options[67])], [[67, 252], "undionly.kpxe\0"]);
});

t.test("each network has its own addresses and settings, and a relayed client renews without giaddr", async (t) => {
  const mac = newMac();
  const [near, far] = [await lan.dhcp.lease(mac), await lan.dhcp.lease(mac, {}, RELAY)];
  t.match([near.yiaddr, far.yiaddr], [/^127\.0\.0\./, /^127\.0\.5\./]);
  t.same(
    [near.options[3], near.options[51], far.options[3], far.options[51]],
    [undefined, hex("00000e10"), ip(FAR.router), hex("00000258")],
  );
  const renewed = await lan.dhcp.ask({ type: REQUEST, mac, ciaddr: far.yiaddr });
  t.same([renewed.type, renewed.yiaddr, renewed.options[3]], [ACK, far.yiaddr, ip(FAR.router)]);
  t.equal((await lan.dhcp.ask({ type: REQUEST, mac, options: { 50: ip(far.yiaddr) } })).type, NAK, "once it has moved");
});

t.test("a relay may name the client's subnet, and one from an unknown subnet gets an event", async (t) => {
  const stranger = { type: DISCOVER, mac: newMac(), giaddr: "127.0.9.1" };
  t.ok(await lan.dhcp.silence(stranger));
  t.match(await eventually(() => lan.events("unanswered")[0]), { msg: "127.0.9.1, which is in no configured subnet" });
  for (const options of [relayAgent("p", 5, 4, 127, 0, 5, 0), { 118: ip("127.0.5.0") }]) {
    const offer = await lan.dhcp.ask({ ...stranger, options });
    t.match(offer.yiaddr, /^127\.0\.5\./);
    t.has(offer.options, options);
  }
});

t.test("a relay's own address isn't offered", async (t) => {
  const giaddr = "127.0.5.190";
  const offer = await lan.dhcp.ask({ type: DISCOVER, mac: newMac(), giaddr, options: { 50: ip(giaddr) } });
  t.not(offer.yiaddr, giaddr);
  t.match(lan.events("address-in-use"), [{ msg: `${giaddr} is in use by the relay` }]);
});

t.test("a rule matches the circuit id, which holds for requests that bypass the relay", async (t) => {
  const rules = ["rack-1", "00ff"].map(
    (id) => `---\n{ kind: Rule, name: on-${id}, match: { circuitId: "${id}" }, workflow: install }\n`,
  );
  const networks = [LOCAL, FAR, { subnet: "127.0.6.0/24", mode: "proxy" }];
  const site = await serve(t, { site: BASICS + rules.join(""), config: { networks } });
  const fileOn = async (circuit) =>
    (await site.dhcp.lease(newMac(), { ...pxe(7), ...relayAgent(circuit) }, RELAY)).file;
  t.same([await fileOn("rack-1"), await fileOn([0, 255]), await fileOn("rack-2")], ["ipxe.efi", "ipxe.efi", ""]);

  const [proxied, leasing] = [newMac(), newMac()];
  const options = { ...pxe(7), ...relayAgent("rack-1") };
  const offer = await site.dhcp.ask({ type: DISCOVER, mac: proxied, giaddr: "127.0.6.1", options });
  t.same([offer.yiaddr, offer.flags], [NONE, 0x8000], "the relay is asked to broadcast an offer without an address");
  t.equal((await askBootServer(site, proxied, pxe(7), "127.0.6.50")).file, "ipxe.efi");
  const { yiaddr } = await site.dhcp.lease(leasing, options, RELAY);
  t.equal((await site.dhcp.ask({ type: REQUEST, mac: leasing, ciaddr: yiaddr, options: pxe(7) })).file, "ipxe.efi");
  for (const mac of [proxied, leasing])
    t.match(await site.runs(mac), [{ rule: "on-rack-1", status: { state: "Pending" } }]);
});

const captures = JSON.parse(readFileSync(new URL("../../../fixtures/packets/captures.json", import.meta.url), "utf8"));
const RECORDED = {
  "ipxe-bios": { facts: { firmware: "bios", arch: "x86_64" }, file: /^http:.*\.ipxe$/ },
  "ipxe-x64-efi": { facts: { firmware: "uefi", arch: "x86_64" }, file: /^http:.*\.ipxe$/ },
  "edk2-x64-pxe": { facts: { firmware: "uefi", arch: "x86_64" }, file: /^ipxe\.efi$/ },
  "edk2-x64-http": { facts: { firmware: "uefi", arch: "x86_64" }, file: /^http:.*\/ipxe\.efi$/ },
  "edk2-arm64-pxe": { facts: { firmware: "uefi", arch: "arm64" }, file: /^ipxe-arm64\.efi$/ },
  "u-boot-arm64": { facts: { firmware: "uboot", arch: "arm64" }, file: /^$/ },
  udhcpc: { file: /^$/ },
};

for (const name of Object.keys(captures)) {
  const [discover, recordedRequest] = [hex(captures[name].discover), hex(captures[name].request)];
  const { facts, file } = RECORDED[name];
  const mac = discover.toString("hex", 28, 34);

  t.test(`the recorded packets of ${name} get a lease`, async (t) => {
    const offer = await lan.dhcp.ask(discover);
    // The recording names the server and the address of the network that it was made on.
    const taking = Buffer.from(recordedRequest);
    for (const [code, address] of [
      [54, US],
      [50, offer.yiaddr],
    ] as const)
      taking.set(ip(address), taking.indexOf(Buffer.of(code, 4, ...parse(taking).options[code]), 240) + 2);
    const ack = await lan.dhcp.ask(taking);
    t.same([offer.type, ack.type, ack.yiaddr, ack.flags], [OFFER, ACK, offer.yiaddr, parse(taking).flags]);
    t.ok(ack.bytes.length <= parse(discover).options[57].readUInt16BE() - 28);
    t.match([offer.file, ack.file], [file, file]);
    if (facts) t.has(await statusOf(lan, mac), facts);
    t.ok(await lan.dhcp.silence(recordedRequest));
  });

  t.test(`the recorded packets of ${name} get no address from a proxy`, async (t) => {
    const offer = await proxy.dhcp.ask(discover, facts ? {} : { wait: 150 });
    if (facts) {
      t.same([offer.type, offer.yiaddr, offer.siaddr], [OFFER, NONE, US]);
      t.match(await proxy.dhcp.ask(recordedRequest, { to: proxy.ports.pxe }), { type: ACK, yiaddr: NONE, file });
      t.ok(await proxy.dhcp.silence(recordedRequest));
    } else t.same([offer, await proxy.dhcp.silence(recordedRequest)], [undefined, true]);
    if (facts) t.has(await statusOf(proxy, mac), facts);
  });
}
