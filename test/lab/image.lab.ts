import { randomBytes } from "node:crypto";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import t from "tap";
import { discoveryLan, diskFile, endOfRun, essentials, MiB, sha256Of } from "./support/discovery.js";
import { biosDisk, DISK_MARKER } from "./support/disk.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";

t.test("an unknown guest with two NICs is inventoried, has an image written, and from then on boots it", async (t) => {
  const lab = new Lab(t);
  const macs = ["52:54:00:ab:04:02", "52:54:00:ab:04:03"];
  const image = Buffer.concat([readFileSync(biosDisk(lab.folder("image"))), randomBytes(2 * MiB + 100)]);
  const compressed = join(lab.folder("image"), "system.img.gz");
  writeFileSync(compressed, gzipSync(image));
  const step = { do: "writeImage", url: "system.img.gz", sha256: sha256Of(compressed), disk: { size: "32MiB" } };
  const site = JSON.stringify({ kind: "Workflow", name: "default", overwrite: true, steps: [step] });
  const { lan, daemon, assets } = await discoveryLan(lab, site, { "system.img.gz": compressed });
  const sizes = ["vmlinuz", "initrd.img"].map((name) => statSync(join(assets, "discovery/x86_64", name)).size);
  t.ok(sizes[0] + sizes[1] < 60e6, "the discovery OS is under 60 MB");

  const disks = [
    { bus: "virtio", serial: "system", file: diskFile(lab, 32 * MiB) },
    { bus: "virtio", serial: "data", file: diskFile(lab, 48 * MiB, "precious data") },
  ] as const;
  const data = sha256Of(disks[1].file);
  // QEMU's UUID is all zeros, so nothing but inventory says that the second NIC is the same machine.
  const guest = await createGuest(lan, {
    ...{ firmware: "bios", mac: macs[0], moreMacs: [macs[1]] },
    ...{ memory: 640, cores: 3, disks: [...disks], reboots: true },
  });
  const poweredOn = Date.now();
  const serial = await guest.powerOn();
  const run = await endOfRun(daemon, serial);
  t.has(run.status, { state: "Succeeded", steps: [{ name: "inventory" }, { name: "writeImage", exitCode: 0 }] });
  await serial.prints(new RegExp(DISK_MARKER));

  const machines = await daemon.list("machines");
  t.has(machines, [{ status: { state: "Provisioned", macs } }]);
  t.equal(machines.length, 1);
  t.strictSame(essentials(machines[0].status.inventory), {
    cores: 3,
    memory: 640 * MiB,
    disks: [
      { size: 32 * MiB, serial: "system", path: "/dev/disk/by-id/virtio-system" },
      { size: 48 * MiB, serial: "data", path: "/dev/disk/by-id/virtio-data" },
    ],
    nics: macs.map((mac) => `${mac} virtio_net`),
  });
  t.comment(`power-on to inventory: ${(Date.parse(machines[0].status.inventoried) - poweredOn) / 1000} s`);
  t.match(daemon.program.output, new RegExp(`"mac":"${macs[1]}".*netboots and is sent to its disk`));
  t.strictSame(await daemon.list("runs"), [run], "neither NIC opened another Run");
  await serial.stop();
  t.ok(readFileSync(disks[0].file).subarray(0, image.length).equals(image));
  t.equal(sha256Of(disks[1].file), data, "the other disk is byte-identical");
});
