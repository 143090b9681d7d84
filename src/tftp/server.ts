import type { RemoteInfo, Socket } from "node:dgram";
import { Connection, type ConnectionOptions } from "./connection.js";
import { FaultLog } from "./fault-log.js";
import { decode, encodeError, ErrorCode, type ReadRequest } from "./packets.js";

export type { TftpAnswer, TftpRequest } from "./resolver.js";

export interface TftpOptions extends ConnectionOptions {
  /** Already bound. The server takes it over. */
  socket: Socket;
  maxTransfers: number;
}

/** A read-only TFTP server. This class takes requests and decides which of them get a connection. */
export class TftpServer {
  /** By the client's address and port, each with the request that opened it. */
  private readonly open = new Map<string, { connection: Connection; datagram: Buffer }>();
  private readonly heldByAddress = new Map<string, number>();
  private readonly unclosed = new Set<Promise<unknown>>();
  private readonly faults: FaultLog;
  private closing: Promise<void> | undefined;

  constructor(private readonly options: TftpOptions) {
    this.faults = new FaultLog(options.log);
    options.socket.on("error", (error) => this.faults.notServed(error.message));
    options.socket.on("message", (datagram, client) => this.receive(datagram, client));
  }

  get transfers(): number {
    return this.open.size;
  }

  /** Stops taking requests, lets transfers finish for up to `graceMs`, and closes everything. */
  close(graceMs: number): Promise<void> {
    return (this.closing ??= this.drain(graceMs));
  }

  private async drain(graceMs: number): Promise<void> {
    const deadline = setTimeout(() => {
      for (const { connection } of this.open.values()) connection.drop("The server is shutting down");
    }, graceMs);
    await Promise.allSettled([this.options.socket[Symbol.asyncDispose](), ...this.unclosed]);
    clearTimeout(deadline);
  }

  private receive(datagram: Buffer, client: RemoteInfo): void {
    // Port 0 can't be answered.
    if (this.closing || client.port === 0) return;
    try {
      const packet = decode(datagram);
      switch (packet.kind) {
        case "read":
          this.read(packet, datagram, client);
          break;
        case "write":
          this.refuse(client, ErrorCode.accessViolation, "This server is read-only");
          break;
        case "malformed":
          this.refuse(client, ErrorCode.illegalOperation, packet.reason);
          break;
        case "ack":
        case "data":
          this.refuse(client, ErrorCode.unknownTid, "Unknown transfer ID");
          break;
        case "error":
        case "unknown":
          // Two servers that answered these could keep each other busy for ever.
          break;
      }
    } catch (error) {
      this.failed(error);
    }
  }

  private readonly failed = (error: unknown): void =>
    this.faults.notServed(error instanceof Error ? error.message : "a request couldn't be handled");

  /** A slow client repeats its request. So does a ROM after a reset, from the same port, but its transfer stalls. */
  private read(request: ReadRequest, datagram: Buffer, client: RemoteInfo): void {
    const key = endpoint(client);
    const earlier = this.open.get(key);
    if (!earlier?.datagram.equals(datagram)) return this.accept(request, datagram, client);
    void earlier.connection
      .isUnderWay()
      .then((goesOn) => {
        const overtaken = (this.open.get(key) ?? earlier) !== earlier;
        if (!goesOn && !overtaken && !this.closing) this.accept(request, datagram, client);
      })
      .catch(this.failed);
  }

  /** Frees the connection's place, and returns it, unless that has been done. */
  private forget(key: string, connection: Connection | undefined, client: RemoteInfo): Connection | undefined {
    if (!connection || this.open.get(key)?.connection !== connection) return undefined;
    this.open.delete(key);
    this.count(client.address, -1);
    return connection;
  }

  private accept(request: ReadRequest, datagram: Buffer, client: RemoteInfo): void {
    const key = endpoint(client);
    // One port carries one transfer, so its client has given up the earlier one.
    const earlier = this.forget(key, this.open.get(key)?.connection, client);
    earlier?.drop();

    const limit = this.limitReached(client.address);
    if (limit !== undefined) {
      this.refuse(client, ErrorCode.other, limit);
      this.faults.notServed(limit, client.address);
      return;
    }

    const connection: Connection = new Connection(request, client, this.options, this.faults, earlier?.closed, () =>
      this.forget(key, connection, client),
    );
    this.open.set(key, { connection, datagram });
    this.count(client.address, 1);
    this.unclosed.add(connection.closed);
    void connection.closed.then(() => this.unclosed.delete(connection.closed));
  }

  private limitReached(address: string): string | undefined {
    const { maxTransfers } = this.options;
    const free = maxTransfers - this.open.size;
    if (free <= 0) return `The limit of ${maxTransfers} TFTP transfers is reached (limits.transfers)`;
    // One address gets half of the transfers at most, the next half of the rest, and so on.
    if ((this.heldByAddress.get(address) ?? 0) < free) return undefined;
    return `This client has its share of the limit of ${maxTransfers} TFTP transfers (limits.transfers)`;
  }

  private count(address: string, change: number): void {
    const held = (this.heldByAddress.get(address) ?? 0) + change;
    if (held > 0) this.heldByAddress.set(address, held);
    else this.heldByAddress.delete(address);
  }

  private refuse(client: RemoteInfo, code: ErrorCode, message: string): void {
    this.options.socket.send(encodeError(code, message), client.port, client.address);
  }
}

function endpoint(client: RemoteInfo): string {
  return `${client.address}:${client.port}`;
}
