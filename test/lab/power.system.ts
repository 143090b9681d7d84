// The guests have their disk first in the boot order, so once installed they netboot only if Bootsmith arranges it.
import { closeSync, existsSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { DISK_MARKER, systemImage } from "./support/disk.js";
import { discoveryLan, diskFile, MiB, sha256Of } from "./support/discovery.js";
import { createGuest } from "./support/guest.js";
import { ignitionOs } from "./support/ignition-os.js";
import { IPMI_PASSWORD, startIpmiSim } from "./support/ipmi.js";
import { Lab } from "./support/lab.js";
import { startHypervisor } from "./support/power.js";
import type { Program } from "./support/program.js";

const MAC = "52:54:00:ab:20:01";
/** Of the BMC or the hypervisor. */
const ADDRESS = "10.77.0.2";
const IPMI = { via: "ipmi", address: ADDRESS, user: "admin", passwordSecret: "bmc" };

async function siteWith(lab: Lab) {
  const image = await systemImage(lab.folder("image"), "bios");
  const steps = [{ do: "writeImage", url: "system.img", sha256: sha256Of(image), disk: { size: "32MiB" } }];
  const site = JSON.stringify([
    { kind: "Workflow", name: "install", steps },
    {
      kind: "BootProfile",
      name: "setup",
      kernel: "vmlinuz",
      initrd: "initrd.img",
      args: ["console=ttyS0", "panic=-1"],
    },
    { kind: "Workflow", name: "two-boots", steps: [...steps, { do: "boot", bootProfile: "setup" }] },
    { kind: "Secret", name: "bmc", value: IPMI_PASSWORD },
  ]);
  const { lan, daemon } = await discoveryLan(lab, site, { "system.img": image, "./": await ignitionOs() });
  await lan.hub.ip("address", "add", `${ADDRESS}/24`, "dev", "br0");
  return { lan, daemon, image: readFileSync(image), disk: diskFile(lab, 32 * MiB) };
}

/** A Run that has failed ends the wait too. */
const untilBooted = (daemon, what: string, check: () => boolean) =>
  daemon.program.until(what, () => {
    if (daemon.program.output.includes('"run-failed"')) throw new Error(`a Run failed before ${what}`);
    return check();
  });

async function guestWithBmc({ lan, disk }) {
  const disks = [{ bus: "virtio" as const, file: disk }];
  const [fromDisk, fromNetwork] = [
    await createGuest(lan, { firmware: "bios", mac: MAC, disks, networkFirst: false }),
    await createGuest(lan, { firmware: "bios", mac: MAC, disks }),
  ];
  const boots: Program[] = [];
  let running: Program;
  async function start(wantsNetboot: () => boolean) {
    const boot = (running = await (wantsNetboot() ? fromNetwork : fromDisk).powerOn());
    boots.push(boot);
    // QEMU ends well where the guest restarts itself.
    void boot.exit().then((code) => code === 0 && running === boot && start(wantsNetboot));
  }
  const bmc = await startIpmiSim(lan.hub, ADDRESS, { start, stop: () => running.stop("SIGKILL") });
  return { bmc, console: () => boots.map(({ output }) => output).join("") };
}

/** All that a person does is to declare the machine, claim it and ask for the reinstall. */
async function claimAndReprovision(t, { daemon, image, disk }, power: object, console: () => string) {
  const stateOf = async () => (await daemon.get("machine", "db-1")).status.power?.state;
  const diskBoots = () => console().split(DISK_MARKER).length - 1;
  const isInstalled = () => readFileSync(disk).subarray(0, image.length).equals(image);
  const started = performance.now();

  await daemon.api("POST", "apply", { items: [{ kind: "Machine", name: "db-1", macs: [MAC], power }] });
  await daemon.program.until("the first poll", async () => (await stateOf()) === "off");
  t.equal(console(), "", "declaring a machine doesn't start it");

  await daemon.cli("claim", "db", "--any", "--workflow", "install", "--wait");
  await untilBooted(daemon, "the installed system", () => diskBoots() === 1);
  t.ok(isInstalled());
  t.equal(await stateOf(), "on");

  const file = openSync(disk, "r+");
  writeSync(file, "what the system has written since", MiB);
  closeSync(file);
  await daemon.cli("reprovision", "db-1", "--reboot");
  await untilBooted(daemon, "the reinstalled system", () => diskBoots() === 2);
  t.ok(isInstalled());
  t.strictSame(
    (await daemon.list("runs")).map(({ status }) => status.state),
    ["Succeeded", "Succeeded"],
  );
  t.notMatch(daemon.program.output, IPMI_PASSWORD);
  t.comment(`figure: ${Math.round((performance.now() - started) / 1000)} s from off to the second install`);
}

t.test("a guest that is off is claimed, switched on through ipmi_sim, installed, and reprovisioned", async (t) => {
  const site = await siteWith(new Lab(t));
  const { bmc, console } = await guestWithBmc(site);
  await claimAndReprovision(t, site, IPMI, console);
  t.strictSame(
    bmc.actions.filter((action) => action.startsWith("power")),
    ["power 1", "power 0", "power 1"],
  );
});

t.test("the same through a libvirt daemon, which keeps the domain's definition", async (t) => {
  const lab = new Lab(t);
  const site = await siteWith(lab);
  // The first tap starts the LAN's IPv6 router.
  await site.lan.addTap();
  const { uri, add, virsh } = await startHypervisor(site.lan.hub, ADDRESS);
  const log = join(lab.folder("console"), "serial.log");
  const console = () => (existsSync(log) ? readFileSync(log, "latin1") : "");
  lab.showOnFailure("the guest", console);
  await add("define", "db-1", {
    memory: 512,
    os: '<boot dev="hd"/>',
    more: "<features><acpi/></features>",
    devices: `<disk type="file"><source file="${site.disk}"/><target dev="vda" bus="virtio"/></disk>
      <interface type="bridge"><source bridge="br0"/><mac address="${MAC}"/><model type="virtio"/></interface>
      <serial type="file"><source path="${log}" append="on"/></serial>`,
  });
  const defined = await virsh("dumpxml", "db-1", "--inactive");

  await claimAndReprovision(t, site, { via: "libvirt", uri, domain: "db-1" }, console);
  t.equal(await virsh("dumpxml", "db-1", "--inactive"), defined);
});

t.test("a Run that needs a second netboot gets it through IPMI, although the disk would boot by then", async (t) => {
  const site = await siteWith(new Lab(t));
  const { daemon } = site;
  const { bmc, console } = await guestWithBmc(site);
  await daemon.api("POST", "apply", { items: [{ kind: "Machine", name: "db-1", macs: [MAC], power: IPMI }] });
  await daemon.cli("run", "two-boots", "db-1", "--reboot");
  await untilBooted(
    daemon,
    "the second boot",
    () => console().match(/\/kernel\/vmlinuz/g)?.length >= 2 || console().includes(DISK_MARKER),
  );
  t.notMatch(console(), DISK_MARKER);
  t.strictSame(
    bmc.actions.filter((action) => action.startsWith("power")),
    ["power 1"],
  );
});
