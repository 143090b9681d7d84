// Packets are built here by hand, so that the tests don't lean on the codec that they test.
import { createCipheriv } from "node:crypto";
import { createSocket } from "node:dgram";
import { on, once } from "node:events";
import { pino } from "pino";
import { Sender } from "../../src/tftp/sender.js";
import { TftpServer } from "../../src/tftp/server.js";

export const request = (name, options = {}, mode = "octet", opcode = 1) =>
  Buffer.from(
    `\0${String.fromCharCode(opcode)}${[name, mode, ...Object.entries(options).flat()].join("\0")}\0`,
    "latin1",
  );
export const ack = (block) => Buffer.of(0, 4, (block >> 8) & 255, block & 255);
export const abort = (code) => Buffer.of(0, 5, 0, code, 0);

/** A server's packet in words: "DATA 1 (512)", "OACK tsize 5" or "ERROR 1 text". */
export function describe(packet) {
  const text = (from) => packet.toString("latin1", from, packet.length - 1).replaceAll("\0", " ");
  if (packet[1] === 3) return `DATA ${packet.readUInt16BE(2)} (${packet.length - 4})`;
  return packet[1] === 6 ? `OACK ${text(2)}` : `ERROR ${packet.readUInt16BE(2)} ${text(4)}`;
}

/** Bytes without a period, and the same at every run. */
export const noise = (size) =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(size));

/** Content that isn't in memory. */
export const streamed = (bytes, size = bytes.length) => ({
  size,
  read: async (target, position) => bytes.subarray(position).copy(target),
  close: async () => {},
});

export async function bound(address = "127.0.0.1") {
  const socket = createSocket("udp4").bind(0, address);
  await once(socket, "listening");
  return socket;
}

export async function serve(t, resolve, options = {}) {
  const socket = await bound();
  const logs = [];
  const log = pino({ level: "debug" }, { write: (line) => logs.push(JSON.parse(line)) });
  const { sender = new Sender() } = t.context;
  const defaults = { socket, address: "127.0.0.1", mtu: 1500, maxTransfers: 64, log, resolve, sender };
  const server = new TftpServer({ ...defaults, ...options });
  t.teardown(() => server.close(0));
  return { server, socket, port: socket.address().port, logs, faults: () => logs.filter(({ level }) => level > 30) };
}

/** A client that sends just what it is told to. Each method but `send` resolves to the next packet, in words. */
export async function rawClient(t, port, address = "127.0.0.1") {
  const socket = await bound(address);
  const inbox = on(socket, "message");
  t.teardown(() => socket[Symbol.asyncDispose]());
  const client = {
    socket,
    /** The port that the latest packet came from. */
    tid: port,
    send: (datagram, to = client.tid) => new Promise((sent) => socket.send(datagram, to, "127.0.0.1", sent)),
    async next() {
      const [packet, from] = (await inbox.next()).value;
      client.tid = from.port;
      return describe(packet);
    },
    ask: (datagram) => client.send(datagram, port).then(client.next),
    ack: (block) => client.send(ack(block)).then(client.next),
  };
  return client;
}
