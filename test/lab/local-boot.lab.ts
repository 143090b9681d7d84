import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { assetsOf, signedLoaders } from "./support/assets.js";
import { debianPackage } from "./support/debian.js";
import { DISK_MARKER } from "./support/disk.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { addDhcpRouter } from "./support/router.js";
import { ignitionSite, netbootLan, network } from "./support/site.js";

const mac = "52:54:00:ab:10:01";
const installed = `{ kind: Machine, name: installed, macs: ["${mac}"], provisioned: true }`;

/** QEMU's arguments for a disk that follows the NIC, with signed shim and GRUB in each of these folders under EFI. */
async function signedDisk(lab: Lab, ...folders: string[]) {
  const disk = lab.folder("disk");
  const grub = join(await debianPackage("grub-efi-amd64-signed"), "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed");
  const shim = (await signedLoaders())["shimx64.efi.signed"];
  for (const folder of folders) {
    cpSync(shim, join(disk, "EFI", folder, folder === "BOOT" ? "BOOTX64.EFI" : "shimx64.efi"));
    cpSync(grub, join(disk, "EFI", folder, "grubx64.efi"));
  }
  mkdirSync(join(disk, "EFI/debian"), { recursive: true });
  writeFileSync(join(disk, "EFI/debian/grub.cfg"), `echo "${DISK_MARKER} by $cmdpath, lockdown=$lockdown"\n`);
  return [
    ...["-drive", `if=none,id=disk,format=raw,readonly=on,file=fat:${disk}`],
    ...["-device", "virtio-blk-pci,drive=disk,bootindex=2"],
  ];
}

async function checkQuick(t, serial, daemon) {
  await serial.prints(/Start PXE over IPv4/);
  const started = Date.now();
  await serial.prints(new RegExp(DISK_MARKER));
  t.comment(`from the start of PXE to the disk: ${(Date.now() - started) / 1000} s`);
  t.match(serial.output, /PXE-E21: Remote boot cancelled[^]*HTTP Boot over IPv4[^]*404 Not Found/);
  t.notMatch(daemon.program.output, /was sent \S+\.efi|"stalled"/, "it is given no loader");
}

t.test("an installed machine with Secure Boot leaves PXE and HTTP boot at once", async (t) => {
  const lab = new Lab(t);
  const { lan, daemon } = await netbootLan(lab, {}, installed);
  const guest = await createGuest(lan, { firmware: "secure-boot", mac, qemu: await signedDisk(lab, "BOOT") });
  await checkQuick(t, await guest.powerOn(), daemon);
});

t.test("so does one on a proxy network", async (t) => {
  const { lan, daemon } = await netbootLan(new Lab(t), { networks: [{ interface: "eth0", mode: "proxy" }] }, installed);
  await addDhcpRouter(lan);
  const guest = await createGuest(lan, { firmware: "uefi-pxe", mac, disk: true });
  await checkQuick(t, await guest.powerOn(), daemon);
});

t.test("under Secure Boot, Esc takes a machine that polls in GRUB to its disk's own shim", async (t) => {
  const lab = new Lab(t);
  const config = {
    enrollment: "approve",
    assets: assetsOf(lab, await signedLoaders()),
    networks: [{ ...network, loader: "grub" }],
  };
  const { lan } = await netbootLan(lab, config, ignitionSite);
  const guest = await createGuest(lan, { firmware: "secure-boot", mac, qemu: await signedDisk(lab, "BOOT", "debian") });
  const serial = await guest.powerOn();
  await serial.prints(/Press Esc/);
  serial.type("\x1b");
  const [, how] = await serial.prints(new RegExp(`${DISK_MARKER} by (.*)\n`));
  t.match(how, /^\(hd0,\w+\)\/EFI\/debian, lockdown=y/i);
  t.match(serial.output, "booting from disk: Esc was pressed");
});
