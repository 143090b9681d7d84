import t from "tap";
import { createGuest } from "./support/guest.js";
import { writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { addRelayedLan, ROUTER } from "./support/router.js";
import { ignitionSite, netbootLan, network } from "./support/site.js";

const relayed = { subnet: "10.78.0.0/24", range: "10.78.0.100-10.78.0.199", router: "10.78.0.1" };

// With no default workflow, only the rule can boot a machine.
const site = `${ignitionSite.replace("name: default", "name: rack")}---
{ kind: Rule, name: rack, match: { circuitId: rack7 }, workflow: rack }
`;

t.test("a UEFI machine behind a relay is chosen by its circuit, and reaches Ignition", async (t) => {
  const mac = "52:54:00:ab:04:01";
  const { lan, server, daemon } = await netbootLan(new Lab(t), { networks: [network, relayed] }, site);
  const far = await addRelayedLan(lan, `${relayed.router}/24`, "rack7");
  await server.ip("route", "add", relayed.subnet, "via", ROUTER);
  const guest = await createGuest(far, { firmware: "uefi-pxe", mac });

  const root = await writtenByIgnition(await guest.powerOn());
  t.equal(root["/etc/hostname"].content, mac.replaceAll(":", "-"));
  t.match(await daemon.list("leases"), [{ mac, ip: /^10\.78\.0\.1\d\d$/ }]);
  t.has(await daemon.list("runs"), [{ workflow: "rack", status: { state: "Succeeded" } }]);
});
