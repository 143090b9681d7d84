import { NO_ADDRESS } from "../net/address.js";
import { HEADER_SIZE } from "./header.js";
import { addressBytes, BOOTREPLY, BROADCAST_FLAG, Option, readUint16, sizeOf, Type, uintBytes } from "./packet.js";
import type { Options, Packet } from "./packet.js";

/** What every host must take (RFC 2131 section 2). */
const MIN_DATAGRAM = 576;
const IP_AND_UDP_HEADERS = 28;

const TYPES = Array.from({ length: 9 }, (_, type) => Buffer.of(type));

export interface ReplyContent {
  readonly type: number;
  readonly yiaddr?: string;
  readonly siaddr?: string;
  readonly file?: string;
  /** The lease, renewal and rebinding times. Always sent. */
  readonly times?: ReadonlyMap<number, Buffer>;
  /** Always sent. */
  readonly options?: ReadonlyMap<number, Buffer>;
  /** Sent as far as they fit, those that the client asked for first. The mask and the router always are. */
  readonly extras?: ReadonlyMap<number, Buffer>;
}

/** Builds any reply, with the fields that are echoed (RFC 2131 table 3, RFC 3011, RFC 3046, RFC 6842). */
export function buildReply(request: Packet, server: { address: string; mtu: number }, content: ReplyContent): Packet {
  const { type, yiaddr = NO_ADDRESS, siaddr = NO_ADDRESS, file = "", extras = new Map<number, Buffer>() } = content;
  const options: Options = new Map();
  options.set(Option.type, TYPES[type] ?? uintBytes(type, 1)).set(Option.serverId, addressBytes(server.address));
  const set = (value: Buffer, code: number): void => void options.set(code, value);
  content.times?.forEach(set);
  content.options?.forEach(set);
  // The mask must come before the router (RFC 2132 section 3.3).
  for (const code of [Option.subnetMask, Option.router]) {
    const value = extras.get(code);
    if (value) options.set(code, value);
  }
  const relayAgent = request.options.get(Option.relayAgent);
  const allowed = Math.min(readUint16(request.options.get(Option.maxSize)) ?? 0, server.mtu);
  let room = Math.max(allowed, MIN_DATAGRAM) - IP_AND_UDP_HEADERS - HEADER_SIZE - 1;
  options.forEach((value) => (room -= sizeOf(value)));
  if (relayAgent) room -= sizeOf(relayAgent);

  const add = (code: number, value: Buffer | undefined): void => {
    if (!value || options.has(code) || sizeOf(value) > room) return;
    options.set(code, value);
    room -= sizeOf(value);
  };
  for (const code of [Option.clientId, Option.subnetSelection]) add(code, request.options.get(code));
  request.options.get(Option.parameters)?.forEach((code) => add(code, extras.get(code)));
  extras.forEach((value, code) => add(code, value));
  if (relayAgent) options.set(Option.relayAgent, relayAgent);

  const { xid, giaddr, mac } = request;
  const ciaddr = type === Type.ack ? request.ciaddr : NO_ADDRESS;
  // A NAK or a proxy offer holds no address to which the relay could pass it on.
  const addressless = giaddr !== NO_ADDRESS && yiaddr === NO_ADDRESS && ciaddr === NO_ADDRESS;
  const flags = addressless ? request.flags | BROADCAST_FLAG : request.flags;
  return { op: BOOTREPLY, hops: 0, xid, secs: 0, flags, ciaddr, yiaddr, siaddr, giaddr, mac, file, options };
}

/** The options that the client asked for and that we have, but for which the reply had no room. */
export function crowdedOut(request: Packet, content: ReplyContent, reply: Packet): number[] {
  const missing: number[] = [];
  content.extras?.forEach((_value, code) => {
    if (!reply.options.has(code) && request.options.get(Option.parameters)?.includes(code)) missing.push(code);
  });
  return missing;
}
