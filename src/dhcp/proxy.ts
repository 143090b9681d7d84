import { bootFieldsFor, ignore, type Decision, type DhcpServices, type Exchange } from "./exchange.js";
import { Option, readAddress, Type, typeOf } from "./packet.js";

/** Tells a netboot client what to load, and leaves its address to another server. Port 4011 always works this way. */
export async function answerAsProxy(services: DhcpServices, exchange: Exchange): Promise<Decision> {
  const { packet, link, bootServer } = exchange;
  const type = typeOf(packet);
  const offering = type === Type.discover;
  // On port 67 a REQUEST is for the server that leases the address, unless it names us.
  const forUs = bootServer || readAddress(packet.options.get(Option.serverId)) === link.address;
  if (!offering && !(forUs && (type === Type.request || type === Type.inform)))
    return ignore("it is for the LAN's own DHCP server");
  const fields = await bootFieldsFor(services, exchange, offering && !bootServer ? "proxy-offer" : "boot-server");
  return typeof fields === "string"
    ? ignore(fields)
    : { kind: "reply", type: offering ? Type.offer : Type.ack, ...fields };
}
