// The fixed part of a packet (RFC 2131 section 2).
import { NO_ADDRESS, toAddress, toNumber } from "../net/address.js";
import { hexByte } from "../net/mac.js";

/** The BOOTP header and the magic cookie. */
export const HEADER_SIZE = 240;
const MAGIC_COOKIE = 0x63825363;
const FILE = 108;
const COOKIE = 236;

export interface Header {
  readonly op: number;
  readonly hops: number;
  readonly xid: number;
  readonly secs: number;
  readonly flags: number;
  readonly ciaddr: string;
  readonly yiaddr: string;
  readonly siaddr: string;
  readonly giaddr: string;
  readonly mac: string;
  readonly file: string;
}

function addressAt(bytes: Buffer, at: number): string {
  const value = bytes.readUInt32BE(at);
  return value === 0 ? NO_ADDRESS : toAddress(value);
}

/** Why the bytes don't start with a header, if they don't. */
export function headerProblem(bytes: Buffer): string | undefined {
  if (bytes.length < HEADER_SIZE) return "it is shorter than a DHCP header";
  if (bytes[1] !== 1 || bytes[2] !== 6) return "its hardware address isn't Ethernet";
  return bytes.readUInt32BE(COOKIE) === MAGIC_COOKIE ? undefined : "it has no DHCP magic cookie";
}

export function decodeHeader<O>(bytes: Buffer, options: O): Header & { readonly options: O } {
  const hex = (at: number): string => hexByte(bytes[at] ?? 0);
  return {
    op: bytes.readUInt8(0),
    hops: bytes.readUInt8(3),
    xid: bytes.readUInt32BE(4),
    secs: bytes.readUInt16BE(8),
    flags: bytes.readUInt16BE(10),
    ciaddr: addressAt(bytes, 12),
    yiaddr: addressAt(bytes, 16),
    siaddr: addressAt(bytes, 20),
    giaddr: addressAt(bytes, 24),
    mac: [hex(28), hex(29), hex(30), hex(31), hex(32), hex(33)].join(":"),
    file: bytes[FILE] === 0 ? "" : bytes.toString("utf8", FILE, COOKIE).replace(/\0.*/s, ""),
    options,
  };
}

/** `bytes` must be zeros. */
export function encodeHeader(header: Header, bytes: Buffer): void {
  bytes[0] = header.op;
  bytes[1] = 1;
  bytes[2] = 6;
  bytes[3] = header.hops;
  bytes.writeUInt32BE(header.xid, 4);
  bytes.writeUInt16BE(header.secs, 8);
  bytes.writeUInt16BE(header.flags, 10);
  bytes.writeUInt32BE(toNumber(header.ciaddr), 12);
  bytes.writeUInt32BE(toNumber(header.yiaddr), 16);
  bytes.writeUInt32BE(toNumber(header.siaddr), 20);
  bytes.writeUInt32BE(toNumber(header.giaddr), 24);
  for (let at = 0; at < 6; at++) bytes[28 + at] = parseInt(header.mac.slice(3 * at, 3 * at + 2), 16);
  if (header.file !== "") bytes.write(header.file, FILE, COOKIE - FILE);
  bytes.writeUInt32BE(MAGIC_COOKIE, COOKIE);
}
