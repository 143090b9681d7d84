import t from "tap";
import { createGuest } from "./support/guest.js";
import { writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { netbootLan, SERVER } from "./support/site.js";

t.test("UEFI HTTP boot loads iPXE, and reaches Ignition", async (t) => {
  const name = "52-54-00-ab-02-01";
  const { lan, daemon } = await netbootLan(new Lab(t));
  const guest = await createGuest(lan, { firmware: "uefi-http", mac: name.replaceAll("-", ":") });

  const serial = await guest.powerOn();
  const root = await writtenByIgnition(serial);
  t.equal(root["/etc/hostname"].content, name);
  t.match(serial.output, `URI: http://${SERVER}:8080/assets/snponly.efi`);
  t.has(await daemon.list("runs"), [{ machine: name, status: { state: "Succeeded" } }]);
});
