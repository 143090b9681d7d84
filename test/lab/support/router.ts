import { join } from "node:path";
import { debianPackage } from "./debian.js";
import { createLan, type Lan } from "./lan.js";
import { SERVER } from "./site.js";

export const ROUTER = "10.77.0.254";

/** A home router: dnsmasq leases addresses from 10.77.0.200 up. Without `flags` it knows nothing of netbooting. */
export async function addDhcpRouter(lan: Lan, flags: string[] = []) {
  const host = await lan.addHost("router", { address: `${ROUTER}/24` });
  const dnsmasq = host.start("dnsmasq", [
    ...["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--interface=eth0", "--bind-interfaces"],
    ...["--dhcp-range=10.77.0.200,10.77.0.249", "--leasefile-ro", "--no-ping", ...flags],
  ]);
  await dnsmasq.prints(/DHCP, IP range/);
  return dnsmasq;
}

/** A second LAN, behind a router at `address` that runs ISC's relay. It sends `circuitId` in option 82. */
export async function addRelayedLan(lan: Lan, address: string, circuitId: string) {
  const far = await createLan(lan.lab);
  const host = await lan.addHost("relay", { address: `${ROUTER}/24` });
  // The relay names a circuit after the interface.
  await far.plug(host, { name: circuitId, address });
  await host.run(["sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"]);
  const relay = host.start("dhcrelay", [
    join(await debianPackage("isc-dhcp-relay"), "usr/sbin/dhcrelay"),
    // -D drops a reply that doesn't echo option 82.
    ...["-4", "-d", "--no-pid", "-a", "-D", "-id", circuitId, "-iu", "eth0", SERVER],
  ]);
  await relay.prints(/Socket\/fallback/);
  return far;
}
