// The demo's daemon, and all that stands in for the world around it.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { startDaemon, type Daemon } from "../../daemon/daemon.js";
import { createLog } from "../../daemon/log.js";
import { resolveTopology, thisHost } from "../../daemon/topology.js";
import { Config, type Mirrors } from "../../resources/config.js";
import { Client } from "../client/client.js";
import { readSite } from "../site/files.js";
import type { Computer, Lan } from "./computer.js";
import { startMirror } from "./mirror.js";
import { waitingAt } from "./pace.js";
import { startPlugs } from "./plugs.js";

export const SITE = fileURLToPath(new URL("../../../../fixtures/demo", import.meta.url));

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

export interface Demo extends Lan {
  readonly daemon: Daemon;
  /** By MAC. Each has a smart plug. */
  readonly computers: Map<string, Computer>;
  readonly plugRule: object;
  readonly mirrors: Mirrors;
  readonly stopped: AbortSignal;
  close(): Promise<void>;
}

/** Everything listens on loopback, and keeps its files in `folder`. */
export async function startDemo(folder: string, secondMs = 1000): Promise<Demo> {
  // Or the requests for the mirror would leave this host by the user's proxy.
  process.env.no_proxy = "*";
  const stop = new AbortController();
  const wait = waitingAt(secondMs, stop.signal);
  const computers = new Map<string, Computer>();
  const [mirror, plugs] = await Promise.all([startMirror(wait), startPlugs(computers)]);
  const stopStandIns = (): void => {
    stop.abort();
    for (const computer of computers.values()) computer.switchOff();
    for (const server of [mirror, plugs]) server.close();
  };
  try {
    const config = Config.parse({
      data: join(folder, "data"),
      assets: join(folder, "assets"),
      enrollment: "approve",
      networks: [{ interface: "lo", range: "127.0.0.100-127.0.0.200" }],
      ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0, nbd: 0 },
      admin: { listen: "127.0.0.1:0" },
      mirrors: mirror.mirrors,
    });
    for (const name of PRETEND_FILES) {
      mkdirSync(dirname(join(config.assets, name)), { recursive: true });
      writeFileSync(join(config.assets, name), Buffer.alloc(65_536, `a pretend ${name}\n`));
    }
    const topology = resolveTopology(config.networks, thisHost(), []);
    const daemon = await startDaemon({ config, topology, log: await createLog("error"), site: await readSite([SITE]) });
    return {
      ...{ daemon, computers, wait, plugRule: plugs.rule, mirrors: config.mirrors, stopped: stop.signal },
      client: Client.withToken(daemon.adminUrl, daemon.token),
      server: { address: "127.0.0.1", ports: daemon.info.ports },
      close: () => daemon.close().finally(stopStandIns),
    };
  } catch (error) {
    stopStandIns();
    throw error;
  }
}
