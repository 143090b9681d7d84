import { noAddressIn, type Offer } from "../fleet/leases/leases.js";
import { contains, isLoopback, NO_ADDRESS } from "../net/address.js";
import { NO_PROXY_WAIT, type BootFields } from "./boot-options.js";
import { bootFieldsFor, ignore, ignoreQuietly, type Decision, type DhcpServices, type Exchange } from "./exchange.js";
import { addressBytes, Option, readAddress, Type, typeOf } from "./packet.js";
import { probe } from "./probe.js";
import { isRelaysAddress, serverIdOverrideOf } from "./relay.js";

/** Each silent address costs half a second; past these, the client's next DISCOVER goes on with the search. */
const MAX_PROBES = 8;

type Handler = (services: DhcpServices, exchange: Exchange) => Promise<Decision>;

function extrasFor({ packet, client, network: { encoded }, hostname }: Exchange): ReadonlyMap<number, Buffer> {
  // Only firmware names its architecture, even where it doesn't say what it is.
  const extras = client || packet.options.has(Option.architecture) ? encoded.firmware : encoded.host;
  return hostname ? new Map(extras).set(Option.hostname, Buffer.from(hostname)) : extras;
}

/** Who is using an address that we are about to offer. */
function userOf(
  { address, fresh, lastHolder }: Offer,
  exchange: Exchange,
): Promise<string | undefined> | string | undefined {
  const { packet, network, link } = exchange;
  if (!fresh) return undefined;
  if (isRelaysAddress(packet, address)) return "the relay";
  // On loopback every address answers.
  return network.probe && !isLoopback(address) ? probe(link, address, packet.mac, lastHolder) : undefined;
}

function lease(services: DhcpServices, exchange: Exchange, type: number, yiaddr: string): Decision {
  const { client, network } = exchange;
  const boot = bootFieldsFor(services, exchange, "lease");
  const { siaddr, file, options: bootOptions }: Partial<BootFields> = typeof boot === "string" ? {} : boot;
  const options = client?.program.endsWith("ipxe")
    ? new Map([[Option.ipxe, NO_PROXY_WAIT], ...(bootOptions ?? [])])
    : bootOptions;
  return {
    kind: "reply",
    type,
    yiaddr,
    siaddr,
    file,
    times: network.encoded.times,
    options,
    extras: extrasFor(exchange),
  };
}

const discover: Handler = async (services, exchange) => {
  const { leases, registry } = services;
  const { packet, network, client } = exchange;
  const { mac } = packet;
  const requested = readAddress(packet.options.get(Option.requestedAddress));
  for (let probes = 0; probes < MAX_PROBES; probes++) {
    const offer = leases.offer(network, mac, requested);
    if (!offer) {
      const message = noAddressIn(network);
      registry.events.emitThrottled({ type: "pool-full", level: "warn", mac, message });
      return ignoreQuietly(message);
    }
    const { address } = offer;
    const user = await userOf(offer, exchange);
    if (user === undefined) {
      // A Pi 3 never sends a REQUEST, and uses the address all the same.
      const granted = client?.program === "rpi" ? await leases.grant(network, mac, address, "unasked") : undefined;
      return granted && granted.kind !== "ack"
        ? ignore(granted.reason)
        : lease(services, exchange, Type.offer, address);
    }
    leases.setAside(address);
    registry.events.emit({
      type: "address-in-use",
      level: "warn",
      mac,
      message: `${address} is in use by ${user} without a lease, so it is set aside`,
    });
  }
  return ignore("every address that was tried is in use");
};

function nak({ registry }: DhcpServices, mac: string, reason: string): Decision {
  registry.events.emitThrottled({ type: "nak", mac, message: `was refused an address: ${reason}` });
  return { kind: "reply", type: Type.nak, extras: new Map([[Option.message, Buffer.from(reason)]]) };
}

/** Gives a reply this server id, unless it has one already: a Raspberry Pi's must be that of its TFTP server. */
function withServerId(decision: Decision, server: string): Decision {
  if (decision.kind === "ignore") return decision;
  return { ...decision, options: new Map([[Option.serverId, addressBytes(server)], ...(decision.options ?? [])]) };
}

// RFC 2131 section 4.3.2.
const request: Handler = async (services, exchange) => {
  const { packet, network, link } = exchange;
  const { mac, options, ciaddr } = packet;
  const chosen = readAddress(options.get(Option.serverId));
  const elsewhere = chosen !== undefined && chosen !== link.address && chosen !== serverIdOverrideOf(packet);
  // A relay may reach us by two links (section 4.1). Two links on one wire have a network each, and only one may answer.
  if (elsewhere && !(network.relayed && services.registry.settings.addresses.includes(chosen))) {
    services.leases.withdraw(network, mac);
    const { registry } = services;
    const message = `took the offer of another DHCP server, ${chosen}`;
    if (registry.isOurs(chosen)) registry.boots.answered(mac);
    else {
      registry.events.emitThrottled({ type: "other-server", level: "warn", mac, message });
      registry.boots.lostTo(mac, chosen);
    }
    return ignoreQuietly(`it ${message}`);
  }
  const address = readAddress(options.get(Option.requestedAddress)) ?? ciaddr;
  if (address === NO_ADDRESS) return ignore("its REQUEST names no address");
  const granted = await services.leases.grant(
    network,
    mac,
    address,
    chosen === undefined ? "confirming" : "selecting",
    exchange.client !== undefined,
  );
  if (granted.kind === "ignore") return granted;
  const decided =
    granted.kind === "ack" ? lease(services, exchange, Type.ack, address) : nak(services, mac, granted.reason);
  // iPXE drops an answer from another server than the one that it chose.
  return elsewhere ? withServerId(decided, chosen) : decided;
};

const ending =
  (state: "Released" | "Declined"): Handler =>
  async ({ leases, registry }, { packet, link }) => {
    const { mac, options, ciaddr } = packet;
    const server = readAddress(options.get(Option.serverId)) ?? link.address;
    // A relayed client's route to us may end on another link than its relay's did.
    if (!registry.isOurs(server) && server !== serverIdOverrideOf(packet)) return ignore(`it is for ${server}`);
    const address = state === "Declined" ? readAddress(options.get(Option.requestedAddress)) : ciaddr;
    const ended = address !== undefined && (await leases.end(mac, address, state));
    return ended ? ignoreQuietly("it needs no reply") : ignore("it doesn't hold that address");
  };

// RFC 2131 section 4.3.5: settings, with no lease time and no address.
const inform: Handler = (_services, exchange) => {
  const { network, packet } = exchange;
  // Some clients leave their address out, and the answer is then broadcast.
  if (packet.ciaddr !== NO_ADDRESS && !contains(network.subnet, packet.ciaddr))
    return Promise.resolve(ignore(`its address isn't in ${network.subnet.cidr}`));
  return Promise.resolve({ kind: "reply", type: Type.ack, extras: extrasFor(exchange) });
};

const HANDLERS = new Map<number | undefined, Handler>([
  [Type.discover, discover],
  [Type.request, request],
  [Type.decline, ending("Declined")],
  [Type.release, ending("Released")],
  [Type.inform, inform],
]);

/** Answers as the network's own DHCP server. */
export function answerAsAuthority(services: DhcpServices, exchange: Exchange): Promise<Decision> {
  const handler = HANDLERS.get(typeOf(exchange.packet));
  if (!handler) return Promise.resolve(ignore("a server doesn't take this message type"));
  const decided = handler(services, exchange);
  const override = serverIdOverrideOf(exchange.packet);
  return override === undefined ? decided : decided.then((decision) => withServerId(decision, override));
}
