import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { assetsOf, debianInstaller, ignitionAssets } from "./support/assets.js";
import { bootsmithCommand } from "./support/daemon.js";
import { serveDebianArchive, WITHOUT_LOADERS } from "./support/debian-archive.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { network, serverOnLan } from "./support/site.js";

const MAC = "52:54:00:ab:0d:01";
const IPXE = ["ipxe-arm64.efi", "ipxe-riscv64.efi", "ipxe.efi", "snponly.efi", "undionly.kpxe"];
const SITE = `
- { kind: BootProfile, name: linux, kernel: vmlinuz, args: [earlycon, console=ttyS0, "machine={{ .machine.name }}"] }
- { kind: Workflow, name: default, overwrite: true, steps: [{ do: boot, bootProfile: linux }] }
`;

for (const { firmware, loader, banner, more } of [
  { firmware: "arm64-uefi", loader: "ipxe", banner: /iPXE 1\.21/, more: [] },
  { firmware: "uefi-pxe", loader: "ipxe", banner: /iPXE 1\.21/, more: [] },
  { firmware: "bios", loader: "pxelinux", banner: /PXELINUX 6/, more: ["ldlinux.c32", "pxelinux.0"] },
  { firmware: "bios", loader: "ipxe", banner: /iPXE 1\.21/, more: [] },
  { firmware: "secure-boot", loader: "grub", banner: /Secure Boot is enabled/i, more: ["grubx64.efi", "shimx64.efi"] },
] as const) {
  t.test(`on a host with no boot loaders, ${firmware} starts a kernel through a downloaded ${loader}`, async (t) => {
    const lab = new Lab(t);
    const { lan, server } = await serverOnLan(lab);
    const assets =
      firmware === "arm64-uefi"
        ? assetsOf(lab, { vmlinuz: join(await debianInstaller("arm64"), "debian-installer/arm64/linux") })
        : await ignitionAssets(lab, {});
    const [config, site] = ["config", "site"].map((name) => join(lab.folder(name), `${name}.yaml`));
    writeFileSync(
      config,
      JSON.stringify({ assets, networks: [{ ...network, loader }], ...(await serveDebianArchive(server)) }),
    );
    writeFileSync(site, SITE);
    const daemon = server.start("daemon", [
      ...WITHOUT_LOADERS,
      ...bootsmithCommand(),
      "serve",
      "--config",
      config,
      "--apply",
      site,
    ]);
    t.equal((await daemon.prints(/"event":"loader-(ready|failed)"/))[1], "ready");
    t.same(readdirSync(join(assets, "loaders")), [...IPXE, ...more].sort());

    const serial = await (await createGuest(lan, { firmware, mac: MAC, plainRom: firmware === "bios" })).powerOn();
    const [, args] = await serial.prints(/Kernel command line: (.*)\n/);
    await serial.stop();
    t.match(serial.output, banner);
    t.match(args, `machine=${MAC.replaceAll(":", "-")}`);
  });
}
