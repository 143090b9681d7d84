import type { Socket } from "node:dgram";
import type { Logger } from "pino";
import type { Link } from "../fleet/leases/networks.js";
import { attemptOf } from "../fleet/netboot/dhcp-request.js";
import type { Registry } from "../fleet/registry.js";
import { NO_ADDRESS } from "../net/address.js";
import { isUnicast } from "../net/mac.js";
import type { DhcpServices } from "./exchange.js";
import { RequestHandler, type ReplySocket } from "./handler.js";
import { Intake } from "./intake.js";
import { BROADCAST, type Arrival } from "./locate.js";
import { BOOTREQUEST, decodePacket, encodePacket, nameOfType, Type, typeOf, type Packet } from "./packet.js";
import { UnansweredRequests } from "./unanswered.js";

/** Past these limits, requests are dropped, and their clients repeat them. */
const MAX_WAITING = 4096;
const MAX_WAITING_FOR_MAC = 8;

/** A request, or why the bytes aren't one. */
function readRequest(bytes: Buffer): Packet | string {
  const packet = decodePacket(bytes);
  if (typeof packet === "string") return packet;
  if (packet.op !== BOOTREQUEST) return "it isn't a request";
  if (typeOf(packet) === undefined) return "it is BOOTP, not DHCP";
  if (!isUnicast(packet.mac)) return "no NIC has its MAC";
  // No relay has that address, so it means that there is none, as it does to Kea.
  return packet.giaddr === BROADCAST ? { ...packet, giaddr: NO_ADDRESS } : packet;
}

/** Reads requests from sockets, and queues them for the handler by MAC. What can't be answered in time is dropped. */
export class DhcpServer {
  readonly #registry: Registry;
  readonly #unanswered: UnansweredRequests;
  readonly #handler: RequestHandler;
  readonly #sockets: Socket[] = [];
  readonly #intakes: Intake<Arrival>[] = [];

  constructor(services: DhcpServices, log: Logger) {
    this.#registry = services.registry;
    this.#unanswered = new UnansweredRequests(services.registry, log);
    this.#handler = new RequestHandler(services, this.#unanswered);
  }

  /** Takes over a socket that hears one link: on the DHCP port, or as `bootServer` on the PXE port. */
  listen(socket: Socket, link: Link, bootServer: boolean): void {
    const { db, metrics } = this.#registry;
    const replySocket = this.#replySocketOf(socket, link);
    const intake = new Intake<Arrival>(
      (arrival) => this.#enqueue(arrival, replySocket),
      ({ packet }) => this.#unanswered.shed(packet.mac),
    );
    this.#sockets.push(socket);
    this.#intakes.push(intake);
    socket.on("message", (bytes, source) => {
      intake.count();
      const packet = source.port === 0 ? "port 0 can't be answered" : readRequest(bytes);
      if (typeof packet === "string") return this.#unanswered.ignored(undefined, packet, "malformed");
      metrics.dhcpReceived(nameOfType(typeOf(packet)));
      const arrival = { packet, link, source, bootServer };
      if (typeOf(packet) === Type.discover)
        return intake.defer(packet.mac, db.shared ? { ...arrival, attempt: attemptOf(db, packet.mac) } : arrival);
      for (const other of this.#intakes) other.overtake(packet.mac);
      this.#enqueue(arrival, replySocket);
    });
  }

  /** Answers the requests that it has taken, then closes its sockets. */
  async close(): Promise<void> {
    for (const socket of this.#sockets) socket.removeAllListeners("message");
    for (const intake of this.#intakes) intake.clear();
    await this.#registry.macQueue.drain();
    await Promise.all(this.#sockets.splice(0).map((socket) => socket[Symbol.asyncDispose]()));
  }

  #replySocketOf(socket: Socket, link: Link): ReplySocket {
    const report = (error: NodeJS.ErrnoException | null): void => {
      if (!error) return;
      // The error's own text names the destination, and so would make an event for each client.
      const cause = error.syscall ? `${error.syscall} failed with ${error.code ?? "no code"}` : error.message;
      this.#warn(`DHCP on ${link.name}: ${cause}`);
    };
    socket.on("error", report);
    return {
      port: socket.address().port,
      send: (reply, { address, port }) => socket.send(encodePacket(reply), port, address, report),
    };
  }

  #enqueue(arrival: Arrival, replySocket: ReplySocket): void {
    const { macQueue } = this.#registry;
    const { packet } = arrival;
    const limit = typeOf(packet) === Type.discover ? MAX_WAITING / 2 : MAX_WAITING;
    if (macQueue.size >= limit) this.#unanswered.shed(packet.mac);
    else if (macQueue.waiting(packet.mac) >= MAX_WAITING_FOR_MAC)
      this.#unanswered.ignored(packet.mac, "too many of its requests are waiting", "overload");
    else macQueue.take(packet.mac, () => this.#handler.handle(arrival, replySocket)).catch(this.#failed);
  }

  readonly #failed = (error: unknown): void => this.#warn(`a DHCP request failed: ${(error as Error).message}`);

  #warn(message: string): void {
    this.#registry.events.emitThrottled({ type: "error", level: "warn", message });
  }
}
