// The one place that uses the `dhcp` package: for the fixed BOOTP header, and for the names and types of options.
// Its option parser drops the options that netbooting needs, so it is never shown any.
import catalogue from "dhcp/lib/options.js";
import protocol from "dhcp/lib/protocol.js";

/** The BOOTP header and the magic cookie. */
export const HEADER_SIZE = 240;
const MAGIC_COOKIE = 0x63825363;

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

/** A header, or why the bytes don't start with one. */
export function decodeHeader(bytes: Buffer): Header | string {
  if (bytes.length < HEADER_SIZE) return "it is shorter than a DHCP header";
  if (bytes[1] !== 1 || bytes[2] !== 6) return "its hardware address isn't Ethernet";
  const fields = protocol.parse(bytes.subarray(0, HEADER_SIZE));
  if (fields.magicCookie !== MAGIC_COOKIE) return "it has no DHCP magic cookie";
  const { op, hops, xid, secs, flags, ciaddr, yiaddr, siaddr, giaddr, chaddr, file } = fields;
  return {
    op,
    hops,
    xid,
    secs,
    flags,
    ciaddr,
    yiaddr,
    siaddr,
    giaddr,
    mac: chaddr.toLowerCase().replaceAll("-", ":"),
    file,
  };
}

export function encodeHeader(header: Header): Buffer {
  const fields = { ...header, htype: 1, hlen: 6, chaddr: header.mac, sname: "", options: {} };
  return protocol.format(fields)._data.subarray(0, HEADER_SIZE);
}

export interface KnownOption {
  readonly code: number;
  readonly names: readonly string[];
  readonly type: string;
}

export const KNOWN_OPTIONS: readonly KnownOption[] = Object.entries(catalogue.opts)
  .map(([code, { name, config, type = "" }]) => ({ code: Number(code), names: config ? [config, name] : [name], type }))
  .filter(({ code }) => code < 255);
