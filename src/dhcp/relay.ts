import { Option, readAddress, subOptions, type Packet } from "./packet.js";

/** The sub-options of option 82, in which a relay adds what it knows (RFC 3046). */
const SubOption = { circuitId: 1, linkSelection: 5, serverIdOverride: 11, sourcePort: 19 };

function fromRelay({ options }: Packet, code: number): Buffer | undefined {
  const relayAgent = options.get(Option.relayAgent);
  return relayAgent && subOptions(relayAgent).get(code);
}

/** Text if it is printable, else hex. */
export function circuitIdOf(packet: Packet): string | undefined {
  const id = fromRelay(packet, SubOption.circuitId);
  return id?.toString(id.every((byte) => byte >= 0x20 && byte < 0x7f) ? "latin1" : "hex");
}

/** An address in the client's subnet, from a relay whose own address is elsewhere (RFC 3527, RFC 3011). */
export const selectedSubnetOf = (packet: Packet): string | undefined =>
  readAddress(fromRelay(packet, SubOption.linkSelection)) ?? readAddress(packet.options.get(Option.subnetSelection));

/** The address that a relay wants the client to take for the server's, so that renewals pass through it (RFC 5107). */
export const serverIdOverrideOf = (packet: Packet): string | undefined =>
  readAddress(fromRelay(packet, SubOption.serverIdOverride));

/** True for a relay that listens on the port that it sent from, rather than on 67 (RFC 8357). */
export const wantsSourcePort = (packet: Packet): boolean => fromRelay(packet, SubOption.sourcePort) !== undefined;

export const isRelaysAddress = (packet: Packet, address: string): boolean =>
  address === packet.giaddr ||
  address === serverIdOverrideOf(packet) ||
  address === readAddress(fromRelay(packet, SubOption.linkSelection));
