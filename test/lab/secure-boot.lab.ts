import t from "tap";
import { ignitionAssets, signedLoaders } from "./support/assets.js";
import { createGuest } from "./support/guest.js";
import { writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { netbootLan, network } from "./support/site.js";

t.test("under Secure Boot a machine waits in GRUB, and once approved reaches Ignition locked down", async (t) => {
  const name = "52-54-00-ab-01-01";
  const lab = new Lab(t);
  const { lan, daemon } = await netbootLan(lab, {
    enrollment: "approve",
    assets: await ignitionAssets(lab, await signedLoaders()),
    networks: [{ ...network, loader: "grub" }],
  });
  const guest = await createGuest(lan, { firmware: "secure-boot", mac: name.replaceAll("-", ":") });

  const serial = await guest.powerOn();
  await serial.prints(/ waits: [^]* waits: /);
  t.strictSame(await daemon.list("runs"), []);

  await daemon.cli("approve", name);
  const root = await writtenByIgnition(serial);
  t.equal(root["/etc/hostname"].content, name);
  t.match(serial.output, /^lab: lockdown none \[integrity\]/m);
  t.has(await daemon.list("runs"), [{ machine: name, status: { state: "Succeeded" } }]);
});
