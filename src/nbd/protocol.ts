// The Network Block Device protocol's fixed newstyle handshake and simple replies, as NetworkBlockDevice/nbd's doc/proto.md has them.

const OPTION_MAGIC = Buffer.from("IHAVEOPT");
const OPTION_REPLY_MAGIC = 0x3e889045565a9n;
const REQUEST_MAGIC = 0x25609513;
const REPLY_MAGIC = 0x67446698;

export const HANDSHAKE = { fixedNewstyle: 1, noZeroes: 2 } as const;
export const OPTION = { exportName: 1, abort: 2, list: 3, info: 6, go: 7 } as const;
export const ANSWER = {
  ack: 1,
  info: 3,
  unsupported: 2 ** 31 + 1,
  policy: 2 ** 31 + 2,
  invalid: 2 ** 31 + 3,
  unknown: 2 ** 31 + 6,
} as const;
export const COMMAND = { read: 0, write: 1, disconnect: 2, flush: 3 } as const;
export const ERROR = { none: 0, permission: 1, io: 5, invalid: 22, noSpace: 28 } as const;
const EXPORT = { hasFlags: 1, readOnly: 2, flush: 4, fua: 8, multiConn: 256 } as const;
export const FUA = 1;

export const OPTION_BYTES = 16;
export const REQUEST_BYTES = 28;
export const REPLY_BYTES = 16;

/** The client has left the protocol, so nothing more that it sends can be understood. */
export class Violation extends Error {}

export const GREETING = Buffer.concat([
  Buffer.from("NBDMAGIC"),
  OPTION_MAGIC,
  Buffer.of(0, HANDSHAKE.fixedNewstyle | HANDSHAKE.noZeroes),
]);

export function parseOption(bytes: Buffer): { option: number; length: number } {
  if (!bytes.subarray(0, 8).equals(OPTION_MAGIC)) throw new Violation("an option has the wrong magic number");
  return { option: bytes.readUInt32BE(8), length: bytes.readUInt32BE(12) };
}

/** The export that NBD_OPT_GO or NBD_OPT_INFO names. Undefined if its lengths don't add up. */
export function parseGo(data: Buffer): string | undefined {
  const end = data.length >= 6 ? 4 + data.readUInt32BE(0) : Infinity;
  const isWhole = end + 2 <= data.length && end + 2 + 2 * data.readUInt16BE(end) === data.length;
  return isWhole ? data.toString("utf8", 4, end) : undefined;
}

export function optionReply(option: number, answer: number, data: Buffer | string = ""): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(20), Buffer.from(data)]);
  bytes.writeBigUInt64BE(OPTION_REPLY_MAGIC);
  [option, answer, bytes.length - 20].forEach((value, index) => bytes.writeUInt32BE(value, 8 + 4 * index));
  return bytes;
}

export function exportFacts(size: number, writable: boolean): Buffer {
  const bytes = Buffer.alloc(10);
  bytes.writeBigUInt64BE(BigInt(size));
  bytes.writeUInt16BE(EXPORT.hasFlags | (writable ? EXPORT.flush | EXPORT.fua : EXPORT.readOnly | EXPORT.multiConn), 8);
  return bytes;
}

export interface Request {
  readonly flags: number;
  readonly command: number;
  readonly cookie: bigint;
  readonly offset: number;
  readonly length: number;
}

export function parseRequest(bytes: Buffer): Request {
  if (bytes.readUInt32BE(0) !== REQUEST_MAGIC) throw new Violation("a request has the wrong magic number");
  return {
    flags: bytes.readUInt16BE(4),
    command: bytes.readUInt16BE(6),
    cookie: bytes.readBigUInt64BE(8),
    offset: Number(bytes.readBigUInt64BE(16)),
    length: bytes.readUInt32BE(24),
  };
}

/** Writes the head of a reply at the start of `target`. */
export function writeReply(target: Buffer, { cookie }: Request, error: number): Buffer {
  target.writeUInt32BE(REPLY_MAGIC, 0);
  target.writeUInt32BE(error, 4);
  target.writeBigUInt64BE(cookie, 8);
  return target;
}
