import { leadsToGrub } from "../boot/boot-file.js";
import { NO_ADDRESS } from "../net/address.js";
import { bootFieldsFor, ignoreQuietly, type Decision, type DhcpServices, type Exchange } from "./exchange.js";
import { Option, readAddress, Type, typeOf } from "./packet.js";

/** Debian's GRUB and U-Boot read only the lease, and we can't see whether the other server's names us. */
function warnOfNextServer({ registry }: DhcpServices, { packet, link, order }: Exchange, loader: string): void {
  const message = `boots through ${loader}, which ignores a proxy: it stalls unless the LAN's DHCP server names ${link.address} as its next-server`;
  registry.events.emitThrottled({
    type: "next-server",
    level: "warn",
    machine: order?.machine,
    mac: packet.mac,
    message,
  });
}

/** Tells a netboot client what to load, and leaves its address to another server. Port 4011 always works this way. */
export function answerAsProxy(services: DhcpServices, exchange: Exchange): Decision {
  const { packet, link, bootServer } = exchange;
  const type = typeOf(packet);
  const offering = type === Type.discover;
  // On port 67 a REQUEST is for the server that leases the address, unless it names us. One that has no address
  // yet has mistaken our offer for a lease, and would take our ACK for a lease of 0.0.0.0.
  const namesUs = readAddress(packet.options.get(Option.serverId)) === link.address;
  const forUs = bootServer || (namesUs && packet.ciaddr !== NO_ADDRESS);
  if (!offering && !(forUs && (type === Type.request || type === Type.inform)))
    return ignoreQuietly("it is for the LAN's own DHCP server");
  const fields = bootFieldsFor(services, exchange, offering && !bootServer ? "proxy-offer" : "boot-server");
  if (typeof fields === "string") return ignoreQuietly(fields);
  if (exchange.network.mode === "proxy") {
    if (exchange.client?.program === "uboot") warnOfNextServer(services, exchange, "U-Boot");
    else if (leadsToGrub(fields.file ?? "")) warnOfNextServer(services, exchange, "GRUB");
  }
  return { kind: "reply", type: offering ? Type.offer : Type.ack, ...fields };
}
