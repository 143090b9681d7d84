import t from "tap";
import { createGuest } from "./support/guest.js";
import { writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { addDhcpRouter } from "./support/router.js";
import { ignitionSite, netbootLan } from "./support/site.js";

// On a shared LAN, the default workflow alone doesn't touch a machine that nobody declared.
const site = `${ignitionSite}---
{ kind: Rule, name: guests, match: { oui: "52:54:00" }, workflow: default }
`;

for (const { firmware, mac } of [
  { firmware: "bios", mac: "52:54:00:ab:03:01" },
  { firmware: "uefi-pxe", mac: "52:54:00:ab:03:02" },
] as const) {
  t.test(`a ${firmware} machine takes its address from dnsmasq, and reaches Ignition`, async (t) => {
    const { lan, daemon } = await netbootLan(new Lab(t), { networks: [{ interface: "eth0", mode: "proxy" }] }, site);
    const dnsmasq = await addDhcpRouter(lan);
    const guest = await createGuest(lan, { firmware, mac });

    const root = await writtenByIgnition(await guest.powerOn());
    t.equal(root["/etc/hostname"].content, mac.replaceAll(":", "-"));
    t.match(dnsmasq.output, new RegExp(`DHCPACK\\(eth0\\) \\S+ ${mac}`));
    t.strictSame(await daemon.list("leases"), []);
    t.has(await daemon.list("runs"), [{ status: { state: "Succeeded" } }]);
  });
}
