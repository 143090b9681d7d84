import t from "tap";
import { debianInstaller } from "./support/assets.js";
import { createGuest, U_BOOT_MAC } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { netbootLan } from "./support/site.js";

// U-Boot would drop the single quotes and the backslashes, and GRUB can pass neither.
const AWKWARD = { "u-boot": String.raw`x='["a"]' y=a\b\\'`, "arm64-uefi": '"x=a $b;c"' };

const siteWith = (arg: string) => `
kind: BootProfile
name: debian
kernel: vmlinuz
arch:
  arm64:
    kernel: debian-installer/arm64/linux
    args: [earlycon, "machine={{ .machine.name }}", ${JSON.stringify(arg)}]
---
kind: Workflow
name: default
overwrite: true
steps:
  - do: boot
    bootProfile: debian
`;

for (const { firmware, mac, fact } of [
  { firmware: "arm64-uefi", mac: "52:54:00:ab:05:01", fact: "uefi" },
  { firmware: "u-boot", mac: U_BOOT_MAC, fact: "uboot" },
] as const) {
  t.test(`${firmware} starts the profile's arm64 kernel`, async (t) => {
    const site = siteWith(AWKWARD[firmware]);
    const { lan, daemon } = await netbootLan(new Lab(t), { assets: await debianInstaller("arm64") }, site);
    const serial = await (await createGuest(lan, { firmware, mac })).powerOn();

    const [, args] = await serial.prints(/Kernel command line: (.*)\n/);
    await serial.stop();
    t.match(args, `earlycon machine=${mac.replaceAll(":", "-")} ${AWKWARD[firmware]}`);
    t.match(JSON.stringify(await daemon.list("machines")), `"firmware":"${fact}"`);
    t.has(await daemon.list("runs"), [{ status: { state: "Succeeded" } }]);
  });
}
