import { toAddress, toNumber } from "../net/address.js";
import { decodeHeader, encodeHeader, HEADER_SIZE, headerProblem, type Header } from "./header.js";

export const BOOTREQUEST = 1;
export const BOOTREPLY = 2;
export const BROADCAST_FLAG = 0x8000;

export const Type = { discover: 1, offer: 2, request: 3, decline: 4, ack: 5, nak: 6, release: 7, inform: 8 } as const;

const TYPE_NAMES = new Map<number | undefined, string>(Object.entries(Type).map(([name, code]) => [code, name]));

export const nameOfType = (type: number | undefined): string => TYPE_NAMES.get(type) ?? "other";

export const Option = {
  subnetMask: 1,
  router: 3,
  dns: 6,
  hostname: 12,
  domain: 15,
  mtu: 26,
  ntp: 42,
  vendorSpecific: 43,
  requestedAddress: 50,
  leaseTime: 51,
  overload: 52,
  type: 53,
  serverId: 54,
  parameters: 55,
  message: 56,
  maxSize: 57,
  renewalTime: 58,
  rebindingTime: 59,
  vendorClass: 60,
  clientId: 61,
  tftpServer: 66,
  bootFile: 67,
  userClass: 77,
  relayAgent: 82,
  architecture: 93,
  uuid: 97,
  subnetSelection: 118,
  classlessRoutes: 121,
  ipxe: 175,
  microsoftRoutes: 249,
} as const;

const PAD = 0;
const END = 255;
/** Relays drop anything shorter than a BOOTP packet (RFC 1542 section 2.1). */
const MIN_SIZE = 300;
/** No client sends more than a frame, and joining the parts of a 64 KiB datagram would hold up everybody else. */
const MAX_SIZE = 4096;
/** A longer value is split (RFC 3396). */
export const MAX_PART = 255;

/** Options by code, as raw bytes, in the order in which they are written. */
export type Options = Map<number, Buffer>;

export interface Packet extends Header {
  readonly options: Options;
}

/** Adds a run of options to `into`, joining the parts of split ones (RFC 3396). False if the last is cut short. */
function readOptions(bytes: Buffer, into: Options): boolean {
  let at = 0;
  for (let code = bytes[at]; code !== undefined && code !== END; code = bytes[at]) {
    if (code === PAD) {
      at++;
      continue;
    }
    const end = at + 2 + (bytes[at + 1] ?? 0);
    if (end > bytes.length) return false;
    const part = bytes.subarray(at + 2, end);
    const earlier = into.get(code);
    into.set(code, earlier ? Buffer.concat([earlier, part]) : part);
    at = end;
  }
  return true;
}

/** The options inside one such as 43, 82 or 175, as far as they are whole. */
export function subOptions(bytes: Buffer | undefined): Options {
  const options: Options = new Map();
  if (bytes) readOptions(bytes, options);
  return options;
}

/** A packet, or why the bytes aren't one. */
export function decodePacket(bytes: Buffer): Packet | string {
  if (bytes.length > MAX_SIZE) return `it is over the limit of ${MAX_SIZE} bytes`;
  const problem = headerProblem(bytes);
  if (problem) return problem;
  const options: Options = new Map();
  const areas = [bytes.subarray(HEADER_SIZE)];
  for (const area of areas) {
    if (!readOptions(area, options)) return "an option runs past its end";
    if (areas.length > 1) continue;
    const overload = options.get(Option.overload)?.[0] ?? 0;
    if (overload & 1) areas.push(bytes.subarray(108, 236));
    if (overload & 2) areas.push(bytes.subarray(44, 108));
  }
  return decodeHeader(bytes, options);
}

/** The bytes that an option takes in a packet. */
export const sizeOf = (value: Buffer): number => value.length + 2 * Math.max(1, Math.ceil(value.length / MAX_PART));

export function encodePacket(packet: Packet): Buffer {
  let size = HEADER_SIZE + 1;
  packet.options.forEach((value) => (size += sizeOf(value)));
  // Padding goes only after END: an early Pi 4 ignores a reply with a pad byte between options.
  const bytes = Buffer.allocUnsafe(Math.max(size, MIN_SIZE)).fill(0);
  encodeHeader(packet, bytes);
  let at = HEADER_SIZE;
  packet.options.forEach((value, code) => {
    let done = 0;
    do {
      const part = value.length > MAX_PART ? value.subarray(done, done + MAX_PART) : value;
      const { length } = part;
      for (let index = 0; index < length; index++) bytes[at + 2 + index] = part[index] ?? 0;
      bytes[at] = code;
      bytes[at + 1] = length;
      at += 2 + length;
      done += length;
    } while (done < value.length);
  });
  bytes[at] = END;
  return bytes;
}

export const typeOf = (packet: Packet): number | undefined => packet.options.get(Option.type)?.[0];

/** Some clients send 0.0.0.0 for an option that they mean to leave out. */
export function readAddress(bytes: Buffer | undefined): string | undefined {
  const value = bytes?.length === 4 ? bytes.readUInt32BE() : 0;
  return value === 0 ? undefined : toAddress(value);
}

export function readUint16(bytes: Buffer | undefined): number | undefined {
  return bytes && bytes.length >= 2 ? bytes.readUInt16BE() : undefined;
}

export function addressBytes(...addresses: string[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * addresses.length);
  addresses.forEach((address, index) => bytes.writeUInt32BE(toNumber(address), 4 * index));
  return bytes;
}

export function uintBytes(value: number, size: number): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  bytes.writeUIntBE(value, 0, size);
  return bytes;
}
