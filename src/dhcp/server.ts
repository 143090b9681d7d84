import type { Socket } from "node:dgram";
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import type { NetbootClient } from "../facts/client.js";
import { milliseconds } from "../facts/duration.js";
import { isUnicast } from "../facts/mac.js";
import { sight } from "../fleet/lifecycle/sighting.js";
import type { Link, Network } from "../fleet/registry/networks.js";
import { answerAsAuthority } from "./authoritative.js";
import { circuitIdOf, identifyClient } from "./client.js";
import type { DhcpServices, Exchange } from "./exchange.js";
import { destinationOf, isLocal, locateNetwork, type Arrival } from "./locate.js";
import { BOOTREQUEST, decodePacket, encodePacket, Type, typeOf, type Packet } from "./packet.js";
import { answerAsProxy } from "./proxy.js";
import { PI_3 } from "./raspberry-pi.js";
import { buildReply, crowdedOut } from "./reply.js";

/** Past these, requests are dropped, and their clients repeat them. */
const MAX_WAITING = 4096;
const MAX_WAITING_FOR_MAC = 8;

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
  /** By MAC and transaction: who sent the DISCOVER. An early Pi 4 doesn't say again in its REQUEST. */
  readonly #discovering = new LRUCache<string, NetbootClient>({ max: MAX_WAITING });

  constructor(services: DhcpServices, log: Logger) {
    this.#services = services;
    this.#log = log;
  }

  /** Takes over a socket that hears one link: on the DHCP port, or as `bootServer` on the PXE port. */
  listen(socket: Socket, link: Link, bootServer: boolean): void {
    const { turns, events } = this.#services.registry;
    this.#sockets.push(socket);
    socket.on("error", (error) =>
      events.emitSparingly({ type: "error", level: "warn", message: `DHCP on ${link.name}: ${error.message}` }),
    );
    socket.on("message", (bytes, source) => {
      const packet = readRequest(bytes);
      if (typeof packet === "string") return this.#ignored(undefined, packet);
      const { mac } = packet;
      if (turns.size >= MAX_WAITING || turns.waiting(mac) >= MAX_WAITING_FOR_MAC)
        return this.#ignored(mac, "too many requests are waiting");
      turns
        .take(mac, () => this.#handle(socket, { packet, link, source, bootServer }))
        .catch((error: unknown) =>
          events.emitSparingly({
            type: "error",
            level: "warn",
            message: `a DHCP request failed: ${(error as Error).message}`,
          }),
        );
    });
  }

  /** Answers the requests that it has taken, then closes its sockets. */
  async close(): Promise<void> {
    for (const socket of this.#sockets) socket.removeAllListeners("message");
    await this.#services.registry.turns.drain();
    await Promise.all(this.#sockets.splice(0).map((socket) => new Promise<void>((closed) => socket.close(closed))));
  }

  async #handle(socket: Socket, arrival: Arrival): Promise<void> {
    const { registry } = this.#services;
    const { packet, source, bootServer } = arrival;
    const { mac } = packet;
    const network = locateNetwork(arrival);
    if (typeof network === "string") {
      this.#unanswered(mac, network);
      return;
    }
    const discover = typeOf(packet) === Type.discover;
    const client = this.#identify(packet, discover);
    const asProxy = bootServer || network.mode === "proxy";
    if (asProxy && !client) {
      this.#ignored(mac, "it isn't a netboot client");
      return;
    }

    const origin = isLocal(arrival) ? source.address : undefined;
    const { reception, saved } = sight(registry, {
      mac,
      network,
      discover,
      client,
      circuitId: circuitIdOf(packet),
      origin,
    });
    const answer = async (): Promise<void> => {
      if (reception.kind === "refused") {
        this.#unanswered(mac, reception.reason);
        return;
      }
      // An offer promises nothing, so only it may leave before the machine's record is on disk. A Pi goes straight
      // from its offer to TFTP, where it must be known.
      if (!discover || client?.agent === "rpi") await saved;
      const exchange = { ...arrival, network, client, hostname: reception.hostname, order: reception.order };
      await this.#answer(socket, exchange, asProxy);
    };
    // The MAC's turn lasts until both are over.
    for (const outcome of await Promise.allSettled([saved, answer()]))
      if (outcome.status === "rejected") throw outcome.reason;
  }

  async #answer(socket: Socket, exchange: Exchange, asProxy: boolean): Promise<void> {
    const { packet, link, network } = exchange;
    const decision = await (asProxy ? answerAsProxy : answerAsAuthority)(this.#services, exchange);
    if (decision.kind === "ignore") {
      this.#ignored(packet.mac, decision.reason);
      return;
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
    const { address, port } = destinationOf(exchange, reply, network, socket.address().port);
    await new Promise<void>((sent, failed) =>
      socket.send(encodePacket(reply), port, address, (error) => (error ? failed(error) : sent())),
    );
  }

  #identify(packet: Packet, discover: boolean): NetbootClient | undefined {
    const type = typeOf(packet);
    // A loader that gives its address back isn't asking to boot.
    if (type === Type.release || type === Type.decline) return undefined;
    const key = `${packet.mac} ${packet.xid}`;
    const client = (discover ? undefined : this.#discovering.get(key)) ?? identifyClient(packet);
    if (discover) this.#discovering.set(key, client);
    return client;
  }

  /** For silences that somebody may come to ask about. */
  #unanswered(mac: string, reason: string): void {
    this.#services.registry.events.emitSparingly({ type: "unanswered", mac, message: `isn't answered: ${reason}` });
  }

  #ignored(mac: string | undefined, reason: string): void {
    this.#log.debug({ mac }, "no DHCP reply: %s", reason);
  }
}

/** A Pi 3B may hang if it is answered too soon. */
function offerDelay(network: Network, client: NetbootClient | undefined): number {
  return client?.facts.model === PI_3 ? milliseconds(network.piOfferDelay) : 0;
}
