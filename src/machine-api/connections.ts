import { STATUS_CODES, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Registry } from "../fleet/registry.js";
import { TEXT } from "./handler.js";

const HEADER_BYTES = 16_384;
const HEADER_SECONDS = 20;
const REQUEST_SECONDS = 60;
/** One address may have this part of the connections. */
const SHARE = 1 / 8;
/** Each request that waits its turn on a connection may hold a file open. */
const MAX_PIPELINED = 16;
/** Closed with its request unread, a connection is reset, and the refusal may be lost. */
const LINGER_MS = 1000;
/** Past this many refusals under way, Node closes new connections without a word. */
const MAX_LINGERING = 1024;

function refuse(socket: Socket, status: number, message: string): void {
  const headers = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ""}`,
    "connection: close",
    `content-type: ${TEXT}`,
    `content-length: ${message.length + 1}`,
    ...(status === 503 ? ["retry-after: 5"] : []),
  ];
  socket.end(`${headers.join("\r\n")}\r\n\r\n${message}\n`);
}

function clientErrorHandler({ code }: NodeJS.ErrnoException, socket: Socket): void {
  // After any response's first byte, the text might land in the middle of a file.
  if (socket.writable && socket.bytesWritten === 0) {
    if (code === "ERR_HTTP_REQUEST_TIMEOUT")
      refuse(socket, 408, `the limit is ${HEADER_SECONDS} s for the headers, and ${REQUEST_SECONDS} s with the body`);
    else if (code === "HPE_HEADER_OVERFLOW")
      refuse(socket, 431, `the headers are over the limit of ${HEADER_BYTES} bytes`);
    else refuse(socket, 400, "that isn't HTTP");
  }
  socket.destroy();
}

/** Fastify's options for how long a client may take. */
export const TIMEOUTS = {
  /** With no byte moving either way. */
  connectionTimeout: 120_000,
  requestTimeout: REQUEST_SECONDS * 1000,
  http: { headersTimeout: HEADER_SECONDS * 1000, connectionsCheckingInterval: 2000, maxHeaderSize: HEADER_BYTES },
  clientErrorHandler,
};

function limitPipelining(server: Server): void {
  const queued = new WeakMap<Socket, number>();
  server.prependListener("request", ({ socket }: IncomingMessage, response: ServerResponse) => {
    if (response.socket) return;
    const count = (change: number): number => {
      const total = (queued.get(socket) ?? 0) + change;
      queued.set(socket, total);
      return total;
    };
    if (count(1) > MAX_PIPELINED) socket.destroy();
    else response.once("socket", () => count(-1));
  });
}

/** Refuses connections past `limits.connections`, or past one address's share of it, before anything is read. */
export function limitConnections(server: Server, { settings, events }: Registry): void {
  const byAddress = new Map<string, number>();
  let open = 0;
  const count = (address: string, change: number): void => {
    const held = (byAddress.get(address) ?? 0) + change;
    if (held > 0) byAddress.set(address, held);
    else byAddress.delete(address);
    open += change;
  };
  const limitReached = (address: string): string | undefined => {
    const limit = settings.limits.connections;
    const share = Math.ceil(limit * SHARE);
    if (open >= limit) return `the limit of ${limit} HTTP connections (limits.connections) is reached`;
    if ((byAddress.get(address) ?? 0) < share) return undefined;
    return `${address} has its share, ${share}, of the limit of ${limit} HTTP connections (limits.connections)`;
  };

  // Node's own listener would go on to serve a connection that has been refused.
  const servers = server.listeners("connection") as ((socket: Socket) => void)[];
  server.removeAllListeners("connection").on("connection", (socket: Socket) => {
    const address = socket.remoteAddress ?? "";
    const message = limitReached(address);
    if (message === undefined) {
      count(address, 1);
      socket.on("close", () => count(address, -1));
      for (const serve of servers) serve.call(server, socket);
      return;
    }
    events.emitThrottled({ type: "limit", level: "warn", message });
    refuse(socket.on("error", () => undefined).resume(), 503, message);
    setTimeout(() => socket.destroy(), LINGER_MS).unref();
  });
  // The limit may change while the daemon runs.
  Object.defineProperty(server, "maxConnections", { get: () => settings.limits.connections + MAX_LINGERING });
  limitPipelining(server);
}
