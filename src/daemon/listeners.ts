import type { Socket } from "node:dgram";
import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import type { BootService } from "../boot/boot-service.js";
import { DhcpServer } from "../dhcp/server.js";
import type { Leases } from "../fleet/leases/leases.js";
import type { Link } from "../fleet/leases/networks.js";
import { buildMachineApi } from "../machine-api/app.js";
import { NbdServer } from "../nbd/server.js";
import type { Config, Ports } from "../resources/config.js";
import { Sender } from "../tftp/sender.js";
import { TftpServer } from "../tftp/server.js";
import { closeTcp, listenTcp, openUdp, purposeOn } from "./sockets.js";

export const GRACE_MS = 5000;
/** The rest of each limit is for the machines that have had their offers. */
const NEARLY_FULL = 3 / 4;

/** One thread serves all links. */
const sender = new Sender();

export interface ListenerServices {
  readonly boot: BootService;
  readonly leases: Leases;
  readonly config: Config;
  readonly log: Logger;
}

export interface Listeners {
  readonly link: Link;
  /** For a change that needs no new sockets: of the link's MTU, or its networks. */
  update(link: Link): void;
  /** Starts answering DHCP and TFTP. Until then no machine has been told to ask for anything. */
  serve(): void;
  /** Takes the NBD port, if it hasn't yet. */
  serveRoots(): Promise<void>;
  /** Resolves once the ports are free. Transfers under way go on until `finished`, for a few seconds at most. */
  close(): Promise<{ finished: Promise<unknown> }>;
}

/** Takes every machine-facing port on a link, or none. A port that is 0 in `ports` is replaced by the one that it got. */
export async function openListeners(
  { boot, leases, config, log }: ListenerServices,
  initial: Link,
  ports: Ports,
): Promise<Listeners> {
  const link = { ...initial };
  const unserved: Socket[] = [];
  const udp = async (key: "dhcp" | "pxe" | "tftp"): Promise<Socket> => {
    const socket = await openUdp(link, ports[key], key !== "tftp", purposeOn(link, key));
    ports[key] = socket.address().port;
    unserved.push(socket);
    return socket;
  };

  try {
    const sockets = { dhcp: await udp("dhcp"), pxe: await udp("pxe"), tftp: await udp("tftp") };
    const app = buildMachineApi(boot, log);
    await app.ready();
    ports.http = await listenTcp(app.server, link, ports.http, purposeOn(link, "http"));

    let dhcp: DhcpServer | undefined;
    let tftp: TftpServer | undefined;
    let connections = 0;
    app.server.on("connection", (socket: Duplex) => {
      connections++;
      socket.once("close", () => connections--);
    });
    const isNearlyFull = (): boolean => {
      const transfers = tftp?.transfers ?? 0;
      const { limits } = config;
      // A machine that is fetching its loader will need a connection next.
      return Math.max(transfers / limits.transfers, (transfers + connections) / limits.connections) >= NEARLY_FULL;
    };
    const serve = (): void => {
      unserved.length = 0;
      const { registry, loaders } = boot;
      dhcp = new DhcpServer({ registry, leases, loaders, httpPort: ports.http, isNearlyFull }, log);
      dhcp.listen(sockets.dhcp, link, false);
      dhcp.listen(sockets.pxe, link, true);
      const server = `http://${link.address}:${ports.http}`;
      tftp = new TftpServer({
        socket: sockets.tftp,
        address: link.address,
        get mtu() {
          return link.mtu;
        },
        get maxTransfers() {
          return config.limits.transfers;
        },
        log,
        sender,
        resolve: ({ name, address }) => boot.tftpFile(name, { address, server }),
      });
    };
    const nbd = new NbdServer(boot.roots.volumes, (error) => log.debug({ err: error }, "an NBD connection failed"));
    let opening: Promise<void> | undefined;
    const listen = async (): Promise<void> => {
      try {
        ports.nbd = await listenTcp(nbd.server, link, ports.nbd, purposeOn(link, "nbd"));
      } catch (error) {
        opening = undefined;
        throw error;
      }
    };
    const close = async (): Promise<{ finished: Promise<unknown> }> => {
      for (const socket of unserved.splice(0)) socket.close();
      const finished = Promise.all([closeTcp(app.server, GRACE_MS), tftp?.close(GRACE_MS)]);
      await opening?.catch(() => undefined);
      await Promise.all([dhcp?.close(), nbd.close()]);
      return { finished };
    };
    return {
      link,
      update: (changed) => void Object.assign(link, changed),
      serve,
      serveRoots: () => (opening ??= listen()),
      close,
    };
  } catch (error) {
    for (const socket of unserved) socket.close();
    throw error;
  }
}
