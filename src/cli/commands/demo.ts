import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import type { Daemon } from "../../daemon/daemon.js";
import { Config } from "../../resources/config.js";
import type { PretendHardware } from "../../simulate/agent.js";
import type { Simulation } from "../../simulate/machine.js";
import { progressOf } from "../client/claim-progress.js";
import { Client } from "../client/client.js";
import { readSite } from "../site/files.js";
import { stopRequested } from "../signals.js";
import { narrateBoot } from "./simulate.js";
import { tableOf, type Shown, type ShownClaim } from "../client/tables.js";

const MAIN = fileURLToPath(new URL("../main.js", import.meta.url));
const SITE = fileURLToPath(new URL("../../../../fixtures/demo", import.meta.url));

/** Pretend machines fetch these and run none of them. */
const PRETEND_FILES = [
  "undionly.kpxe",
  "ipxe.efi",
  "x86_64/vmlinuz",
  "x86_64/initrd.img",
  "discovery/x86_64/vmlinuz",
  "discovery/x86_64/initrd.img",
  ...["pi", "discovery/rpi"].flatMap((folder) =>
    ["bootcode.bin", "start.elf", "fixup.dat", "start4.elf", "fixup4.dat", "config.txt", "kernel8.img"].map(
      (name) => `${folder}/${name}`,
    ),
  ),
];

const PC = "52:54:00:ab:cd:ef";
const LAPTOP = "52:54:00:12:34:56";
const [GOOD, BAD] = ["3c:ec:ef:00:00:01", "3c:ec:ef:00:00:02"];
const GIB = 2 ** 30;
const CLAIM = {
  ...{ kind: "Claim", name: "workers", match: { "labels.pool": "ci", simulated: true }, workflow: "install" },
  providers: ["networking", "vault"],
};

type Scene = [story: string, act: (client: Client) => Promise<unknown>];

const boot = (mac: string, platform: Simulation["platform"], hardware?: PretendHardware) => (client: Client) =>
  narrateBoot(client, { mac, platform, hardware });
const SERVER = { cores: 8, memory: 16 * GIB, disks: [960e9, 960e9] };

async function claim(client: Client): Promise<void> {
  const bound = await client.call<ShownClaim>("PUT", "claims/workers", CLAIM);
  for (const line of progressOf(bound)) console.log(`  ${line}`);
}

async function supply(client: Client): Promise<void> {
  await client.call("PUT", "claims/workers/providers/vault", { values: { joinToken: "pretend" } });
  await narrateBoot(client, { mac: GOOD, platform: "uefi", hardware: SERVER });
}

const STORY: Scene[] = [
  [
    "An unknown PC is switched on. No rule names it, so it gets the default workflow, once a look has found its disk blank.",
    boot(PC, "bios"),
  ],
  [
    "A Raspberry Pi is switched on. A rule catches it by the model that its ROM tells.",
    boot("dc:a6:32:12:34:56", "rpi4"),
  ],
  ["The PC is switched on again. It is provisioned now, so nothing reinstalls it.", boot(PC, "bios")],
  [
    "A laptop with somebody's files on it tries the network. The look finds them, and nothing is written.",
    boot(LAPTOP, "uefi", { ...SERVER, disks: [512e9], used: true }),
  ],
  ["Somebody claims a server, although there is none yet.", claim],
  [
    "A server is switched on. The discovery OS finds half the memory that was promised, and a disk missing.",
    boot(BAD, "uefi", { ...SERVER, memory: 8 * GIB, disks: [960e9] }),
  ],
  ["Another passes its check.", boot(GOOD, "uefi", SERVER)],
  ["The claim has taken it, and waits for a secret.", claim],
  ["The secret arrives, and the server is installed for its claim.", supply],
];

async function start(folder: string): Promise<Daemon> {
  const [{ resolveTopology, thisHost }, { createLog }, { startDaemon }] = await Promise.all([
    import("../../daemon/topology.js"),
    import("../../daemon/log.js"),
    import("../../daemon/daemon.js"),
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
  return startDaemon({ config, topology, log: await createLog("error"), site: await readSite([SITE]) });
}

async function tour({ adminUrl, token, info }: Daemon, data: string): Promise<void> {
  const client = Client.withToken(adminUrl, token);
  const { dhcp, tftp, http } = info.ports;
  console.log(
    `Bootsmith is serving on loopback only: DHCP on port ${dhcp}, TFTP on ${tftp}, HTTP on ${http}.\nIts rules are in ${SITE}.`,
  );
  for (const [story, act] of STORY) {
    console.log(`\n${story}`);
    await act(client);
  }
  console.log(`\n${tableOf(await client.list<Shown>("Machine"))}`);
  // A clone puts no `bootsmith` on the PATH, and in another folder npx would look for one in the registry.
  const bootsmith =
    basename(process.argv[1] ?? "") === "bootsmith" && !process.env.npm_command ? "bootsmith" : `node "${MAIN}"`;
  const commands = ["get runs", `explain ${BAD}`, "events --follow", `reprovision ${PC}`, `simulate --mac ${PC}`];
  console.log(
    `\nThe daemon stays up. This link opens its dashboard:\n\n  ${await client.signInLink()}\n\nIn another terminal, try:\n`,
  );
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
