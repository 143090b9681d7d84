import { firmwares, type FirmwareName } from "./firmware.js";
import type { Lan } from "./lan.js";
import { plainRom } from "./plain-rom.js";
import type { Program } from "./program.js";

/** Debian's U-Boot for QEMU uses this MAC, whatever the NIC's is. */
export const U_BOOT_MAC = "52:52:52:52:52:52";

type Options = {
  firmware: FirmwareName;
  mac: string;
  /** A disk, second in the boot order, that prints DISK_MARKER. */
  disk?: boolean;
  /** For BIOS: the ROM doesn't say that it is iPXE. */
  plainRom?: boolean;
  /** More arguments for QEMU. */
  qemu?: string[];
};

/** A machine on the LAN, switched off, with the network first in its boot order. */
export async function createGuest(lan: Lan, options: Options) {
  const { lab } = lan;
  const firmware = firmwares[options.firmware];
  const command = [
    ...firmware.qemu(lab.folder("firmware")),
    ...["-accel", "tcg", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"],
    ...["-netdev", `tap,id=lan,ifname=${await lan.addTap()},script=no,downscript=no,vnet_hdr=off`],
    ...["-device", `virtio-net-pci,netdev=lan,mac=${options.mac},bootindex=1${firmware.nicRom ? "" : ",romfile="}`],
    ...(options.qemu ?? []),
  ];
  if (options.disk) {
    if (!firmware.disk) throw new Error(`The lab has no disk that ${options.firmware} can boot.`);
    command.push("-drive", `if=none,id=disk,format=raw,readonly=on,file=${firmware.disk(lab.folder("disk"))}`);
    command.push("-device", "virtio-blk-pci,drive=disk,bootindex=2");
  }

  let boots = 0;
  return {
    /** The program's output and input are the guest's serial console. */
    async powerOn() {
      const filter = options.plainRom ? await plainRom(lab, "lan") : [];
      const serial = lan.hub.start(`${options.firmware} guest, power-on ${++boots}`, [...command, ...filter]);
      if (options.firmware === "u-boot") await netbootUBoot(serial);
      return serial;
    },
  };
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
