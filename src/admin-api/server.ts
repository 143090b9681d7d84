import http, { type RequestListener, type Server } from "node:http";
import https from "node:https";
import type { Events } from "../telemetry/events.js";

export const MAX_CONNECTIONS = 1024;
const HANDSHAKE_MS = 5000;
const STALL_MS = 30_000;
const TIMEOUTS = {
  headersTimeout: 10_000,
  requestTimeout: 120_000,
  keepAliveTimeout: 72_000,
  connectionsCheckingInterval: 1000,
  // A reader of events that vanished would otherwise keep its place for as long as nothing happens.
  keepAlive: true,
  keepAliveInitialDelay: 60_000,
};

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** A server that slow clients can't hold on to. */
export function createAdminServer(handler: RequestListener, events: Events, tls?: KeyPair): Server {
  const server: Server = tls
    ? https.createServer({ ...TIMEOUTS, ...tls, handshakeTimeout: HANDSHAKE_MS })
    : http.createServer(TIMEOUTS);
  server.maxConnections = MAX_CONNECTIONS;
  server.on("drop", () => {
    const message = `the admin API refuses connections: its limit of ${MAX_CONNECTIONS} is reached`;
    events.emitThrottled({ type: "limit", level: "warn", message });
  });
  return server.on("request", (request, response) => {
    // A stream of events may be silent for good. Only a client that leaves what was sent unread is cut off.
    response.setTimeout(STALL_MS, () => response.writableLength > 0 && response.destroy());
    handler(request, response);
  });
}
