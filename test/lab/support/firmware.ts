import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { biosDisk, efiDisk } from "./disk.js";

type Firmware = {
  /** QEMU's command line. What it keeps in `folder` lasts from one power-on to the next. */
  qemu: (folder: string) => string[];
  /** Whether the NIC keeps QEMU's option ROM, an iPXE that would take the place of the firmware's own client. */
  nicRom?: boolean;
  /** Makes a disk that this firmware boots. */
  disk?: (folder: string) => string;
};

const x86 = ["qemu-system-x86_64", "-m", "512", "-vga", "none"];
const arm64 = ["qemu-system-aarch64", "-m", "1024", "-machine", "virt", "-cpu", "cortex-a57"];

function flash(folder: string, code: string, variables: string) {
  const copy = join(folder, "variables.fd");
  copyFileSync(variables, copy);
  return ["-drive", `if=pflash,format=raw,readonly=on,file=${code}`, "-drive", `if=pflash,format=raw,file=${copy}`];
}

const without = (...features: string[]) =>
  features.flatMap((feature) => ["-fw_cfg", `name=opt/org.tianocore/${feature}Support,string=n`]);

const ovmf = (folder: string, variant = "") => [
  ...flash(folder, `/usr/share/OVMF/OVMF_CODE_4M${variant}.fd`, `/usr/share/OVMF/OVMF_VARS_4M${variant}.fd`),
  // Each IPv6 boot option takes minutes to give up before the disk has its turn.
  ...without("IPv6", "IPv6PXE"),
];

export const firmwares: Record<FirmwareName, Firmware> = {
  // Without graphics, SeaBIOS copies its screen, and so iPXE's, to the serial port.
  bios: { qemu: () => [...x86, "-machine", "pc,graphics=off"], nicRom: true, disk: biosDisk },
  "uefi-pxe": { qemu: (folder) => [...x86, "-machine", "q35", ...ovmf(folder)], disk: efiDisk },
  "uefi-http": { qemu: (folder) => [...x86, "-machine", "q35", ...ovmf(folder), ...without("IPv4PXE")], disk: efiDisk },
  "secure-boot": {
    qemu: (folder) => [
      ...[...x86, "-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"],
      ...ovmf(folder, ".ms"),
    ],
  },
  "arm64-uefi": {
    qemu: (folder) => [...arm64, ...flash(folder, "/usr/share/AAVMF/AAVMF_CODE.fd", "/usr/share/AAVMF/AAVMF_VARS.fd")],
  },
  "u-boot": { qemu: () => [...arm64, "-bios", "/usr/lib/u-boot/qemu_arm64/u-boot.bin"] },
};

export type FirmwareName = "bios" | "uefi-pxe" | "uefi-http" | "secure-boot" | "arm64-uefi" | "u-boot";
