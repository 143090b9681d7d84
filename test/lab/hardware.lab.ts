import t from "tap";
import { discoveryLan, diskFile, endOfRun, essentials, MiB, sha256Of } from "./support/discovery.js";
import { createGuest } from "./support/guest.js";
import { ignitionOs } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { ignitionSite } from "./support/site.js";

// That system has no driver for an e1000, so it never comes for its config.
const site = `${ignitionSite}    until: kernel
---
kind: HardwareProfile
name: server
expect:
  memory: 768MiB
  disks: { count: 2 }
---
{ kind: Rule, name: servers, hardwareProfile: server }
`;

t.test("a guest that fails its profile is left alone, and passes after a repair and a retry", async (t) => {
  const lab = new Lab(t);
  const mac = "52:54:00:ab:04:01";
  const { lan, daemon } = await discoveryLan(lab, site, { "./": await ignitionOs() });
  const sata = { bus: "sata", serial: "SATA1", file: diskFile(lab, 24 * MiB + 512, "precious data") } as const;
  const nvme = { bus: "nvme", serial: "NVME1", file: diskFile(lab, 40 * MiB) } as const;
  const before = sha256Of(sata.file);
  const common = { firmware: "bios", mac, nic: "e1000" } as const;

  const lacking = await (await createGuest(lan, { ...common, memory: 384, disks: [sata] })).powerOn();
  const failed = await endOfRun(daemon, lacking);
  t.equal(failed.status.state, "Failed");
  t.match(failed.status.message, /profile "server": memory is 384 MiB, expected 768 MiB; disks is 1\b.*expected 2/);
  await lacking.prints(/fails hardware profile/);
  await lacking.stop();
  t.equal(sha256Of(sata.file), before, "its disk is byte-identical");
  t.has(failed.status.steps.at(-1), { name: "boot debian", attempts: 0 }, "its system was never handed out");
  t.same(daemon.program.output.match(/was sent .*kernel/g), ["was sent the discovery OS's kernel"]);
  const { nextBoot } = (await daemon.get("machine", mac)).status;
  t.equal(nextBoot.action, "disk", "with something on a disk, it isn't kept polling");

  await daemon.cli("retry", mac);
  const repaired = await (
    await createGuest(lan, { ...common, memory: 768, cores: 2, disks: [sata, nvme], reboots: true })
  ).powerOn();
  t.equal((await endOfRun(daemon, repaired, 2)).status.state, "Succeeded");
  const { status } = await daemon.get("machine", mac);
  t.has(status, { state: "Provisioned", hardware: { state: "Passed" } });
  t.strictSame(essentials(status.inventory), {
    cores: 2,
    memory: 768 * MiB,
    disks: [
      { size: 24 * MiB + 512, serial: "SATA1", path: "/dev/disk/by-id/ata-QEMU_HARDDISK_SATA1" },
      { size: 40 * MiB, serial: "NVME1", path: "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_NVME1" },
    ],
    nics: [`${mac} e1000`],
  });
  t.match(daemon.program.output, /hardware changed: .*memory 384 MiB → 768 MiB/);
});
