import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { ignitionAssets, pxelinux, signedLoaders } from "./support/assets.js";
import { run } from "./support/command.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { addDhcpRouter } from "./support/router.js";
import { netbootLan, network, SERVER } from "./support/site.js";

const mac = "52:54:00:ab:07:01";

const siteWith = (kernel: string) => `
kind: BootProfile
name: layered
kernel: ${kernel}
initrd: [shell.img, overlay.cpio]
args: [console=ttyS0, quiet, cryptomgr.notests, mitigations=off, "note=a;b"]
---
{ kind: Workflow, name: layered, overwrite: true, steps: [{ do: boot, bootProfile: layered }] }
---
{ kind: Rule, name: all, workflow: layered }
`;

/** Assets with two small initrds: a compressed one with a shell, and one with an init that needs it. */
async function layeredAssets(lab: Lab, loaders = {}) {
  const folder = await ignitionAssets(lab, { sh: "/bin/busybox", ...loaders });
  writeFileSync(join(folder, "init"), '#!/sh\necho "lab: overlay note=$note"\nread -r _\n', { mode: 0o755 });
  await run(["sh", "-c", "echo sh | cpio --create --format newc | gzip --fast >shell.img"], folder);
  await run(["sh", "-c", "echo init | cpio --create --format newc >overlay.cpio"], folder);
  return folder;
}

async function checkStarted(t, serial, daemon) {
  const [, note] = await serial.prints(/lab: overlay note=(.*)\n/);
  t.equal(note, "a;b");
  t.has(await daemon.list("runs"), [{ status: { state: "Succeeded" } }]);
}

t.test("iPXE loads two initrds and a kernel from a URL, and reports that it has", async (t) => {
  const lab = new Lab(t);
  const site = siteWith(`http://${SERVER}:8080/assets/vmlinuz`);
  const { lan, daemon } = await netbootLan(lab, { assets: await layeredAssets(lab) }, site);
  const guest = await createGuest(lan, { firmware: "bios", mac });
  await checkStarted(t, await guest.powerOn(), daemon);
});

t.test("PXELINUX waits for approval, then loads two initrds", async (t) => {
  const lab = new Lab(t);
  const config = {
    enrollment: "approve",
    assets: await layeredAssets(lab, await pxelinux()),
    networks: [{ ...network, loader: "pxelinux" }],
  };
  const { lan, daemon } = await netbootLan(lab, config, siteWith("vmlinuz"));
  const serial = await (await createGuest(lan, { firmware: "bios", mac })).powerOn();

  await serial.prints(/PXELINUX [^]* waits: [^]* waits: /);
  await daemon.cli("approve", mac.replaceAll(":", "-"));
  await checkStarted(t, serial, daemon);
});

t.test("GRUB loads two initrds in proxy mode, where dnsmasq names the next server", async (t) => {
  const lab = new Lab(t);
  const config = {
    assets: await layeredAssets(lab, await signedLoaders()),
    networks: [{ interface: "eth0", mode: "proxy", loader: "grub" }],
  };
  const { lan, daemon } = await netbootLan(lab, config, siteWith("vmlinuz"));
  await addDhcpRouter(lan, [`--dhcp-boot=,,${SERVER}`]);
  const guest = await createGuest(lan, { firmware: "uefi-pxe", mac });
  await checkStarted(t, await guest.powerOn(), daemon);
});

t.test("a machine that waits in GRUB, and is then declared provisioned, restarts", async (t) => {
  const lab = new Lab(t);
  const config = {
    enrollment: "approve",
    assets: await ignitionAssets(lab, await signedLoaders()),
    networks: [{ ...network, loader: "grub" }],
  };
  const { lan, daemon } = await netbootLan(lab, config);
  const guest = await createGuest(lan, { firmware: "uefi-pxe", mac });
  const waiting = await guest.powerOn();
  await waiting.prints(/ waits: /);

  const file = join(lab.folder("site"), "machine.yaml");
  writeFileSync(file, `{ kind: Machine, name: installed, macs: ["${mac}"], provisioned: true }`);
  await daemon.cli("apply", "-f", file);
  t.equal(await waiting.exit(), 0, "QEMU ends where the machine would restart");
  t.match(waiting.output, /booting from disk: it is provisioned/);
  t.strictSame(await daemon.list("runs"), []);
});
