import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import type { Server as HttpServer } from "node:http";
import type { AddressInfo, Server } from "node:net";
import { isLoopback, NO_ADDRESS } from "../net/address.js";
import type { Link } from "../fleet/leases/networks.js";
import { Refusal } from "../documents/problems.js";
import type { Ports } from "../resources/config.js";
import { socketOnDevice } from "../net/libc.js";

/** Holds a burst of requests while a commit is synced. The kernel caps it at net.core.rmem_max. */
const RECEIVE_BUFFER_BYTES = 4 * 2 ** 20;
const BACKLOG = 4096;

export interface Purpose {
  /** Such as "DHCP on eth1". */
  readonly service: string;
  /** Sentences of advice for when the port is in use. */
  readonly advice: string;
}

const ADVICE: Record<keyof Ports, string> = {
  nbd: "Or choose another with ports.nbd",
  dhcp: "Firmware asks only at port 67. Its owner is usually dnsmasq, Kea or dhcpd. A dnsmasq can stay if it has `bind-interfaces` and one `interface=`, which is another. For libvirt's, remove <dhcp> with `virsh net-edit` and restart that network. If the LAN needs that server, run Bootsmith on another host, with --proxy",
  pxe: "Firmware asks only at port 4011. Its owner is usually another netboot server, or a dnsmasq with `pxe-service` lines, which you can remove",
  tftp: "Firmware asks only at port 69. Its owner is usually tftpd-hpa, atftpd, or a dnsmasq with `enable-tftp`, which you can remove",
  http: "Or choose another port with --http-port (ports.http): machines are told which",
};

export const purposeOn = ({ name }: Link, key: keyof Ports): Purpose => ({
  service: `${key.toUpperCase()} on ${name}`,
  advice: ADVICE[key],
});

export const adminPurpose = (host: string): Purpose => ({
  service: `the admin API on ${host}`,
  advice: "Or choose another with --admin-listen (admin.listen)",
});

async function orRefuse<R>(
  protocol: "tcp" | "udp",
  port: number,
  { service, advice }: Purpose,
  open: () => Promise<R>,
): Promise<R> {
  try {
    return await open();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const privileges =
      "it needs privileges. Run Bootsmith as root, with sudo, or give it CAP_NET_BIND_SERVICE (and before Linux 5.7, CAP_NET_RAW)";
    const remedies: Record<string, string> = {
      EADDRINUSE: `the port is in use. Find its owner with \`ss -lnp --${protocol} sport = :${port}\` and stop it. ${advice}`,
      EACCES: privileges,
      EPERM: privileges,
      EADDRNOTAVAIL: "this host doesn't have that address. Check --admin-listen (admin.listen) and the interface",
    };
    throw new Refusal(
      "conflict",
      `can't serve ${service} at ${protocol.toUpperCase()} port ${port}: ${remedies[code ?? ""] ?? message}`,
    );
  }
}

/** A socket that hears only `link`. With `broadcast` it also hears clients that have no address yet. */
export function openUdp(link: Link, port: number, broadcast: boolean, purpose: Purpose): Promise<Socket> {
  return orRefuse("udp", port, purpose, async () => {
    const address = broadcast ? NO_ADDRESS : link.address;
    const place = isLoopback(link.address)
      ? { address: link.address, port }
      : { fd: socketOnDevice("udp", link.name, address, port) };
    // Every destination is an address already, and Node's own lookup would put each send off by a tick.
    const socket = createSocket({ type: "udp4", lookup: (to, _options, found) => found(null, to, 4) });
    try {
      // Binding to a descriptor ends at once, before a later listener could hear of it.
      const listening = once(socket, "listening");
      socket.bind(place);
      await listening;
    } catch (error) {
      socket.close();
      throw error;
    }
    socket.setBroadcast(broadcast);
    socket.setRecvBufferSize(RECEIVE_BUFFER_BYTES);
    return socket;
  });
}

/** Listens at an address, and if that is a link's, only to what arrives by that link. Resolves to the port. */
export function listenTcp(server: Server, at: Link | string, port: number, purpose: Purpose): Promise<number> {
  return orRefuse("tcp", port, purpose, async () => {
    const host = typeof at === "string" ? at : at.address;
    if (typeof at === "string" || isLoopback(host)) server.listen({ host, port, backlog: BACKLOG });
    else server.listen({ fd: socketOnDevice("tcp", at.name, host, port) }, BACKLOG);
    await once(server, "listening");
    return (server.address() as AddressInfo).port;
  });
}

/** Stops taking connections, and lets responses under way finish for up to `graceMs`. */
export async function closeTcp(server: HttpServer, graceMs: number): Promise<void> {
  if (!server.listening) return;
  const deadline = setTimeout(() => server.closeAllConnections(), graceMs);
  const idle = setInterval(() => server.closeIdleConnections(), 50);
  await once(server.close(), "close");
  clearTimeout(deadline);
  clearInterval(idle);
}
