// A Raspberry Pi in two halves: BusyBox's clients replay its ROM, and QEMU boots what they were served.
import { cpSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { DebianArchive } from "../../../src/debian/archive.js";
import { Config } from "../../../src/resources/config.js";
import { serve } from "../../support/daemon.js";
import { raspberryPiOs, standIn } from "../../systems/upstream.js";
import { cached } from "./cache.js";
import { run } from "./command.js";
import { debianRoot, digestOf } from "./debian-image.js";
import { withSerialPipe } from "./guest.js";
import type { Lan } from "./lan.js";
import { supportFile } from "./paths.js";
import { SERVER } from "./site.js";
import { until } from "./wait.js";

const diskScript = supportFile("pi-disk.sh");

/** What QEMU's raspi3b needs. Raspberry Pi's own kernel has most of these built in. */
const DRIVERS = [
  ...["dwc2", "phy-generic", "cdc_ether", "rndis_host", "bcm2835", "sdhci-iproc", "mmc_block", "bcm2835_wdt"],
  ...["loop", "nbd", "overlay", "vfat", "nls_ascii", "nls_cp437", "nls_utf8"],
];

/** A stand-in for Raspberry Pi OS whose root has nothing but Debian's modules for a Pi 3. */
export async function kernelOnlyPiImage() {
  const folder = await cached(
    `pi-kernel-image-${digestOf(diskScript, import.meta.filename)}`,
    async (folder, scratch) => {
      const [all, root] = [join(scratch, "all"), join(scratch, "root")];
      const options = { settings: Config.parse({}), scratch, say: () => {}, warn: console.error };
      const debian = await DebianArchive.open("arm64", options);
      const names = new Set(["linux-image-arm64"]);
      for (const name of names)
        for (const other of debian.find(name).depends)
          if (/^linux-(image|binary|modules)-\d/.test(other)) names.add(other);
      await debian.unpack([...names].slice(1), all);
      const script = `version=$(ls all/usr/lib/modules); ln -s usr/lib all/lib; depmod -b all $version
      mkdir root; ln -s usr/lib root/lib; cd all
      modprobe -d . -S $version --show-depends -a ${DRIVERS.join(" ")} | sed -n 's|^insmod .*/lib/modules/|usr/lib/modules/|p' | sort -u |
        xargs cp --parents -t ../root boot/vmlinuz-* $(find usr -name bcm2837-rpi-3-b.dtb -o -name 'modules.*' -type f)
      depmod -b ../root $version`;
      await run(["sh", "-ec", script], scratch);
      await run(["bash", diskScript, root, join(folder, "disk.raw"), "160"], scratch);
    },
  );
  return join(folder, "disk.raw");
}

/** A whole Debian 13 with the layout and the habits of Raspberry Pi OS. UEFI machines can netboot it too. */
export async function wholePiImage() {
  const archive = await debianRoot("arm64");
  const folder = await cached(
    `pi-image-${digestOf(diskScript, supportFile("debian-root.sh"))}`,
    async (folder, scratch) => {
      mkdirSync(join(scratch, "root"));
      await run(["tar", "-xf", archive, "-C", "root", "--numeric-owner", "--xattrs", "--xattrs-include=*"], scratch);
      await run(["bash", diskScript, "root", join(folder, "disk.raw"), "1024"], scratch);
    },
  );
  return join(folder, "disk.raw");
}

/**
 * The LAN has no way to Debian's archive, so a daemon on loopback is left to make a Pi's files, from a stand-in for
 * Raspberry Pi's downloads. Resolves to that daemon once it has the discovery OS.
 */
export async function daemonWithPiFiles(t, image: string) {
  const { mirrors, files } = await standIn(t, raspberryPiOs("2026-10-06", readFileSync(image)));
  delete mirrors["http://deb.debian.org"];
  const site = await serve(t, { config: { mirrors, discovery: { build: true } } });
  const step = { do: "diskless", os: "raspios-lite", user: "me", sshKeys: ["{{ .vars.key }}"] };
  await site.apply({ kind: "Workflow", name: "pis", repeat: "always", steps: [step] });
  const [ended] = await until("the discovery OS", () => {
    const events = [...site.events("discovery-ready"), ...site.events("discovery-failed")];
    return events.length > 0 && events;
  });
  if (ended.event !== "discovery-ready") throw new Error(ended.msg);
  return { ...site, upstream: files };
}

const littleEndian = (digits: string) => Buffer.from(digits, "hex").reverse().toString("hex");

type Board = { model: 3 | 4; mac: string; serial: string };

/** Takes the ROM from DHCP to its kernel, with the files in a new folder. Undefined if it is given no start file. */
export async function replayRom(lan: Lan, { model, mac, serial }: Board) {
  const host = await lan.addHost("rom", { mac });
  const folder = lan.lab.folder("rom");
  const id =
    model === 3
      ? "44".repeat(16)
      : Buffer.from("RPi4").toString("hex") +
        littleEndian("00c03114") +
        mac.replaceAll(":", "").slice(4) +
        littleEndian(serial);
  const identity = ["-V", "PXEClient:Arch:00000:UNDI:002001", "-x", "93:0000", "-x", `97:00${id}`];
  const lease = await host.attempt([
    "busybox",
    "udhcpc",
    "-f",
    "-q",
    "-n",
    "-i",
    "eth0",
    "-s",
    "/bin/true",
    ...identity,
  ]);
  await host.ip("address", "add", `${/lease of (\S+)/.exec(lease.stderr)[1]}/24`, "dev", "eth0");

  /** Resolves to the copy's path, if the server has the file. */
  async function get(name: string, prefix = `${serial}/`) {
    const copy = join(folder, name);
    mkdirSync(dirname(copy), { recursive: true });
    const { code } = await host.attempt([
      "busybox",
      "tftp",
      "-g",
      "-b",
      "1024",
      "-r",
      prefix + name,
      "-l",
      copy,
      SERVER,
    ]);
    if (code !== 0) rmSync(copy, { force: true });
    return code === 0 ? copy : undefined;
  }
  try {
    if (model === 3 && !(await get("bootcode.bin", ""))) return undefined;
    if (model === 3) await get("bootsig.bin", "");
    const suffix = model === 3 ? "" : "4";
    if (!(await get(`start${suffix}.elf`))) return undefined;
    const config = readFileSync(await get("config.txt"), "utf8");
    for (const name of ["pieeprom.upd", `start${suffix}.elf`, `fixup${suffix}.dat`, "overlays/README"]) await get(name);
    const initrd = await get(/^initramfs (\S+)/m.exec(config)[1]);
    const dtb = await get("bcm2710-rpi-3-b.dtb");
    const args = readFileSync(await get("cmdline.txt"), "utf8").trim();
    return { folder, config, initrd, dtb, args, kernel: await get(/^kernel=(\S+)/m.exec(config)[1]) };
  } finally {
    // The guest takes its MAC over.
    await host.ip("link", "delete", "eth0");
  }
}

/** What the ROM would load from a card. */
export async function readCard(lan: Lan, card: string) {
  const folder = lan.lab.folder("card");
  await run(["mcopy", "-i", `${card}@@8M`, "::kernel8.img", "::initramfs8", "::cmdline.txt", folder]);
  const args = readFileSync(join(folder, "cmdline.txt"), "utf8").trim();
  return { kernel: join(folder, "kernel8.img"), initrd: join(folder, "initramfs8"), args };
}

type Loaded = { kernel: string; initrd: string; args: string; dtb?: string };

/** Gives the console of a guest that ends where it would restart. raspi3b's network is too slow for a whole system. */
export async function startKernel(lan: Lan, board: "raspi3b" | "virt", mac: string, loaded: Loaded, card?: string) {
  const { kernel, initrd, dtb, args } = loaded;
  const isPi = board === "raspi3b";
  const hardware = isPi
    ? ["-dtb", dtb, "-serial", "null", "-device", `usb-net,netdev=lan,mac=${mac}`]
    : ["-cpu", "cortex-a57", "-m", "1024", "-device", `virtio-net-pci,netdev=lan,mac=${mac},romfile=`];
  // The firmware puts the port's own name in the place of serial0, and the lab has no screen.
  const line = args.replace(" console=tty1", "").replace("serial0", isPi ? "ttyS1" : "ttyAMA0");
  const qemu = [
    ...["qemu-system-aarch64", "-machine", board, "-accel", "tcg", "-nodefaults", "-display", "none", "-no-reboot"],
    ...["-netdev", `tap,id=lan,ifname=${await lan.addTap()},script=no,downscript=no,vnet_hdr=off`],
    ...[...hardware, "-serial", "stdio", "-kernel", kernel, "-initrd", initrd, "-append", line],
    ...(card ? ["-drive", `if=${isPi ? "sd" : "virtio"},format=raw,file=${card}`] : []),
  ];
  return lan.hub.start(`${board} guest`, withSerialPipe(qemu));
}

export const copyPiFiles = (site, assets: string) =>
  cpSync(join(site.config.assets, "discovery/rpi"), join(assets, "discovery/rpi"), { recursive: true });
