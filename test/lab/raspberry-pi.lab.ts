// Replayed by BusyBox's clients, for the one part that needs a real LAN: knowing a Pi by its ARP entry.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { writeFiles } from "../support/folder.js";
import { startDaemon } from "./support/daemon.js";
import { Lab } from "./support/lab.js";
import { network, SERVER, serverOnLan } from "./support/site.js";

const PI_3 = ["-V", "PXEClient:Arch:00000:UNDI:002001", "-x", "93:0000", "-x", `97:00${"44".repeat(16)}`];
const pis = [1, 2].map((n) => ({ name: `pi${n}`, mac: `b8:27:eb:00:00:0${n}`, address: `10.77.0.5${n}/24` }));

t.test("on a proxy network, two Pi 3s that send no prefix each get their own files", async (t) => {
  const lab = new Lab(t);
  const { lan, server } = await serverOnLan(lab);
  const assets = lab.folder("assets");
  const site = pis.flatMap(({ name, mac }) => {
    writeFiles(join(assets, name), { "bootcode.bin": `${name}'s bootcode`, "start.elf": `${name}'s start` });
    return [
      { kind: "BootProfile", name, rpi: { firmware: name }, args: ["mac={{ .machine.mac }}"] },
      { kind: "Workflow", name, overwrite: true, steps: [{ do: "boot", bootProfile: name }] },
      { kind: "Rule", name, match: { mac }, workflow: name },
    ];
  });
  const config = { assets, networks: [{ interface: network.interface, mode: "proxy" }] };
  const daemon = await startDaemon(server, { config, site: JSON.stringify(site) });

  const hosts = [];
  for (const { name, mac, address } of pis) {
    const host = await lan.addHost(name, { mac, address });
    const client = host.start("udhcpc", ["busybox", "udhcpc", "-f", "-i", "eth0", "-s", "/bin/true", ...PI_3]);
    await daemon.program.prints(new RegExp(`"event":"run-opened".*${mac}`));
    await client.stop();
    hosts.push(host);
  }
  for (const [index, { name, mac }] of pis.entries()) {
    const fetched = [];
    for (const file of ["bootcode.bin", "start.elf", "cmdline.txt"]) {
      const copy = join(lab.folder(name), file);
      await hosts[index].run(["busybox", "tftp", "-g", "-r", file, "-l", copy, SERVER]);
      fetched.push(readFileSync(copy, "utf8"));
    }
    t.strictSame(fetched, [`${name}'s bootcode`, `${name}'s start`, `mac=${mac}\n`]);
  }
});
