import t from "tap";
import { startDaemon } from "./support/daemon.js";
import { dhclient, udhcpc } from "./support/dhcp-clients.js";
import { Lab } from "./support/lab.js";
import { network, SERVER, serverOnLan } from "./support/site.js";

const mac = "52:54:00:cd:00:01";

for (const startClient of [udhcpc, dhclient]) {
  t.test(`${startClient.name} takes, renews and releases a lease`, async (t) => {
    const { lan, server } = await serverOnLan(new Lab(t));
    const daemon = await startDaemon(server, { config: { networks: [{ ...network, leaseTime: "1h" }] } });
    const stored = async () => (await daemon.list("leases")).find((lease) => lease.mac === mac);

    const { client, lease, renew, release } = await startClient(await lan.addHost("client", { mac }));
    t.match(lease.ip, /^10\.77\.0\.1\d\d$/);
    t.strictSame(lease, { ip: lease.ip, netmask: "255.255.255.0", router: SERVER, dns: SERVER, seconds: 3600 });
    const taken = await stored();
    t.has(taken, { kind: "Lease", ip: lease.ip, status: { state: "Active" } });

    t.strictSame(await renew(), lease);
    const renewed = await stored();
    t.has(renewed, { ip: lease.ip, status: { state: "Active" } });
    t.ok(new Date(renewed.status.expires) > new Date(taken.status.expires), "the renewal is stored");
    t.notMatch(client.output, /broadcasting renew|lab: REBIND/, "and was answered without a broadcast");

    await release();
    await daemon.program.until("the release", async () => (await stored()).status.state !== "Active");
    t.has(await stored(), { ip: lease.ip, status: { state: "Released" } });
  });
}

for (const answersPing of [true, false]) {
  t.test(
    `an address isn't offered while a host that ${answersPing ? "answers" : "drops"} pings holds it`,
    async (t) => {
      const [held, free] = ["10.77.0.100", "10.77.0.101"];
      const { lan, server } = await serverOnLan(new Lab(t));
      const holder = await lan.addHost("holder", { address: `${held}/24` });
      if (!answersPing) await holder.run(["busybox", "sysctl", "-w", "net.ipv4.icmp_echo_ignore_all=1"]);
      await startDaemon(server, { config: { networks: [{ ...network, range: `${held}-${free}`, probe: true }] } });

      // Asking for the held address makes it the server's first choice, in whatever order it allocates.
      const { client, lease } = await udhcpc(await lan.addHost("client", { mac }), ["-r", held]);
      t.equal(lease.ip, free);
      t.notMatch(client.output, `select for ${held}`);
    },
  );
}
