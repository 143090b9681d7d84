import { setTimeout as sleep } from "node:timers/promises";
import { chooseBootFile, type BootFile } from "../boot/boot-file.js";
import type { Network } from "../fleet/leases/networks.js";
import { recordDhcpRequest, type BootOrder, type DhcpOutcome } from "../fleet/netboot/dhcp-request.js";
import { machines } from "../fleet/records/index.js";
import type { NetbootClient } from "../net/client.js";
import { DOCTOR_MAC } from "../net/mac.js";
import { GenerationalCache } from "../store/generational-cache.js";
import { milliseconds } from "../text/duration.js";
import { answerAsAuthority } from "./authoritative.js";
import { addressIn, hostnameOf, identifyClient, isSimulated } from "./client.js";
import type { DhcpServices, Exchange } from "./exchange.js";
import { destinationOf, isLocal, locateNetwork, type Arrival, type Endpoint } from "./locate.js";
import { nameOfType, Type, typeOf, type Packet } from "./packet.js";
import { answerAsProxy } from "./proxy.js";
import { PI_3 } from "./raspberry-pi.js";
import { circuitIdOf } from "./relay.js";
import { buildReply, crowdedOut, type ReplyContent } from "./reply.js";
import type { UnansweredRequests } from "./unanswered.js";

/** A REQUEST this soon after its DISCOVER is told what the offer said. The boot script is decided afresh anyway. */
const REUSE_MS = 1000;
const REMEMBERED_MACS = 4096;

/** The socket on which replies leave. */
export interface ReplySocket {
  /** The server's own port. */
  readonly port: number;
  readonly send: (reply: Packet, to: Endpoint) => void;
}

/** Who is asking, and from where. */
interface Sender {
  readonly network: Network;
  readonly client: NetbootClient | undefined;
  readonly asProxy: boolean;
  /** The DISCOVER that began this exchange, if this is a later request. */
  readonly earlier: LastDiscover | undefined;
}

interface LastDiscover {
  readonly xid: number;
  /** An early Pi 4 doesn't say again in its REQUEST. */
  readonly client: NetbootClient | undefined;
  readonly network: Network;
  readonly time: number;
  /** What was decided for the machine, once that is on disk. */
  outcome: DhcpOutcome | undefined;
}

interface Recorded {
  readonly outcome: DhcpOutcome;
  /** Absent when nothing had to be written. */
  readonly saved?: Promise<DhcpOutcome>;
}

/** Takes one request from its arrival to its reply. A MAC's requests must be given to it one at a time. */
export class RequestHandler {
  /** By MAC. */
  readonly #discovers = new GenerationalCache<LastDiscover>(REMEMBERED_MACS, () => 1);

  constructor(
    private readonly services: DhcpServices,
    private readonly unanswered: UnansweredRequests,
  ) {}

  async handle(arrival: Arrival, replySocket: ReplySocket): Promise<void> {
    const { packet, link, source, bootServer } = arrival;
    const sender = this.#identify(arrival);
    if (!sender) return;
    const { network, client, asProxy } = sender;
    const { outcome, saved } = this.#record(arrival, sender);
    const discover = typeOf(packet) === Type.discover ? this.#remember(packet, sender) : undefined;
    let sent: ReplyContent | undefined;
    try {
      if (outcome.kind === "refused") {
        this.unanswered.refused(packet.mac, outcome.reason);
        return;
      }
      // An offer promises nothing, so only it may leave before the machine's record is on disk. A Pi goes straight
      // from its offer to TFTP, where it must be known.
      if (saved && (!discover || client?.program === "rpi")) await saved;

      const { hostname, order } = outcome;
      // Firmware repeats a DISCOVER for a minute, but gives up at once when a download is refused. iPXE is in mid-boot.
      if (
        discover &&
        order &&
        order.action !== "disk" &&
        !client?.program.endsWith("ipxe") &&
        this.services.isNearlyFull()
      ) {
        this.unanswered.heldBack(packet.mac);
        return;
      }
      const bootFile = client && order && (await this.#bootFileFor(arrival, client, order));
      const exchange = { packet, link, source, bootServer, network, client, hostname, order, bootFile };
      const decision = await (asProxy ? answerAsProxy : answerAsAuthority)(this.services, exchange);
      if (decision.kind === "ignore") {
        this.unanswered.ignored(packet.mac, decision.reason, decision.routine && "routine");
        return;
      }

      const delay = decision.type === Type.offer ? offerDelay(network, client) : 0;
      if (delay > 0) await sleep(delay);
      this.#send(exchange, decision, replySocket);
      sent = decision;
    } finally {
      // The MAC's turn lasts until its record is on disk.
      const stored = saved && (await saved);
      if (discover) discover.outcome = stored;
      // Only now, so that on the timeline an offer follows what led to it.
      if (sent) this.#noteProgress(arrival, client, sent);
    }
  }

  /** Undefined for a request that isn't ours to answer. */
  #identify(arrival: Arrival): Sender | undefined {
    const { db } = this.services.registry;
    const { packet } = arrival;
    const { mac } = packet;
    // This host's own `doctor` is looking for other servers.
    if (mac === DOCTOR_MAC && isLocal(arrival)) return undefined;
    const network = locateNetwork(arrival);
    if (typeof network === "string") {
      this.unanswered.refused(mac, network);
      return undefined;
    }
    // An offer would draw the client away from a daemon that can serve it.
    if (db.shared && db.fault !== undefined) {
      this.unanswered.ignored(mac, db.fault);
      return undefined;
    }
    const type = typeOf(packet);
    const latest = type === Type.discover ? undefined : this.#discovers.get(mac);
    const earlier = latest?.xid === packet.xid ? latest : undefined;
    // A loader that gives its address back isn't asking to boot.
    const client =
      type === Type.release || type === Type.decline ? undefined : (earlier?.client ?? identifyClient(packet));
    const asProxy = arrival.bootServer || network.mode === "proxy";
    if (client || !asProxy) return { network, client, asProxy, earlier };
    // The other server's client shows us its address, which beyond a relay nothing else does.
    if (addressIn(packet) !== undefined && db.owner(machines, "mac", mac) !== undefined)
      return { network, client, asProxy, earlier };
    this.unanswered.ignored(mac, "it isn't a netboot client, and another server gives out the addresses");
    return undefined;
  }

  #record(arrival: Arrival, { network, client, asProxy, earlier }: Sender): Recorded {
    const { registry } = this.services;
    const { packet } = arrival;
    const type = typeOf(packet);
    const followsOffer =
      type === Type.request && !asProxy && earlier?.network === network && registry.clock() - earlier.time < REUSE_MS;
    if (followsOffer && earlier.client === client && earlier.outcome) return { outcome: earlier.outcome };
    return recordDhcpRequest(registry, {
      mac: packet.mac,
      network,
      discover: type === Type.discover,
      attempt: arrival.attempt,
      client,
      circuitId: circuitIdOf(packet),
      origin: isLocal(arrival) ? arrival.source.address : undefined,
      hostname: hostnameOf(packet),
      address: network.mode === "proxy" ? addressIn(packet) : undefined,
      simulated: isLocal(arrival) && isSimulated(packet),
    });
  }

  #bootFileFor({ packet, link }: Arrival, client: NetbootClient, order: BootOrder): Promise<BootFile> {
    const { loaders, httpPort } = this.services;
    return chooseBootFile(loaders, { client, order, mac: packet.mac, server: `http://${link.address}:${httpPort}` });
  }

  #remember({ mac, xid }: Packet, { client, network }: Sender): LastDiscover {
    const discover = { xid, client, network, time: this.services.registry.clock(), outcome: undefined };
    this.#discovers.set(mac, discover);
    return discover;
  }

  #send(exchange: Exchange, content: ReplyContent, replySocket: ReplySocket): void {
    const { events, metrics } = this.services.registry;
    const { packet, link, network } = exchange;
    const reply = buildReply(packet, link, content);
    const missing = crowdedOut(packet, content, reply);
    if (missing.length > 0) {
      const message = `asks for more than fits in the reply that it takes, so these options are left out: ${missing.join(", ")}`;
      events.emitThrottled({ type: "options-left-out", level: "warn", mac: packet.mac, message });
    }
    replySocket.send(reply, destinationOf(exchange, reply, network, replySocket.port));
    metrics.dhcpSent(nameOfType(content.type));
  }

  #noteProgress(arrival: Arrival, client: NetbootClient | undefined, sent: ReplyContent): void {
    const { boots } = this.services.registry;
    const { packet, source, bootServer } = arrival;
    const { type, yiaddr, siaddr, file = "" } = sent;
    const reply = {
      mac: packet.mac,
      client,
      address: yiaddr,
      source: bootServer || isLocal(arrival) ? source.address : yiaddr,
      file: siaddr === undefined ? undefined : file,
    };
    if (type === Type.offer) boots.offered(reply);
    else if (type === Type.ack) boots.acknowledged(reply);
    else boots.answered(packet.mac);
  }
}

/** A Pi 3B may hang if it is answered too soon. */
function offerDelay(network: Network, client: NetbootClient | undefined): number {
  return client?.facts.model === PI_3 ? milliseconds(network.piOfferDelay) : 0;
}
