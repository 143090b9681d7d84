import { createHash, randomBytes } from "node:crypto";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { catalogue } from "../../src/resources/catalogue.js";
import { keeperOf } from "../systems/keeper.js";
import { assetsOf } from "./support/assets.js";
import { run } from "./support/command.js";
import { DISK_MARKER } from "./support/disk.js";
import { createGuest } from "./support/guest.js";
import { ignitionOs } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { netbootLan } from "./support/site.js";

const mac = "52:54:00:ab:16:03";

for (const firmware of ["bios", "uefi-pxe"] as const)
  t.test(`an installed ${firmware} machine starts memtest86+ from its menu, and else boots its disk`, async (t) => {
    const lab = new Lab(t);
    // The LAN has no way to Debian's archive, so this is an earlier daemon's download.
    const assets = lab.folder("assets");
    const earlier = await keeperOf(t, assets);
    const { version } = await earlier.ready(catalogue().get("memtest86plus"));
    await earlier.keeper.stop();
    const site = JSON.stringify([
      { kind: "Rule", name: "tools", menu: ["inventory", "memtest86plus"] },
      { kind: "Machine", name: "nas", macs: [mac], provisioned: true },
    ]);
    const { lan, daemon } = await netbootLan(lab, { assets }, site);
    const guest = await createGuest(lan, { firmware, mac, disk: true });

    const chosen = await guest.powerOn();
    await chosen.prints(/Go on as usual[^]*memtest86plus/);
    // Two arrows down, and Enter.
    chosen.type("\x1b[B\x1b[B\r");
    await chosen.prints(/Memtest86\+ v\d/);
    await chosen.stop();
    t.has(await daemon.list("runs"), [
      { workflow: "memtest86plus", status: { state: "Succeeded", system: { version } } },
    ]);

    await (await guest.powerOn()).prints(new RegExp(`Go on as usual[^]*${DISK_MARKER}`));
    t.has((await daemon.get("machine", "nas")).status, { state: "Provisioned" });
  });

t.test("under UEFI too, a named initrd is a file in the booted system", async (t) => {
  const lab = new Lab(t);
  const folder = lab.folder("initrd");
  writeFileSync(join(folder, "media"), randomBytes(100_001));
  writeFileSync(join(folder, "check"), "#!/bin/sh\n/bin/busybox sha256sum /proxmox.iso\n/bin/busybox poweroff -f\n");
  chmodSync(join(folder, "check"), 0o755);
  await run(["sh", "-c", "echo check | cpio --quiet -o -H newc | gzip >check.img"], folder);
  const assets = assetsOf(lab, {
    ".": await ignitionOs(),
    media: join(folder, "media"),
    "check.img": join(folder, "check.img"),
  });
  const initrd = ["initrd.img", { path: "media", name: "proxmox.iso" }, "check.img"];
  const site = JSON.stringify([
    {
      kind: "BootProfile",
      name: "p",
      kernel: "vmlinuz",
      initrd,
      args: ["console=ttyS0 quiet cryptomgr.notests rdinit=/check"],
    },
    { kind: "Workflow", name: "default", provisions: false, steps: [{ do: "boot", bootProfile: "p" }] },
  ]);
  const { lan } = await netbootLan(lab, { assets }, site);
  const serial = await (await createGuest(lan, { firmware: "uefi-pxe", mac })).powerOn();
  const [, sum] = await serial.prints(/(\w{64}) +\/proxmox|Kernel panic/);
  t.equal(
    sum,
    createHash("sha256")
      .update(readFileSync(join(folder, "media")))
      .digest("hex"),
  );
});
