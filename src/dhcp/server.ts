import type { Socket } from "node:dgram";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { NetbootClient } from "../net/client.js";
import { milliseconds } from "../text/duration.js";
import { DOCTOR_MAC, isUnicast } from "../net/mac.js";
import { attemptOf, recordDhcpRequest, type Reception } from "../fleet/netboot/dhcp-request.js";
import type { Link, Network } from "../fleet/leases/networks.js";
import { Recent } from "../store/recent.js";
import { answerAsAuthority } from "./authoritative.js";
import { circuitIdOf, hostnameOf, identifyClient } from "./client.js";
import type { DhcpServices, Exchange } from "./exchange.js";
import { Intake } from "./intake.js";
import { destinationOf, isLocal, locateNetwork, type Arrival } from "./locate.js";
import { BOOTREQUEST, decodePacket, encodePacket, nameOfType, Type, typeOf, type Packet } from "./packet.js";
import { answerAsProxy } from "./proxy.js";
import { PI_3 } from "./raspberry-pi.js";
import { buildReply, crowdedOut, type ReplyContent } from "./reply.js";

/** Past these, requests are dropped, and their clients repeat them. */
const MAX_WAITING = 4096;
const MAX_WAITING_FOR_MAC = 8;

/** A REQUEST this soon after its DISCOVER is told what the offer said. The boot script is decided afresh anyway. */
const ECHO_MS = 1000;

/** A MAC's latest DISCOVER. */
interface Discovery {
  readonly xid: number;
  /** An early Pi 4 doesn't say again in its REQUEST. */
  readonly client: NetbootClient | undefined;
  readonly network: Network;
  readonly time: number;
  /** Once it is on disk. */
  reception: Reception | undefined;
}

interface Outlet {
  readonly socket: Socket;
  readonly port: number;
  readonly report: (error: NodeJS.ErrnoException | null) => void;
}

/** A request, or why the bytes aren't one. */
function readRequest(bytes: Buffer): Packet | string {
  const packet = decodePacket(bytes);
  if (typeof packet === "string") return packet;
  if (packet.op !== BOOTREQUEST) return "it isn't a request";
  if (typeOf(packet) === undefined) return "it is BOOTP, not DHCP";
  return isUnicast(packet.mac) ? packet : "no NIC has its MAC";
}

/** Takes requests from sockets, has them decided one MAC at a time, and sends the replies. */
export class DhcpServer {
  readonly #services: DhcpServices;
  readonly #log: Logger;
  readonly #sockets: Socket[] = [];
  readonly #intakes: Intake<Arrival>[] = [];
  /** By MAC. */
  readonly #discoveries = new Recent<Discovery>(MAX_WAITING, () => 1);

  constructor(services: DhcpServices, log: Logger) {
    this.#services = services;
    this.#log = log;
  }

  /** Takes over a socket that hears one link: on the DHCP port, or as `bootServer` on the PXE port. */
  listen(socket: Socket, link: Link, bootServer: boolean): void {
    const { events, metrics } = this.#services.registry;
    this.#sockets.push(socket);
    const report: Outlet["report"] = (error) => {
      if (!error) return;
      // The error's own text names the destination, and so would make an event for each client.
      const cause = error.syscall ? `${error.syscall} failed with ${error.code ?? "no code"}` : error.message;
      events.emitSparingly({ type: "error", level: "warn", message: `DHCP on ${link.name}: ${cause}` });
    };
    socket.on("error", report);
    const outlet = { socket, port: socket.address().port, report };
    const shed = ({ packet }: Arrival): void => this.#shed(packet.mac);
    const intake = new Intake((arrival: Arrival) => this.#take(outlet, arrival), shed);
    this.#intakes.push(intake);
    socket.on("message", (bytes, source) => {
      intake.count();
      const packet = source.port === 0 ? "port 0 can't be answered" : readRequest(bytes);
      if (typeof packet === "string") return this.#ignored(undefined, packet, "malformed");
      metrics.dhcpReceived(nameOfType(typeOf(packet)));
      const arrival = { packet, link, source, bootServer };
      if (typeOf(packet) === Type.discover) {
        const { db } = this.#services.registry;
        return intake.hold(packet.mac, db.shared ? { ...arrival, attempt: attemptOf(db, packet.mac) } : arrival);
      }
      for (const other of this.#intakes) other.overtake(packet.mac);
      this.#take(outlet, arrival);
    });
  }

  #take(outlet: Outlet, arrival: Arrival): void {
    const { macQueue } = this.#services.registry;
    const { packet } = arrival;
    const limit = typeOf(packet) === Type.discover ? MAX_WAITING / 2 : MAX_WAITING;
    if (macQueue.size >= limit) this.#shed(packet.mac);
    else if (macQueue.waiting(packet.mac) >= MAX_WAITING_FOR_MAC)
      this.#ignored(packet.mac, "too many of its requests are waiting", "overload");
    else macQueue.take(packet.mac, () => this.#handle(outlet, arrival)).catch(this.#failed);
  }

  #shed(mac: string): void {
    this.#ignored(mac, "too many requests are waiting", "overload");
    const message = "DHCP requests come faster than they can be answered, so some clients will have to ask again";
    this.#services.registry.events.emitSparingly({ type: "overloaded", level: "warn", message });
  }

  readonly #failed = (error: unknown): void => {
    const message = `a DHCP request failed: ${(error as Error).message}`;
    this.#services.registry.events.emitSparingly({ type: "error", level: "warn", message });
  };

  /** Answers the requests that it has taken, then closes its sockets. */
  async close(): Promise<void> {
    for (const socket of this.#sockets) socket.removeAllListeners("message");
    for (const intake of this.#intakes) intake.clear();
    await this.#services.registry.macQueue.drain();
    await Promise.all(this.#sockets.splice(0).map((socket) => socket[Symbol.asyncDispose]()));
  }

  async #handle(outlet: Outlet, arrival: Arrival): Promise<void> {
    const { registry } = this.#services;
    const { packet, link, source, bootServer } = arrival;
    const { mac } = packet;
    // This host's own `doctor` is looking for other servers.
    if (mac === DOCTOR_MAC && isLocal(arrival)) return;
    const network = locateNetwork(arrival);
    if (typeof network === "string") {
      this.#unanswered(mac, network);
      return;
    }
    // An offer would draw the client away from a daemon that can serve it.
    if (registry.db.shared && registry.db.fault !== undefined) {
      this.#ignored(mac, registry.db.fault);
      return;
    }
    const type = typeOf(packet);
    const discover = type === Type.discover;
    const latest = discover ? undefined : this.#discoveries.get(mac);
    const earlier = latest?.xid === packet.xid ? latest : undefined;
    // A loader that gives its address back isn't asking to boot.
    const client =
      type === Type.release || type === Type.decline ? undefined : (earlier?.client ?? identifyClient(packet));
    const asProxy = bootServer || network.mode === "proxy";
    if (asProxy && !client) {
      this.#ignored(mac, "it isn't a netboot client, and another server gives out the addresses");
      return;
    }

    const now = registry.clock();
    const echoes = type === Type.request && !asProxy && earlier?.network === network && now - earlier.time < ECHO_MS;
    const origin = isLocal(arrival) ? source.address : undefined;
    const { reception, saved } =
      echoes && earlier.client === client && earlier.reception
        ? { reception: earlier.reception, saved: undefined }
        : recordDhcpRequest(registry, {
            mac,
            network,
            discover,
            attempt: arrival.attempt,
            client,
            circuitId: circuitIdOf(packet),
            origin,
            hostname: hostnameOf(packet),
          });
    const discovery: Discovery | undefined = discover
      ? { xid: packet.xid, client, network, time: now, reception: undefined }
      : undefined;
    if (discovery) this.#discoveries.set(mac, discovery);
    let tell: (() => void) | undefined;
    try {
      if (reception.kind === "refused") {
        this.#unanswered(mac, reception.reason);
        return;
      }
      // An offer promises nothing, so only it may leave before the machine's record is on disk. A Pi goes straight
      // from its offer to TFTP, where it must be known.
      if (saved && (!discover || client?.agent === "rpi")) await saved;
      const { hostname, order } = reception;
      const exchange = { packet, link, source, bootServer, network, client, hostname, order };
      const sent = await this.#answer(outlet, exchange, asProxy);
      tell = sent && (() => this.#follow(exchange, sent));
    } finally {
      // The MAC's turn lasts until both are over.
      const stored = saved && (await saved);
      if (discovery) discovery.reception = stored;
      // Only now, so that on the timeline an offer follows what led to it.
      tell?.();
    }
  }

  async #answer(
    { socket, port: serverPort, report }: Outlet,
    exchange: Exchange,
    asProxy: boolean,
  ): Promise<ReplyContent | undefined> {
    const { packet, link, network } = exchange;
    const decision = await (asProxy ? answerAsProxy : answerAsAuthority)(this.#services, exchange);
    if (decision.kind === "ignore") {
      this.#ignored(packet.mac, decision.reason, decision.routine && "routine");
      return undefined;
    }
    const reply = buildReply(packet, link, decision);
    const missing = crowdedOut(packet, decision, reply);
    if (missing.length > 0) {
      const message = `asks for more than fits in the reply that it takes, so these options are left out: ${missing.join(", ")}`;
      this.#services.registry.events.emitSparingly({
        type: "options-left-out",
        level: "warn",
        mac: packet.mac,
        message,
      });
    }
    const delay = decision.type === Type.offer ? offerDelay(network, exchange.client) : 0;
    if (delay > 0) await sleep(delay);
    const { address, port } = destinationOf(exchange, reply, network, serverPort);
    socket.send(encodePacket(reply), port, address, report);
    this.#services.registry.metrics.dhcpSent(nameOfType(decision.type));
    return decision;
  }

  #follow(exchange: Exchange, { type, yiaddr, siaddr, file = "" }: ReplyContent): void {
    const { boots } = this.#services.registry;
    const { packet, client, source, bootServer } = exchange;
    const reply = {
      mac: packet.mac,
      client,
      address: yiaddr,
      source: bootServer || isLocal(exchange) ? source.address : yiaddr,
      file: siaddr === undefined ? undefined : file,
    };
    if (type === Type.offer) boots.offered(reply);
    else if (type === Type.ack) boots.acknowledged(reply);
    else boots.answered(packet.mac);
  }

  /** For silences that somebody may come to ask about. */
  #unanswered(mac: string, reason: string): void {
    this.#services.registry.metrics.dhcpUnanswered("refused");
    this.#services.registry.events.emitSparingly({ type: "unanswered", mac, message: `isn't answered: ${reason}` });
  }

  #ignored(mac: string | undefined, reason: string, kind?: "malformed" | "overload" | "routine"): void {
    const { events, metrics } = this.#services.registry;
    metrics.dhcpUnanswered(kind ?? "ignored");
    this.#log.debug({ mac }, "no DHCP reply: %s", reason);
    if (mac !== undefined && kind !== "routine")
      events.emitSparingly({ type: "unanswered", mac, message: `isn't answered: ${reason}`, unlogged: true });
  }
}

/** A Pi 3B may hang if it is answered too soon. */
function offerDelay(network: Network, client: NetbootClient | undefined): number {
  return client?.facts.model === PI_3 ? milliseconds(network.piOfferDelay) : 0;
}
