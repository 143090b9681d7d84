import t from "tap";
import { discoveryOs } from "./support/discovery-os.js";
import { DISK_MARKER } from "./support/disk.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { netbootLan, serverOnLan, SERVER } from "./support/site.js";

const mac = "52:54:00:ab:0e:01";

t.test("a key takes a machine that polls in iPXE to its disk", async (t) => {
  const { lan } = await netbootLan(new Lab(t), { enrollment: "approve" });
  const serial = await (await createGuest(lan, { firmware: "bios", mac, disk: true })).powerOn();
  await serial.prints(/ waits: [^]* waits: [^]*Press any key/);
  // iPXE drops a key that comes while it fetches.
  await serial.until("the disk", () => (serial.type("x"), serial.output.includes(DISK_MARKER)));
  t.match(serial.output, "booting from disk: a key was pressed");
});

t.test("the discovery OS gives up on a silent network when its patience ends", async (t) => {
  const { lan } = await serverOnLan(new Lab(t));
  const os = `${await discoveryOs("x86_64")}/discovery/x86_64`;
  const args = `console=ttyS0 quiet cryptomgr.notests bootsmith.server=http://${SERVER} bootsmith.mac=${mac} bootsmith.patience=3`;
  const qemu = ["-kernel", `${os}/vmlinuz`, "-initrd", `${os}/initrd.img`, "-append", args];
  const serial = await (await createGuest(lan, { firmware: "bios", mac, qemu })).powerOn();
  t.equal(await serial.exit(), 0, "QEMU ends where the machine would restart");
  t.match(serial.output, /restarting, with no agent after 3 s: waiting for a DHCP lease/);
});
