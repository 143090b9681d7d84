import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { debianPackage } from "./debian.js";
import type { Host } from "./host.js";
import { supportFile } from "./paths.js";
import type { Program } from "./program.js";

/** The lease that a client's hook printed for an event. */
async function leaseAt(client: Program, event: string) {
  const [, ip, netmask, router, dns, seconds] = await client.prints(
    new RegExp(`^lab: ${event} ip=(.*) netmask=(.*) router=(.*) dns=(.*) seconds=(.*)\n`, "m"),
  );
  return { ip, netmask, router, dns, seconds: Number(seconds) };
}

export const udhcpcCommand = ["busybox", "udhcpc", "-f", "-i", "eth0", "-s", supportFile("udhcpc-hook.sh")];

/** Starts busybox's client on a host's eth0, and resolves once it has a lease. */
export async function udhcpc(host: Host, flags: string[] = []) {
  const client = host.start("udhcpc", [...udhcpcCommand, "-t", "0", ...flags]);
  return {
    client,
    lease: await leaseAt(client, "bound"),
    renew() {
      client.signal("SIGUSR1");
      return leaseAt(client, "renew");
    },
    async release() {
      client.signal("SIGUSR2");
      await client.prints(/entering released state/);
    },
  };
}

/** Starts ISC's client on a host's eth0, and resolves once it has a lease. */
export async function dhclient(host: Host) {
  const folder = host.lab.folder("dhclient");
  const [config, leases, pid] = ["conf", "leases", "pid"].map((name) => join(folder, name));
  // No signal makes dhclient renew, so it is told that renewal is always nearly due.
  writeFileSync(config, "supersede dhcp-renewal-time 5;\n");
  writeFileSync(leases, "");
  const command = [
    join(await debianPackage("isc-dhcp-client"), "sbin/dhclient"),
    ...["-4", "-d", "-cf", config, "-lf", leases, "-pf", pid, "-sf", supportFile("dhclient-hook.sh"), "eth0"],
  ];
  const client = host.start("dhclient", command);
  return {
    client,
    lease: await leaseAt(client, "BOUND"),
    renew() {
      const renewals = () => client.output.split("lab: RENEW ").length;
      const before = renewals();
      return client.until("a renewal", () => renewals() > before).then(() => leaseAt(client, "RENEW"));
    },
    async release() {
      await client.stop();
      // `dhclient -r` kills whichever process has the id in that file.
      rmSync(pid, { force: true });
      await host.run([...command, "-r"]);
    },
  };
}

const SEND_UDP = fileURLToPath(new URL("send-udp.js", import.meta.url));

/** Sends datagrams from a host to ADDRESS:PORT. Unless `listen` is "-", gives the first that comes there, in hex. */
export const sendUdp = (host: Host, to: string, listen: string, datagrams: Buffer[]) =>
  host.run([process.execPath, SEND_UDP, to, listen, ...datagrams.map((bytes) => bytes.toString("hex"))]);
