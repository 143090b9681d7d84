import { createSocket, type RemoteInfo } from "node:dgram";
import { once } from "node:events";
import type { Logger } from "pino";
import { pace } from "../net/pace.js";
import type { FaultLog } from "./fault-log.js";
import { negotiate } from "./negotiate.js";
import { MAX_NETASCII_BYTES, toNetascii } from "./netascii.js";
import { encodeError, ErrorCode, type ReadRequest } from "./packets.js";
import type { TftpAnswer, TftpContent, TftpRequest } from "./resolver.js";
import type { Sender } from "./sender.js";
import { endingOf, errorPacketFor, Transfer, type Ending, type Sending, type TransferHost } from "./transfer.js";

const RESOLVE_TIMEOUT_MS = 30_000;
/** A client has no reason to send more while it waits, and what it does send is dropped. */
const MAX_QUEUED = 64;

export interface ConnectionOptions {
  /** Transfers' sockets bind to it. */
  address: string;
  mtu: number;
  log: Logger;
  sender: Sender;
  resolve(request: TftpRequest): Promise<TftpAnswer>;
}

/** Gives one read request its socket, its timer and its answer, and lets go of them however it ends. */
export class Connection {
  /** Resolves once the socket and the content are closed. */
  readonly closed: Promise<unknown>;
  private readonly socket = createSocket("udp4");
  private timer: NodeJS.Timeout | undefined;
  private timerMs = 0;
  private answer: TftpContent | undefined;
  private transfer: Sending | undefined;
  private starting: "not reached" | "pending" | "settled" = "not reached";
  private released: (contentClosed: Promise<void>) => void = () => undefined;
  /** False once this thread's socket and timer are closed: the transfer has ended, or moved to the sender's thread. */
  private hasSocket = true;
  private connected = false;
  private ended = false;
  private queued = 0;
  private readonly leave = pace.enter();

  constructor(
    private readonly request: ReadRequest,
    private readonly client: RemoteInfo,
    private readonly options: ConnectionOptions,
    private readonly faults: FaultLog,
    /** The closing of the connection that this one replaces, whose end is told first. */
    earlier: Promise<unknown> | undefined,
    private readonly onEnd: () => void,
  ) {
    this.closed = Promise.all([
      new Promise((resolve) => this.socket.once("close", resolve)),
      new Promise((resolve) => (this.released = resolve)),
    ]);
    this.socket.on("error", (error: NodeJS.ErrnoException) => {
      const ending = this.connected ? endingOf(error) : ({ kind: "failed", error } as const);
      if (ending) this.end(ending);
    });
    this.socket.on("message", (datagram, from) => {
      // The kernel keeps strangers out, but for any that came between bind and connect.
      if (from.port !== client.port || from.address !== client.address) return;
      if (pace.congested && this.queued < MAX_QUEUED) {
        this.queued++;
        pace.queue(() => {
          this.queued--;
          if (this.hasSocket) this.step(datagram);
        });
      } else if (this.queued === 0) {
        this.step(datagram);
      }
    });
    this.setTimer(RESOLVE_TIMEOUT_MS);
    Promise.all([earlier, pace.turn()])
      .then(() => (this.ended ? undefined : this.open()))
      .catch((error: unknown) => this.end({ kind: "failed", error }));
  }

  /** Whether it has neither ended nor stalled, once what its client has sent so far has been read. */
  async isUnderWay(): Promise<boolean> {
    return this.transfer ? this.transfer.isUnderWay() : !this.ended;
  }

  /** Ends the transfer, and tells the client only if there is a `message`. */
  drop(message?: string): void {
    this.end({ kind: "dropped" }, message === undefined ? undefined : encodeError(ErrorCode.other, message));
  }

  private async open(): Promise<void> {
    // Even a miss is answered from this socket: the listening one may not have the address that the client asked.
    await once(this.socket.bind(0, this.options.address), "listening");
    this.socket.connect(this.client.port, this.client.address);
    await once(this.socket, "connect");
    this.connected = true;

    const answer = await this.options.resolve({ name: this.request.name, address: this.client.address });
    if (answer.kind === "missing") {
      // U-Boot takes only errors 1 and 2 as final.
      this.refuse(ErrorCode.notFound, answer.reason);
    } else if (this.ended) {
      await this.attempt(() => answer.content.close());
    } else {
      this.answer = answer;
      await this.serve(answer);
    }
  }

  private async serve(answer: TftpContent): Promise<void> {
    const netascii = this.request.mode === "netascii";
    if (netascii && answer.content.size > MAX_NETASCII_BYTES) {
      this.refuse(ErrorCode.accessViolation, `netascii ends at ${MAX_NETASCII_BYTES} bytes: use octet (binary) mode`);
      return;
    }
    const content = netascii ? await toNetascii(answer.content) : answer.content;
    if (this.ended) return;

    const { sender, address, mtu } = this.options;
    const negotiated = negotiate(this.request.options, content.size, mtu);
    const host: TransferHost = {
      send: (packet) => this.socket.send(packet),
      setTimer: (ms) => this.setTimer(ms),
      starting: () => this.announceStart(answer),
      ended: (ending, whole) => this.release(ending, whole),
    };
    this.transfer = sender.send(content, negotiated, address, this.client, host);
    if (this.transfer) this.closeSocket();
    this.transfer ??= new Transfer(content, negotiated, host);
    this.transfer.start();
  }

  private async announceStart(answer: TftpContent): Promise<void> {
    this.starting = "pending";
    try {
      if ((await answer.starting?.()) === false) this.refuse(ErrorCode.accessViolation, "that attempt has ended");
    } finally {
      this.starting = "settled";
      if (this.ended) this.announceFinish(false);
    }
  }

  private announceFinish(whole: boolean): void {
    void this.attempt(() => this.answer?.finished?.(whole));
  }

  /** Hands the transfer a datagram or, without one, a timeout. */
  private step(datagram?: Buffer): void {
    try {
      if (this.transfer instanceof Transfer) {
        if (datagram) this.transfer.receive(datagram);
        else this.transfer.timeout();
      } else if (!datagram) this.end({ kind: "failed", error: new Error("Finding the file took too long") });
    } catch (error) {
      this.end({ kind: "failed", error });
    }
  }

  private setTimer(ms: number): void {
    if (ms === this.timerMs) {
      this.timer?.refresh();
      return;
    }
    clearTimeout(this.timer);
    this.timerMs = ms;
    this.timer = setTimeout(() => this.step(), ms);
  }

  private refuse(code: ErrorCode, message: string): void {
    this.end({ kind: "dropped" }, encodeError(code, message));
  }

  private end(ending: Ending, errorPacket = errorPacketFor(ending)): void {
    if (this.transfer) return this.transfer.end(ending, errorPacket);
    if (this.ended) return;
    if (errorPacket && this.connected) this.socket.send(errorPacket);
    this.release(ending, false);
  }

  private closeSocket(): void {
    if (!this.hasSocket) return;
    this.hasSocket = false;
    clearTimeout(this.timer);
    this.socket.close();
    this.leave();
  }

  private release(ending: Ending, whole: boolean): void {
    if (ending.kind === "failed") this.logFault(ending.error);
    else if (this.transfer)
      this.options.log.debug({ client: this.client.address, ending: ending.kind, whole }, "TFTP transfer ended");
    this.ended = true;
    this.closeSocket();
    this.released(this.attempt(() => this.answer?.content.close()));
    this.onEnd();
    if (this.starting === "settled") this.announceFinish(whole);
  }

  private async attempt(callback: () => unknown): Promise<void> {
    try {
      await callback();
    } catch (error) {
      this.logFault(error);
    }
  }

  private logFault(error: unknown): void {
    this.faults.failed(error, this.request.name, this.client.address);
  }
}
