// The packets of RFC 1350 and RFC 2347, as a read-only server meets them.
import { isUtf8 } from "node:buffer";

const Opcode = { read: 1, write: 2, data: 3, ack: 4, error: 5, optionAck: 6 } as const;

export const ErrorCode = { other: 0, notFound: 1, accessViolation: 2, illegalOperation: 4, unknownTid: 5 } as const;
export type ErrorCode = (typeof ErrorCode)[keyof typeof ErrorCode];

export const DATA_HEADER_BYTES = 4;
/** RFC 2347 allows 512. The rest is room for a long name. */
const MAX_REQUEST_BYTES = 2048;
const MAX_ERROR_LENGTH = 255;

export interface ReadRequest {
  kind: "read";
  name: string;
  mode: "octet" | "netascii";
  /** By lower-case name, in the client's order. */
  options: ReadonlyMap<string, string>;
}

export type Packet =
  | ReadRequest
  | { kind: "ack"; block: number }
  | { kind: "error"; code: number }
  | { kind: "malformed"; reason: string }
  | { kind: "write" | "data" | "unknown" };

/** Never throws. */
export function decode(datagram: Buffer): Packet {
  if (datagram.length < 4) return { kind: "unknown" };
  switch (datagram.readUInt16BE(0)) {
    case Opcode.ack:
      return { kind: "ack", block: datagram.readUInt16BE(2) };
    case Opcode.read:
      return decodeRead(datagram);
    case Opcode.error:
      return { kind: "error", code: datagram.readUInt16BE(2) };
    case Opcode.write:
      return { kind: "write" };
    case Opcode.data:
      return { kind: "data" };
    default:
      return { kind: "unknown" };
  }
}

function decodeRead(datagram: Buffer): Packet {
  if (datagram.length > MAX_REQUEST_BYTES) {
    return { kind: "malformed", reason: `A request may have at most ${MAX_REQUEST_BYTES} bytes` };
  }
  // Latin-1 keeps every byte. Whatever follows the last NUL is no field.
  const [name, spelledMode, ...fields] = datagram.toString("latin1", 2).split("\0").slice(0, -1);
  if (name === undefined || spelledMode === undefined) {
    return { kind: "malformed", reason: "A request needs a file name and a mode" };
  }
  const mode = spelledMode.toLowerCase();
  if (mode !== "octet" && mode !== "netascii") {
    return { kind: "malformed", reason: "The mode must be octet or netascii" };
  }

  const options = new Map<string, string>();
  for (let at = 0; at < fields.length; at += 2) {
    const option = fields[at]?.toLowerCase();
    const value = fields[at + 1];
    if (option && value !== undefined && !options.has(option)) options.set(option, value);
  }
  return { kind: "read", name: cleanName(name), mode, options };
}

function cleanName(latin1: string): string {
  // Old ROMs read DHCP option 67 up to a NUL, and so take in the END byte and whatever lies behind it.
  const bytes = Buffer.from(latin1.replace(/\xff.*/s, ""), "latin1");
  return bytes
    .toString(isUtf8(bytes) ? "utf8" : "latin1")
    .replace(/[\\/]+/g, "/")
    .replace(/^\//, "");
}

/** Block numbers roll over from 65,535 to 0. */
export function writeDataHeader(packet: Buffer, block: number): void {
  packet.writeUInt16BE(Opcode.data, 0);
  packet.writeUInt16BE(block % 0x10000, 2);
}

export function encodeOptionAck(options: ReadonlyMap<string, number>): Buffer {
  const fields = [...options].map(([option, value]) => `${option}\0${value}\0`);
  return Buffer.concat([Buffer.of(0, Opcode.optionAck), Buffer.from(fields.join(""))]);
}

/** Firmware prints the message as it comes, so it is cut down to one short line of ASCII. */
export function encodeError(code: ErrorCode, message: string): Buffer {
  const line = message.slice(0, MAX_ERROR_LENGTH).replace(/[^ -~]/g, "?");
  return Buffer.concat([Buffer.of(0, Opcode.error, 0, code), Buffer.from(`${line}\0`)]);
}
