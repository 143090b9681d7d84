import { join } from "node:path";
import t from "tap";
import { run } from "./support/command.js";
import { discoveryLan, diskFile, endOfRun, MiB } from "./support/discovery.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";

const WWN = "0x5000c500aabbccdd";

const script = `mkdir m image
for disk in vda vdb vdc; do mount /dev/$disk m; echo "lab: $(grep " $PWD/m " /proc/mounts)"; umount m; done
mount /dev/vda m
mount -o loop m/fat.img image
echo "lab: $(grep " $PWD/image " /proc/mounts)"
umount image m`;

t.test("a script mounts without -t, and a disk with two paths is wiped by its WWN", async (t) => {
  const lab = new Lab(t);
  const steps = [
    { do: "script", run: script },
    { do: "wipe", disk: `/dev/disk/by-id/wwn-${WWN}` },
  ];
  const { lan, daemon } = await discoveryLan(
    lab,
    JSON.stringify({ kind: "Workflow", name: "default", overwrite: true, steps: [{ do: "inventory" }, ...steps] }),
  );
  const [ext4, xfs, fat, shared] = [16, 300, 16, 16].map((size) => diskFile(lab, size * MiB, "old data"));
  const content = lab.folder("content");
  await run(["mkfs.fat", "-C", join(content, "fat.img"), "1024"]);
  await run(["mkfs.ext4", "-F", "-d", content, ext4]);
  await run(["mkfs.xfs", "-f", xfs]);
  await run(["mkfs.fat", fat]);
  const qemu = [0, 1].flatMap((n) => [
    ...["-drive", `if=none,id=path${n},format=raw,file.locking=off,file=${shared}`],
    ...["-device", `virtio-scsi-pci,id=hba${n}`],
    ...["-device", `scsi-hd,bus=hba${n}.0,drive=path${n},wwn=${WWN},serial=LUN1`],
  ]);
  const disks = [ext4, xfs, fat].map((file) => ({ bus: "virtio", file }) as const);
  const serial = await (await createGuest(lan, { firmware: "bios", mac: "52:54:00:ab:0f:01", disks, qemu })).powerOn();

  const { status } = await endOfRun(daemon, serial);
  t.equal(status.state, "Succeeded", status.message);
  await serial.prints(/wiped \/dev\/sda/);
  const mounted = [...serial.output.matchAll(/lab: \/dev\/(\w+) \S+ (\w+)/g)].map(
    ([, disk, type]) => `${disk} ${type}`,
  );
  t.strictSame(mounted, ["vda ext4", "vdb xfs", "vdc vfat", "loop0 vfat"]);
  const [machine] = await daemon.list("machines");
  t.has(machine.status.inventory.disks[0], { name: "sda", otherNames: ["sdb"], serial: "LUN1" });
});
