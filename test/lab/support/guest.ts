import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { firmwares, type FirmwareName } from "./firmware.js";
import type { Lan } from "./lan.js";
import { sendToMonitor } from "./monitor.js";
import { plainRom } from "./plain-rom.js";
import type { Program } from "./program.js";

/** Debian's U-Boot for QEMU uses this MAC, whatever the NIC's is. */
export const U_BOOT_MAC = "52:52:52:52:52:52";

/**
 * QEMU writes its serial port a byte at a time. The socket that Node gives a child is full after some 270 writes, and
 * Linux drops what a port hasn't taken in 10 ms. A pipe holds 64 KiB.
 */
export const withSerialPipe = (qemu: string[]) => ["bash", "-c", 'exec "$@" > >(cat)', "bash", ...qemu];

/** A raw image, which the guest may write. `boots: false` leaves it out of the boot order. */
type Disk = { file: string; bus: "virtio" | "sata" | "nvme"; serial?: string; boots?: boolean };

type Options = {
  firmware: FirmwareName;
  mac: string;
  /** Further NICs on the same LAN, which follow the first in the boot order. */
  moreMacs?: string[];
  /** QEMU's model for every NIC. */
  nic?: string;
  /** In MiB. */
  memory?: number;
  cores?: number;
  /** A disk, after the NICs in the boot order, that prints DISK_MARKER. */
  disk?: boolean;
  /** Last in the boot order. */
  disks?: Disk[];
  /** Without this, QEMU ends where the guest would restart. `reset` needs it. */
  reboots?: boolean;
  /** `false` leaves the NICs out of the boot order. */
  networkFirst?: boolean;
  /** For BIOS: the ROM doesn't say that it is iPXE. */
  plainRom?: boolean;
  /** More arguments for QEMU. */
  qemu?: string[];
};

/** A machine on the LAN, switched off, with the network first in its boot order. */
export async function createGuest(lan: Lan, options: Options) {
  const { lab } = lan;
  const { nic = "virtio-net-pci", memory, cores = 1, moreMacs = [], disks = [], networkFirst = true } = options;
  const firmware = firmwares[options.firmware];
  const monitor = join(lab.folder("monitor"), "qmp");
  const command = [
    ...firmware.qemu(lab.folder("firmware")),
    ...["-accel", "tcg", "-nodefaults", "-display", "none", "-serial", "stdio", "-smp", String(cores)],
    ...["-qmp", `unix:${monitor},server=on,wait=off`],
    ...(options.reboots ? [] : ["-no-reboot"]),
    ...(memory ? ["-m", String(memory)] : []),
  ];

  let bootIndex = 0;
  const addDevice = (device: string, boots = true) =>
    command.push("-device", boots ? `${device},bootindex=${++bootIndex}` : device);
  for (const [index, mac] of [options.mac, ...moreMacs].entries()) {
    command.push("-netdev", `tap,id=lan${index},ifname=${await lan.addTap()},script=no,downscript=no,vnet_hdr=off`);
    addDevice(`${nic},netdev=lan${index},mac=${mac}${firmware.nicRom ? "" : ",romfile="}`, networkFirst);
  }
  if (options.disk) {
    if (!firmware.disk) throw new Error(`The lab has no disk that ${options.firmware} can boot.`);
    command.push("-drive", `if=none,id=disk,format=raw,readonly=on,file=${firmware.disk(lab.folder("disk"))}`);
    addDevice("virtio-blk-pci,drive=disk");
  }
  for (const [index, { file, bus, serial = `lab${index}`, boots = true }] of disks.entries()) {
    command.push("-drive", `if=none,id=disk${index},format=raw,file=${file}`);
    if (bus === "sata") command.push("-device", `ahci,id=sata${index}`);
    const device = { virtio: "virtio-blk-pci", sata: `ide-hd,bus=sata${index}.0`, nvme: "nvme" }[bus];
    addDevice(`${device},drive=disk${index},serial=${serial}`, boots);
  }
  command.push(...(options.qemu ?? []));

  let powerOns = 0;
  return {
    /** The program's output and input are the guest's serial console. */
    async powerOn() {
      const extra = options.plainRom ? await plainRom(lab, "lan0") : [];
      const serial = lan.hub.start(
        `${options.firmware} guest, power-on ${++powerOns}`,
        withSerialPipe([...command, ...extra]),
      );
      if (options.firmware === "u-boot") await netbootUBoot(serial);
      return serial;
    },
    /** Presses the reset button of a guest that has printed something. Its console goes on in the same program. */
    async reset() {
      if (!options.reboots) throw new Error("Only a guest made with `reboots: true` can be reset.");
      await sendToMonitor(monitor, [{ execute: "system_reset" }]);
    },
  };
}

export type InstallGuestOptions = Options & {
  /** In bytes. */
  diskSize?: number;
};

/** A guest with room for a whole system, which restarts by itself. Its first disk, `diskFile`, is blank and sparse. */
export async function createInstallGuest(lan: Lan, { diskSize = 8e9, disks = [], ...options }: InstallGuestOptions) {
  const diskFile = join(lan.lab.folder("disk"), "disk.img");
  writeFileSync(diskFile, "");
  truncateSync(diskFile, diskSize);
  const guest = await createGuest(lan, {
    memory: 1024,
    reboots: true,
    ...options,
    disks: [{ file: diskFile, bus: "virtio" }, ...disks],
  });
  return { ...guest, diskFile };
}

async function netbootUBoot(serial: Program) {
  await serial.prints(/Hit any key to stop autoboot/);
  // Should the countdown have run out on a busy machine, Ctrl-C still brings the prompt.
  await serial.until("U-Boot's prompt", () => {
    if (/^=> /m.test(serial.output)) return true;
    serial.type("\x03");
    return false;
  });
  serial.type("setenv autoload no; dhcp; pxe get; pxe boot\n");
}
