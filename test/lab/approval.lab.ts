import t from "tap";
import { createGuest } from "./support/guest.js";
import { writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { netbootLan } from "./support/site.js";

t.test("an unapproved machine waits in iPXE, and boots when it is approved", async (t) => {
  const name = "52-54-00-ab-00-04";
  const { lan, daemon } = await netbootLan(new Lab(t), { enrollment: "approve" });
  const guest = await createGuest(lan, { firmware: "bios", mac: name.replaceAll("-", ":"), disk: true });

  const serial = await guest.powerOn();
  const polls = () => serial.output.match(/ waits: /g)?.length ?? 0;
  await serial.until("a second poll", () => polls() >= 2);
  t.has(await daemon.list("machines"), [{ name }]);
  t.strictSame(await daemon.list("runs"), []);

  await daemon.cli("approve", name);
  const pollsAtApproval = polls();
  const root = await writtenByIgnition(serial);
  t.equal(root["/etc/hostname"].content, name);
  t.ok(polls() <= pollsAtApproval + 1, "only a poll already under way still waits");
  t.has(await daemon.list("runs"), [{ machine: name, status: { state: "Succeeded" } }]);
});
