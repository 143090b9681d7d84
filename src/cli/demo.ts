import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import type { Daemon } from "../daemon/daemon.js";
import { Config } from "../resources/config.js";
import { Client } from "./client.js";
import { readSite } from "./files.js";
import { stopRequested } from "./signals.js";
import { narrateBoot } from "./simulate.js";
import { tableOf, type Shown } from "./tables.js";

const MAIN = fileURLToPath(new URL("main.js", import.meta.url));
const SITE = fileURLToPath(new URL("../../../fixtures/demo", import.meta.url));

/** Pretend machines fetch these and run none of them. */
const PRETEND_FILES = [
  "undionly.kpxe",
  "ipxe.efi",
  "ipxe-arm64.efi",
  "x86_64/vmlinuz",
  "x86_64/initrd.img",
  "arm64/vmlinuz",
  "arm64/initrd.img",
];

const PC = "52:54:00:ab:cd:ef";
const STORY = [
  ["An unknown PC is switched on. No rule names it, so it gets the default workflow.", PC, "bios"],
  ["A Raspberry Pi is switched on. A rule catches it by its OUI.", "dc:a6:32:12:34:56", "uefi-arm64"],
  ["The PC is switched on again. It is provisioned now, so nothing reinstalls it.", PC, "bios"],
] as const;

async function start(folder: string): Promise<Daemon> {
  const [{ resolveTopology, thisHost }, { createLog }, { startDaemon }] = await Promise.all([
    import("../daemon/topology.js"),
    import("../daemon/log.js"),
    import("../daemon/daemon.js"),
  ]);
  const config = Config.parse({
    data: join(folder, "data"),
    assets: join(folder, "assets"),
    networks: [{ interface: "lo", range: "127.0.0.100-127.0.0.200" }],
    ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0 },
    admin: { listen: "127.0.0.1:0" },
  });
  for (const name of PRETEND_FILES) {
    mkdirSync(dirname(join(config.assets, name)), { recursive: true });
    writeFileSync(join(config.assets, name), Buffer.alloc(65_536, `a pretend ${name}\n`));
  }
  const topology = resolveTopology(config.networks, thisHost(), []);
  return startDaemon({ config, topology, log: await createLog("warn"), site: await readSite([SITE]) });
}

async function tour({ adminUrl, token, info }: Daemon, data: string): Promise<void> {
  const client = new Client(adminUrl, token);
  const { dhcp, tftp, http } = info.ports;
  console.log(
    `Bootsmith is serving on loopback only: DHCP on port ${dhcp}, TFTP on ${tftp}, HTTP on ${http}.\nIts rules are in ${SITE}.`,
  );
  for (const [story, mac, platform] of STORY) {
    console.log(`\n${story}`);
    await narrateBoot(client, mac, platform);
  }
  console.log(`\n${tableOf(await client.list<Shown>("Machine"))}`);
  // A clone puts no `bootsmith` on the PATH, and in another folder npx would look for one in the registry.
  const bootsmith =
    basename(process.argv[1] ?? "") === "bootsmith" && !process.env.npm_command ? "bootsmith" : `node "${MAIN}"`;
  const commands = ["get runs", `describe machine ${PC}`, `reprovision ${PC}`, `simulate --mac ${PC}`];
  console.log(`\nThe daemon stays up, with its admin API at ${adminUrl}. In another terminal, try:\n`);
  console.log(commands.map((command) => `  ${bootsmith} --data ${data} ${command}`).join("\n"));
  console.log("\nCtrl-C stops it and deletes its data.");
}

export const demoCommand = new Command("demo")
  .description("watch simulated machines boot, on loopback and without root")
  .action(async () => {
    const stop = stopRequested();
    const folder = mkdtempSync(join(tmpdir(), "bootsmith-demo-"));
    let daemon: Daemon | undefined;
    try {
      daemon = await start(folder);
      await tour(daemon, join(folder, "data"));
      await stop;
    } finally {
      await daemon?.close();
      rmSync(folder, { recursive: true, force: true });
    }
  });
