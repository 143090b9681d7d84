import { statSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { assetsOf, debianInstaller } from "./support/assets.js";
import { cached } from "./support/cache.js";
import { run } from "./support/command.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { netbootLan } from "./support/site.js";

const mac = "52:54:00:ab:06:01";

const site = `
kind: Template
name: preseed
format: text
body: d-i debian-installer/locale string en_US.UTF-8
---
kind: BootProfile
name: debian
kernel: debian/linux
initrd: [debian/initrd.gz]
args:
  - auto=true priority=critical
  - url={{ .urls.templates.preseed }}
  # The network comes up before the preseed is fetched, so its answers go here.
  - interface=auto netcfg/no_default_route=true netcfg/get_nameservers=
  - hostname={{ .machine.hostname }} domain=
  - --- console=ttyS0
---
kind: Workflow
name: debian
overwrite: true
steps: [{ do: boot, bootProfile: debian, until: callback }]
---
kind: Rule
name: debian
match: { labels.os: debian }
workflow: debian
---
kind: Machine
name: bookworm
macs: ["${mac}"]
loader: grub
labels: { os: debian }
`;

/** Drivers for hardware that the guest lacks are two thirds of the initrd, which GRUB fetches a kilobyte at a time. */
async function withoutSpareDrivers(initrd: string) {
  const script = `gzip -dc "$1" | cpio --quiet --extract --make-directories
    rm -rf lib/modules/*/kernel/{drivers/{net/*/,gpu,hid,mmc,staging,usb},net/{bluetooth,mac80211,wireless}}
    find . | cpio --quiet --create --format newc | gzip --fast >"$2/initrd.gz"`;
  const folder = await cached(`installer-initrd-${statSync(initrd).size}`, (folder, scratch) =>
    run(["bash", "-eo", "pipefail", "-c", `mkdir root; cd root; ${script}`, "bash", initrd, folder], scratch),
  );
  return join(folder, "initrd.gz");
}

t.test("the Debian installer starts from its own shim and GRUB under Secure Boot, and reads its preseed", async (t) => {
  const lab = new Lab(t);
  const installer = join(await debianInstaller("amd64"), "debian-installer/amd64");
  const assets = assetsOf(lab, {
    "debian/linux": join(installer, "linux"),
    "debian/initrd.gz": await withoutSpareDrivers(join(installer, "initrd.gz")),
    "debian-installer/amd64/bootnetx64.efi": join(installer, "bootnetx64.efi"),
    "debian-installer/amd64/grubx64.efi": join(installer, "grubx64.efi"),
  });
  const { lan, daemon } = await netbootLan(lab, { assets }, site);
  // With less memory the installer stops to say so.
  const guest = await createGuest(lan, { firmware: "secure-boot", mac, memory: 1024 });

  const serial = await guest.powerOn();
  await serial.prints(/Kernel is locked down from EFI Secure Boot/);
  await serial.prints(/Run \/init as init process/);
  await serial.until("the preseed's download", () => /fetched \S*preseed/.test(daemon.program.output));
  await serial.stop();
  t.has(await daemon.list("runs"), [{ machine: "bookworm", workflow: "debian", status: { state: "Running" } }]);
});
