import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect } from "node:net";
import t from "tap";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { DISCOVER, ipxe, nthMac, pxe } from "../support/dhcp-client.js";

/** Each takes one place from an address of its own, and resolves to the way to give it back. */
const occupiers = {
  async transfers({ ports }, from) {
    const socket = createSocket("udp4");
    await once(socket.bind(0, from), "listening");
    socket.send("\0\x01os/vmlinuz\0octet\0tsize\x000\0", ports.tftp, "127.0.0.1");
    const [, peer] = await once(socket, "message");
    return () => socket.send("\0\x05\0\0Enough\0", peer.port, peer.address, () => socket.close());
  },
  async connections({ ports }, from) {
    const socket = connect({ host: "127.0.0.1", port: ports.http, localAddress: from });
    socket.write("GET /assets/os/vmlinuz HTTP/1.1\r\nhost: server\r\n\r\n");
    await once(socket, "data");
    return () => socket.destroy();
  },
};

for (const [limit, occupy] of Object.entries(occupiers))
  t.test(`near limits.${limit}, firmware waits for its offer, and boots that have begun go on`, async (t) => {
    const site = await serve(t, { site: INSTALL_ALL, config: { limits: { [limit]: 4 } } });
    await site.apply({ kind: "Machine", name: "installed", macs: [nthMac(3)], provisioned: true });
    const offer = (n, options, wait = undefined) =>
      site.dhcp.ask({ type: DISCOVER, mac: nthMac(n), options }, { wait });
    const places = [await occupy(site, "127.0.0.2"), await occupy(site, "127.0.0.3")];
    t.equal((await offer(0, pxe())).file, "undionly.kpxe", "half is not near");

    places.push(await occupy(site, "127.0.0.4"));
    t.equal(await offer(1, pxe(), 200), undefined);
    await eventually(() => site.events("overloaded").length > 0);
    t.match((await offer(0, ipxe())).file, /^http:/, "iPXE is answered");
    t.ok(await offer(2, {}), "and a host that doesn't netboot");
    t.equal((await offer(3, pxe())).file, "", "and a machine that boots its disk");

    for (const giveBack of places) giveBack();
    t.equal((await eventually(() => offer(1, pxe(), 200))).file, "undionly.kpxe");
  });
