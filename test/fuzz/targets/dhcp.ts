import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { bootFields } from "../../../src/dhcp/boot-options.js";
import { identifyClient } from "../../../src/dhcp/client.js";
import { circuitIdOf } from "../../../src/dhcp/relay.js";
import { destinationOf, locateNetwork } from "../../../src/dhcp/locate.js";
import { decodePacket, encodePacket, Option, Type } from "../../../src/dhcp/packet.js";
import { buildReply } from "../../../src/dhcp/reply.js";
import { parseSubnet } from "../../../src/net/address.js";

const captures = JSON.parse(
  readFileSync(new URL("../../../../fixtures/packets/captures.json", import.meta.url), "utf8"),
);
const SEEDS = Object.values(captures).flatMap((client) => Object.values(client).map((hex) => Buffer.from(hex, "hex")));
const WORDS = ["PXEClient:Arch:00000", "PXEClient", "HTTPClient:Arch:00016", "U-Boot.armv8", "iPXE", "gPXE"];
const CODES = Object.values(Option);

const framed = (code, value) => Buffer.concat([Buffer.of(code, value.length), value]);

function valueOf(dice, code) {
  if (dice.oneIn(4)) return dice.bytes(dice.oneIn(16) ? 255 : dice.below(8));
  if (code === Option.vendorClass || code === Option.userClass) return Buffer.from(dice.pick(WORDS));
  if (code === Option.architecture) return Buffer.of(0, dice.below(30));
  if (code === Option.uuid)
    return Buffer.concat([Buffer.from(dice.pick(["\0RPi4", "\x005iPR", "\0uuid"])), dice.bytes(12)]);
  if (![Option.relayAgent, Option.ipxe, Option.vendorSpecific].includes(code)) return dice.bytes(dice.pick([1, 2, 4]));
  const inner = () =>
    framed(
      dice.pick([1, 2, 5, 0x13, 0x18, 0x24, 71]),
      dice.oneIn(2) ? Buffer.of(10, 1, 0, 1) : dice.bytes(dice.below(9)),
    );
  return Buffer.concat(dice.upTo(4, inner));
}

export function generate(dice) {
  const seed = dice.pick(SEEDS);
  if (dice.oneIn(4)) return dice.spoilBytes(1, seed);
  const option = (code = dice.oneIn(8) ? dice.byte() : dice.pick(CODES)) => framed(code, valueOf(dice, code));
  const options = (most) => dice.spoilBytes(6, Buffer.concat([...dice.upTo(most, option), Buffer.of(255)]));
  const header = Buffer.from(seed.subarray(0, 240));
  // The addresses, and the two fields that option 52 can fill with options.
  if (dice.oneIn(2)) header.set([10, dice.below(3), 0, dice.byte()], dice.pick([12, 24]));
  for (const [start, end] of [
    [44, 108],
    [108, 236],
  ])
    if (dice.oneIn(4)) options(3).copy(header.subarray(start, end));
  return Buffer.concat([header, option(Option.type), option(Option.vendorClass), options(dice.oneIn(50) ? 60 : 8)]);
}

const networks = [{ subnet: parseSubnet("10.0.0.0/24") }, { subnet: parseSubnet("10.1.0.0/24"), relayed: true }];
const link = { name: "eth0", address: "10.0.0.1", mtu: 1500, networks };
const extras = new Map([1, 3, 6, 15, 119, 121].map((code) => [code, Buffer.alloc(code < 100 ? 4 : 160, code)]));

function assertSurvivesTheWire(packet) {
  const bytes = encodePacket(packet);
  const back = decodePacket(bytes);
  assert(typeof back !== "string", `its encoding is refused: ${back}`);
  for (const field of ["op", "xid", "flags", "ciaddr", "yiaddr", "giaddr", "mac"])
    assert.equal(back[field], packet[field]);
  assert.equal(back.options.size, packet.options.size);
  for (const [code, value] of packet.options) assert(value.equals(back.options.get(code)), `option ${code} changed`);
}

export function check(bytes) {
  const packet = decodePacket(bytes);
  if (typeof packet === "string") return false;
  // The encoder never overloads.
  assertSurvivesTheWire({
    ...packet,
    options: new Map([...packet.options].filter(([code]) => code !== Option.overload)),
  });

  circuitIdOf(packet);
  const client = identifyClient(packet);
  const vehicle = (["lease", "proxy-offer", "boot-server"] as const)[bytes.length % 3];
  const boot = client && bootFields(packet, client, vehicle, link.address, "ipxe/snponly.efi");
  const reply = buildReply(packet, link, { type: Type.offer, yiaddr: "10.0.0.9", extras, ...boot });
  assertSurvivesTheWire(reply);
  assert(reply.xid === packet.xid && reply.mac === packet.mac, "the reply is to another request");

  const source = { address: "0.0.0.0", port: 68 };
  const arrival = { packet, link: link as never, source, bootServer: vehicle === "boot-server" };
  const network = locateNetwork(arrival);
  if (typeof network !== "string") assert.match(destinationOf(arrival, reply, network, 67).address, /^(\d+\.){3}\d+$/);
  return true;
}
