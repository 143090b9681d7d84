import { setImmediate } from "node:timers/promises";
import type { Content } from "../assets/content.js";
import { Blocks } from "./blocks.js";
import type { Negotiated } from "./negotiate.js";
import { decode, encodeError, encodeOptionAck, ErrorCode } from "./packets.js";

const FIRST_TIMEOUT_MS = 1000;
const MAX_TRIES = 6;
/** A client that has never answered may not be there at all. */
const MAX_TRIES_UNANSWERED = 4;

export type Ending =
  | { kind: "complete" }
  /** The client sent an error, or something that has no place in a download. */
  | { kind: "aborted" }
  /** The client fell silent or went on to another request, or the server is closing. */
  | { kind: "dropped" }
  | { kind: "failed"; error: unknown };

/** What an error of a connected socket means for its transfer. Undefined if that goes on. */
export function endingOf(error: NodeJS.ErrnoException): Ending | undefined {
  // EMSGSIZE is a router's word that the path's MTU is smaller. The kernel will fragment the block when it is sent again.
  if (error.code === "EMSGSIZE" || error.code === "EAGAIN") return undefined;
  // These are ICMP's word that the client has gone.
  return error.code === "ECONNREFUSED" || error.code === "EHOSTUNREACH"
    ? { kind: "dropped" }
    : { kind: "failed", error };
}

/** The last packet of a transfer that ends so, if it has one. */
export const errorPacketFor = ({ kind }: Ending): Buffer | undefined =>
  kind === "failed" ? encodeError(ErrorCode.other, "The server failed to send the file: see its log") : undefined;

/** A transfer, on whichever thread. */
export interface Sending {
  start(): void;
  end(ending: Ending, errorPacket?: Buffer): void;
  /** Whether it has neither ended nor stalled, once what its client has sent so far has been read. */
  isUnderWay(): Promise<boolean>;
}

/** All that a transfer knows of sockets and timers. */
export interface TransferHost {
  send(packet: Buffer): void;
  /** Has `timeout` called after `ms`, in place of any call asked for earlier. */
  setTimer(ms: number): void;
  /** The first DATA packet waits for this. */
  starting(): Promise<void>;
  /** Called once, and last. */
  ended(ending: Ending, whole: boolean): void;
}

/** The sending side of one download: RFC 1350's lock step, which is a window of 1, and RFC 7440's windows. */
export class Transfer implements Sending {
  private phase: "offering" | "starting" | "sending" | "ended" = "offering";
  private readonly blocks: Blocks;
  // Blocks are counted without rollover.
  private acknowledged = 0;
  private next = 1;
  private highestSent = 0;
  private highestResent = 0;
  private answered = false;
  private timeouts = 0;

  constructor(
    content: Content,
    private readonly negotiated: Negotiated,
    private readonly host: TransferHost,
  ) {
    this.blocks = new Blocks(content, negotiated.blockSize, 2 * negotiated.windowSize, {
      readable: () => this.sendWindow(),
      failed: (error) => this.end({ kind: "failed", error }),
    });
  }

  /** Whether a client that used to answer has let a timeout pass. */
  get stalled(): boolean {
    return this.answered && this.timeouts > 0;
  }

  async isUnderWay(): Promise<boolean> {
    await setImmediate();
    return this.phase !== "ended" && !this.stalled;
  }

  start(): void {
    if (this.negotiated.acknowledged.size > 0) this.offer();
    else this.startSending();
  }

  receive(datagram: Buffer): void {
    if (this.phase === "ended") return;
    const packet = decode(datagram);
    if (packet.kind === "ack") {
      this.acknowledge(packet.block);
    } else if (packet.kind === "error") {
      this.end({ kind: "aborted" });
    } else if (packet.kind === "data" || packet.kind === "write") {
      this.end({ kind: "aborted" }, encodeError(ErrorCode.illegalOperation, "A download takes only acknowledgements"));
    }
  }

  timeout(): void {
    if (this.phase === "ended") return;
    if (++this.timeouts >= (this.answered ? MAX_TRIES : MAX_TRIES_UNANSWERED)) {
      const clientsTurn = this.phase === "offering" || this.highestSent > this.acknowledged;
      this.end(
        clientsTurn ? { kind: "dropped" } : { kind: "failed", error: new Error("The next block took too long") },
      );
    } else if (this.phase === "offering") {
      this.offer();
    } else {
      this.rewind();
      this.sendWindow();
      this.wait();
    }
  }

  end(ending: Ending, errorPacket = errorPacketFor(ending)): void {
    if (this.phase === "ended") return;
    this.phase = "ended";
    if (errorPacket) this.host.send(errorPacket);
    // A client may boot what it has fetched before its last ACK is on the wire, and never sends that ACK again.
    const whole = ending.kind === "complete" || (ending.kind === "dropped" && this.highestSent === this.blocks.last);
    this.host.ended(ending, whole);
  }

  private offer(): void {
    this.host.send(encodeOptionAck(this.negotiated.acknowledged));
    this.wait();
  }

  private startSending(): void {
    this.phase = "starting";
    this.wait();
    this.host
      .starting()
      .then(() => {
        if (this.phase !== "starting") return;
        this.phase = "sending";
        this.timeouts = 0;
        this.sendWindow();
        this.wait();
      })
      .catch((error: unknown) => this.end({ kind: "failed", error }));
  }

  private acknowledge(number: number): void {
    const gained = (number - this.acknowledged) & 0xffff;
    // Only the timer answers a repeated ACK. Otherwise each copy of a block would earn a copy of the next, to the end of
    // the file: the Sorcerer's Apprentice of RFC 1123, 4.2.3.1.
    const news =
      this.phase === "offering" ? gained === 0 : gained > 0 && this.acknowledged + gained <= this.highestSent;
    if (!news) return;
    this.answered = true;
    this.timeouts = 0;
    this.acknowledged += gained;

    if (this.phase === "offering") {
      this.startSending();
    } else if (this.acknowledged === this.blocks.last) {
      this.end({ kind: "complete" });
    } else {
      // An ACK from inside the window reports a gap. But edk2 also sends one for each block that it gets twice, and
      // going back for those would double the traffic for good.
      if (this.acknowledged > this.highestResent) this.rewind();
      this.sendWindow();
      this.wait();
    }
  }

  private rewind(): void {
    if (this.highestSent > this.acknowledged) this.highestResent = this.highestSent;
    this.next = this.acknowledged + 1;
  }

  private sendWindow(): void {
    if (this.phase !== "sending") return;
    const windowEnd = Math.min(this.acknowledged + this.negotiated.windowSize, this.blocks.last);
    for (; this.next <= windowEnd; this.next++) {
      const packet = this.blocks.packet(this.next);
      if (!packet) return;
      this.host.send(packet);
      this.highestSent = Math.max(this.highestSent, this.next);
    }
    // The next window is built while the client works on this one.
    this.blocks.prepare(windowEnd + this.negotiated.windowSize);
  }

  private wait(): void {
    this.host.setTimer(this.negotiated.timeoutMs ?? FIRST_TIMEOUT_MS * 2 ** this.timeouts);
  }
}
