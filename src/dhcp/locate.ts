import { contains, isLoopback, NO_ADDRESS } from "../net/address.js";
import type { Link, Network } from "../fleet/leases/networks.js";
import { Type, typeOf, type Packet } from "./packet.js";
import { selectedSubnetOf, wantsSourcePort } from "./relay.js";

export const BROADCAST = "255.255.255.255";
const CLIENT_PORT = 68;

export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

/** A request and the way it came. */
export interface Arrival {
  readonly packet: Packet;
  readonly link: Link;
  readonly source: Endpoint;
  /** It came to the PXE boot server's port, 4011, rather than to 67. */
  readonly bootServer: boolean;
  /** See `DhcpRequest.attempt`. */
  readonly attempt?: string;
}

/** The network that the client is on, or why there is none. */
export function locateNetwork({ packet, link, source, bootServer }: Arrival): Network | string {
  const at = (address: string): Network | undefined => link.networks.find(({ subnet }) => contains(subnet, address));
  const named = selectedSubnetOf(packet) ?? packet.giaddr;
  if (named !== NO_ADDRESS) return at(named) ?? `it was relayed from ${named}, which is in no configured subnet`;
  // A relayed client renews, and asks port 4011, without its relay.
  const own = typeOf(packet) === Type.discover ? undefined : at(packet.ciaddr);
  const network = own ?? (bootServer ? at(source.address) : undefined) ?? link.networks.find(({ relayed }) => !relayed);
  return network ?? `only relayed networks are served on ${link.name}`;
}

/** True for a client on the daemon's own host, which can hear neither broadcasts nor the address that it is leased. */
export function isLocal({ link, source }: Arrival): boolean {
  return isLoopback(link.address) || source.address === link.address;
}

// RFC 2131 section 4.1. A client without an address always gets a broadcast: a UDP socket can't send to a bare MAC.
export function destinationOf(arrival: Arrival, reply: Packet, network: Network, serverPort: number): Endpoint {
  const { packet, source } = arrival;
  if (isLocal(arrival) || (arrival.bootServer && source.address !== NO_ADDRESS)) return source;
  if (packet.giaddr !== NO_ADDRESS) {
    // Section 4.3.5. A relay delivers to `yiaddr`, which the answer to an INFORM lacks.
    const direct = typeOf(packet) === Type.inform && contains(network.subnet, packet.ciaddr);
    if (direct) return { address: packet.ciaddr, port: CLIENT_PORT };
    return { address: packet.giaddr, port: wantsSourcePort(packet) ? source.port : serverPort };
  }
  const reachable = contains(network.subnet, packet.ciaddr) && (typeOf(reply) !== Type.nak || network.relayed);
  return { address: reachable ? packet.ciaddr : BROADCAST, port: source.port };
}
