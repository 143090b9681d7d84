import type { Loaders } from "../boot/loaders.js";
import type { BootFile } from "../boot/boot-file.js";
import type { NetbootClient } from "../net/client.js";
import type { Leases } from "../fleet/leases/leases.js";
import type { BootOrder } from "../fleet/netboot/dhcp-request.js";
import type { Network } from "../fleet/leases/networks.js";
import type { Registry } from "../fleet/registry.js";
import { bootFields, diskFields, type BootFields, type ReplyKind } from "./boot-options.js";
import type { Arrival } from "./locate.js";
import type { ReplyContent } from "./reply.js";

export interface DhcpServices {
  readonly registry: Registry;
  readonly leases: Leases;
  readonly loaders: Loaders;
  readonly httpPort: number;
  /** Whether the link's TFTP or HTTP server is close to refusing downloads. */
  readonly isNearlyFull: () => boolean;
}

/** A request from a machine that may be served, with all that is known about it. */
export interface Exchange extends Arrival {
  readonly network: Network;
  readonly client?: NetbootClient;
  readonly hostname?: string;
  readonly order?: BootOrder;
  readonly bootFile?: BootFile;
}

export type Decision = ({ kind: "reply" } & ReplyContent) | { kind: "ignore"; reason: string; routine?: true };

export const ignore = (reason: string): Decision => ({ kind: "ignore", reason });

/** Like `ignore`, when having no reply is expected, or an event has explained it already. */
export const ignoreQuietly = (reason: string): Decision => ({ kind: "ignore", reason, routine: true });

/** What the reply must hold for this client to boot, or why it gets nothing to boot. */
export function bootFieldsFor(services: DhcpServices, exchange: Exchange, replyKind: ReplyKind): BootFields | string {
  const { packet, link, client, order, bootFile: choice } = exchange;
  if (!client || !order || !choice) return "it isn't a registered netboot client";
  if (choice.kind === "file") return bootFields(packet, client, replyKind, link.address, choice.name);
  if (choice.kind === "disk") return diskFields(packet, replyKind, choice.deadEnd);
  if (choice.kind === "unbootable") {
    const message = `can't be booted: ${choice.reason}`;
    services.registry.events.emitThrottled({
      type: "unbootable",
      level: "warn",
      machine: order.machine,
      mac: packet.mac,
      message,
    });
  }
  return choice.reason;
}
