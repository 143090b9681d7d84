import { createServer, type Server, type Socket } from "node:net";
import type { Volumes } from "../roots/volume.js";
import { serveConnection } from "./connection.js";

/** A machine needs one. A tool that copies a root takes a few. */
const MAX_PER_ADDRESS = 128;
const MAX_CONNECTIONS = 4096;
const KEEPALIVE_MS = 60_000;

export class NbdServer {
  readonly server: Server;
  readonly #open = new Map<Socket, Promise<void>>();
  readonly #counts = new Map<string, number>();

  constructor(volumes: Volumes, onFault: (error: Error) => void) {
    this.server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEPALIVE_MS }, (socket) => {
      const { remoteAddress: address = "" } = socket;
      if (this.#count(address, 1) > MAX_PER_ADDRESS) socket.destroy();
      const ended = (): void => {
        this.#count(address, -1);
        this.#open.delete(socket);
      };
      this.#open.set(socket, serveConnection(socket, volumes).catch(onFault).finally(ended));
    });
    this.server.maxConnections = MAX_CONNECTIONS;
  }

  #count(address: string, change: number): number {
    const count = (this.#counts.get(address) ?? 0) + change;
    if (count > 0) this.#counts.set(address, count);
    else this.#counts.delete(address);
    return count;
  }

  /** Machines ask again for what wasn't answered, so nothing is waited for but the volumes' last flush. */
  async close(): Promise<void> {
    this.server.close();
    for (const socket of this.#open.keys()) socket.destroy();
    await Promise.all(this.#open.values());
  }
}
