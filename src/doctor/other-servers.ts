import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { openUdp } from "../daemon/sockets.js";
import {
  BOOTREPLY,
  BROADCAST_FLAG,
  decodePacket,
  encodePacket,
  Option,
  readAddress,
  Type,
  typeOf,
} from "../dhcp/packet.js";
import type { Packet } from "../dhcp/packet.js";
import { isLoopback, NO_ADDRESS } from "../net/address.js";
import { DOCTOR_MAC } from "../net/mac.js";
import { printable } from "../telemetry/events.js";
import type { Link } from "../fleet/leases/networks.js";
import { Refusal } from "../documents/problems.js";
import type { Finding } from "../resources/server-status.js";
import { BLANK_REQUEST } from "../simulate/dhcp-client.js";

const [SERVER_PORT, CLIENT_PORT] = [67, 68];
/** dnsmasq pings an address for three seconds before it offers it. */
const WAITS_MS = [1000, 3500];

/** Broadcasts a DISCOVER as any host would, and returns the offers by server address. It accepts none. */
async function offersOn(link: Link): Promise<Map<string, Packet>> {
  const purpose = {
    service: `a DHCP client on ${link.name}`,
    advice: "It is usually this host's own DHCP client. Or run doctor on another host of that LAN",
  };
  const socket = await openUdp(link, CLIENT_PORT, true, purpose);
  const xid = randomInt(2 ** 32);
  const offers = new Map<string, Packet>();
  socket.on("error", () => undefined);
  socket.on("message", (bytes, { address }) => {
    const reply = decodePacket(bytes);
    if (typeof reply !== "string" && reply.op === BOOTREPLY && reply.xid === xid && typeOf(reply) === Type.offer)
      offers.set(readAddress(reply.options.get(Option.serverId)) ?? address, reply);
  });
  const options = new Map([[Option.type, Buffer.of(Type.discover)]]);
  const discover = encodePacket({ ...BLANK_REQUEST, xid, mac: DOCTOR_MAC, flags: BROADCAST_FLAG, options });
  for (const wait of WAITS_MS) {
    socket.send(discover, SERVER_PORT, "255.255.255.255");
    await sleep(wait);
  }
  socket.close();
  return offers;
}

function verdict(name: string, proxy: boolean, offers: ReadonlyMap<string, Packet>): [Finding["result"], string] {
  const others = [...offers].filter(([, { yiaddr }]) => yiaddr !== NO_ADDRESS);
  const who = others.map(([server, { yiaddr }]) => `${server} (which offers ${yiaddr})`).join(" and ");
  const [booting] = others.filter(([, { file }]) => file !== "");
  if (!proxy) {
    return others.length === 0
      ? ["ok", `no other DHCP server answers on ${name}`]
      : ["problem", `another DHCP server answers on ${name}: ${who}. Serve beside it with --proxy, or switch it off`];
  }
  if (others.length === 0)
    return [
      "problem",
      `no DHCP server answers on ${name}, so machines get no address. Serve with --range, not --proxy`,
    ];
  return booting
    ? [
        "problem",
        `${booting[0]} names the boot file ${printable(booting[1].file)}, which machines may prefer. Remove it there`,
      ]
    : ["ok", `the DHCP server on ${name} is ${who}`];
}

/**
 * Looks for other DHCP servers on a link that the user has named. `peers` are the daemons that share this one's store.
 */
export async function checkOtherServers(link: Link, peers: readonly string[]): Promise<Finding[]> {
  const check = "dhcp";
  const network = link.networks.find(({ relayed }) => !relayed);
  if (!network || isLoopback(link.address)) return [];
  try {
    const [result, message] = verdict(
      link.name,
      network.mode === "proxy",
      new Map([...(await offersOn(link))].filter(([server]) => !peers.includes(server))),
    );
    return [{ check, result, message }];
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [{ check, result: "note", message: `other DHCP servers weren't looked for: ${error.message}` }];
  }
}
