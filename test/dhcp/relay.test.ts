import t from "tap";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { ACK, DECLINE, DISCOVER, INFORM, ip, NAK, nthMac, OFFER } from "../support/dhcp-client.js";
import { pxe, relayAgent, RELEASE, REQUEST } from "../support/dhcp-client.js";

const US = "127.0.0.1";
const networks = [
  { interface: "lo", range: "127.0.0.100-127.0.0.200" },
  { subnet: "127.0.5.0/24", range: "127.0.5.100-127.0.5.200", router: "127.0.5.1" },
  { subnet: "127.0.6.0/24", mode: "proxy" },
];
const giaddr = "127.0.5.1";
const OVERRIDE = "127.0.5.2";
const overriding = (address = OVERRIDE) => relayAgent("p", 11, 4, ...ip(address));

const site = await serve(t, { site: INSTALL_ALL, config: { networks } });
const { dhcp } = site;
let macs = 0;
const newMac = () => nthMac(++macs);

t.test("a relay's server-id override is in every reply, and a REQUEST that names it is ours", async (t) => {
  const mac = newMac();
  const options = overriding();
  const expect = (reply, type) => t.has(reply, { type, options: { 54: ip(OVERRIDE) } });
  expect(await dhcp.ask({ type: DISCOVER, mac, giaddr, options }), OFFER);
  const ack = await dhcp.lease(mac, { ...options, ...pxe(0) }, { giaddr });
  expect(ack, ACK);
  t.has(ack, { siaddr: US, file: "undionly.kpxe" }, "files still come from the server");
  expect(await dhcp.ask({ type: REQUEST, mac, giaddr, ciaddr: ack.yiaddr, options }), ACK);
  expect(await dhcp.ask({ type: INFORM, mac, giaddr, ciaddr: ack.yiaddr, options }), ACK);
  expect(await dhcp.ask({ type: REQUEST, mac, giaddr, options: { ...options, 50: ip("127.0.9.9") } }), NAK);
  t.strictSame(site.events("other-server"), []);

  const request = { type: REQUEST, mac, giaddr, options: { 50: ip(ack.yiaddr), 54: ip(OVERRIDE) } };
  t.ok(await dhcp.silence(request), "without the sub-option, that is another server");
});

t.test("so are a RELEASE and a DECLINE that name it", async (t) => {
  for (const [type, state] of [
    [RELEASE, "Released"],
    [DECLINE, "Declined"],
  ]) {
    const mac = newMac();
    const { yiaddr } = await dhcp.lease(mac, {}, { giaddr });
    const options = { ...overriding(), 50: ip(yiaddr), 54: ip(OVERRIDE) };
    await dhcp.silence({ type, mac, giaddr, ciaddr: yiaddr, options });
    await eventually(() => site.events(state.toLowerCase()).some((event) => event.mac === mac));
    const { items } = await site.get("leases");
    t.match(JSON.stringify(items.filter((lease) => JSON.stringify(lease).includes(`"${yiaddr}"`))), state);
  }
});

t.test(
  "a proxy offer and a Raspberry Pi's keep the server's own id, to which those clients go for files",
  async (t) => {
    const options = { ...overriding(), ...pxe(0) };
    const proxied = await dhcp.ask({ type: DISCOVER, mac: newMac(), giaddr: "127.0.6.1", options });
    t.strictSame(proxied.options[54], ip(US));
    const pi = await dhcp.lease("b8:27:eb:00:00:01", options, { giaddr });
    t.has(pi, { type: ACK, options: { 54: ip(US) } });
  },
);

t.test("no address that a relay gives as its own is offered", async (t) => {
  for (const [code, address] of [
    [5, "127.0.5.190"],
    [11, "127.0.5.191"],
  ] as const) {
    const options = { ...relayAgent("p", code, 4, ...ip(address)), 50: ip(address) };
    t.not((await dhcp.ask({ type: DISCOVER, mac: newMac(), giaddr, options })).yiaddr, address);
  }
});

t.test("a sub-option of the wrong length is passed over", async (t) => {
  const options = { ...relayAgent("p", 5, 1, 9, 11, 2, 1, 2), 118: ip("127.0.5.0") };
  const offer = await dhcp.ask({ type: DISCOVER, mac: newMac(), giaddr: "127.0.9.1", options });
  t.match(offer.yiaddr, /^127\.0\.5\./);
  t.strictSame(offer.options[54], ip(US));
});

t.test("a subnet may be selected without giaddr, and a giaddr of all ones is no relay", async (t) => {
  const offered = async (fields) => (await dhcp.ask({ type: DISCOVER, mac: newMac(), ...fields })).yiaddr;
  t.match(await offered({ options: relayAgent("p", 5, 4, 127, 0, 5, 0) }), /^127\.0\.5\./);
  t.match(await offered({ options: { 118: ip("127.0.5.0") } }), /^127\.0\.5\./);
  t.match(await offered({ giaddr: "255.255.255.255" }), /^127\.0\.0\./);
});

t.test("a relayed INFORM without an address is answered, for the relay to broadcast", async (t) => {
  const reply = await dhcp.ask({ type: INFORM, mac: newMac(), giaddr });
  t.has(reply, { type: ACK, flags: 0x8000, yiaddr: "0.0.0.0", options: { 3: ip(giaddr) } });
});
