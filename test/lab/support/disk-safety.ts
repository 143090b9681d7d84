import { copyFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { startDaemon } from "./daemon.js";
import { discoveryLan, diskFile, MiB, sha256Of } from "./discovery.js";
import { DISK_MARKER, systemImage } from "./disk.js";
import { createGuest } from "./guest.js";
import { ignitionOs, writtenByIgnition } from "./ignition-os.js";
import { Lab } from "./lab.js";
import { lookingSite, network } from "./site.js";

// The Ignition system writes this image to the first disk, so an install that nobody asked for changes a hash.
const site = lookingSite.replace("args: [", `args: ["lab_image={{ .urls.assets }}/system.img", `);

const DISCOVERY_OS = "bootsmith: discovery OS";
const INSTALLER = "lab: kernel arguments";
const systemsBooted = (output: string) => output.match(new RegExp(`${DISCOVERY_OS}|${INSTALLER}|${DISK_MARKER}`, "g"));

/** Each firmware has a file of its own, since both together could outlast a file's time on a busy machine. */
export async function testDiskSafety(t, firmware: "bios" | "uefi-pxe") {
  const lab = new Lab(t);
  const newImage = () => systemImage(lab.folder("image"), firmware);
  const image = await newImage();
  const files = { "./": await ignitionOs(), "system.img": image };
  const { lan, server, daemon, assets } = await discoveryLan(lab, site, files);

  async function machineWith(number, disks) {
    const mac = `52:54:00:ab:10:0${number}`;
    const qemu = ["-uuid", `0a1b2c3d-1111-2222-3333-00000000000${number}`];
    return { mac, disks, guest: await createGuest(lan, { firmware, mac, disks, qemu, reboots: true }) };
  }
  // SeaBIOS tries only the first disk in its boot order.
  const blankDisk = (boots) => ({ bus: "virtio", file: diskFile(lab, 16 * MiB), boots });
  const usedDisk = { bus: "sata", file: diskFile(lab, 16 * MiB, readFileSync(await newImage())) };
  const blank = await machineWith(1, [blankDisk(true), blankDisk(false)]);
  const used = await machineWith(2, [blankDisk(false), usedDisk]);

  async function checkLeftAlone(t, daemon, { mac, disks, guest }, found) {
    const hashes = () => disks.map(({ file }) => sha256Of(file));
    const before = hashes();
    const serial = await guest.powerOn();
    await serial.prints(new RegExp(`${INSTALLER}|${DISK_MARKER}`));
    await serial.stop();
    const { output } = serial;
    t.strictSame(systemsBooted(output), [DISCOVERY_OS, DISK_MARKER], "it is looked at once, and boots its system");
    t.strictSame(hashes(), before, "every disk is byte for byte as before");
    const { name, status } = await daemon.get("machine", mac);
    t.match(status, { state: "Occupied", nextBoot: { action: "disk", reason: found } }, "it is Occupied, and why");
    const runs = (await daemon.list("runs")).filter(({ machine }) => machine === name);
    t.match(runs, { length: 1, 0: { status: { state: "Cancelled", message: found } } }, "its one Run is Cancelled");
  }

  await t.test("a blank unknown guest reaches Ignition by itself, through the look and a reboot", async (t) => {
    const serial = await blank.guest.powerOn();
    const root = await writtenByIgnition(serial);
    t.strictSame(systemsBooted(serial.output), [DISCOVERY_OS, INSTALLER], "it is looked at once, then installed");
    t.equal(root["/etc/hostname"].content, blank.mac.replaceAll(":", "-"), "the config is its own");
    const written = readFileSync(blank.disks[0].file).subarray(0, 2 * MiB);
    t.ok(written.equals(readFileSync(image)), "its first disk holds the system");
    t.match(await daemon.list("runs"), { length: 1, 0: { status: { state: "Succeeded" } } }, "its one Run Succeeded");
    t.equal((await daemon.get("machine", blank.mac)).status.state, "Provisioned", "it is Provisioned");
  });

  await t.test("a guest with a system on its second disk is left alone", (t) =>
    checkLeftAlone(t, daemon, used, /sda holds/),
  );

  await t.test("after the data folder is deleted, the installed guest isn't installed again", async (t) => {
    await daemon.program.stop();
    rmSync(daemon.data, { recursive: true });
    copyFileSync(await newImage(), join(assets, "system.img"));
    const config = { data: daemon.data, assets, networks: [network] };
    const forgetful = await startDaemon(server, { config, site });
    t.strictSame(await forgetful.list("machines"), [], "the daemon knows no machine");
    await checkLeftAlone(t, forgetful, blank, /vda holds/);
  });
}
