import t from "tap";
import { discoveryLan, diskFile, MiB } from "./support/discovery.js";
import { createGuest } from "./support/guest.js";
import { ignitionOs, writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { addDhcpRouter } from "./support/router.js";
import { ignitionSite, lookingSite } from "./support/site.js";

// On a shared LAN, the default workflow alone doesn't touch a machine that nobody declared.
const RULE = `---
{ kind: Rule, name: guests, match: { oui: "52:54:00" }, workflow: default }
`;
const config = { networks: [{ interface: "eth0", mode: "proxy" }] };

for (const { firmware, mac, looks } of [
  { firmware: "bios", mac: "52:54:00:ab:03:01", looks: true },
  { firmware: "uefi-pxe", mac: "52:54:00:ab:03:02", looks: false },
] as const) {
  const how = looks ? "through the look" : "with no look";
  t.test(`a ${firmware} machine takes its address from dnsmasq, and reaches Ignition ${how}`, async (t) => {
    const lab = new Lab(t);
    const site = (looks ? lookingSite : ignitionSite) + RULE;
    const { lan, daemon } = await discoveryLan(lab, site, { "./": await ignitionOs() }, config);
    const dnsmasq = await addDhcpRouter(lan);
    const disks = [{ bus: "virtio", file: diskFile(lab, 16 * MiB) } as const];
    const serial = await (await createGuest(lan, { firmware, mac, disks, reboots: true })).powerOn();

    const root = await writtenByIgnition(serial);
    t.equal(serial.output.includes("bootsmith: discovery OS"), looks, "the discovery OS runs only for a look");
    t.equal(root["/etc/hostname"].content, mac.replaceAll(":", "-"));
    t.match(dnsmasq.output, new RegExp(`DHCPACK\\(eth0\\) \\S+ ${mac}`));
    t.strictSame(await daemon.list("leases"), []);
    t.has(await daemon.list("runs"), [{ status: { state: "Succeeded" } }]);
  });
}
