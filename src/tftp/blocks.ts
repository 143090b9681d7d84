import type { Content } from "../assets/content.js";
import { DATA_HEADER_BYTES, writeDataHeader } from "./packets.js";

const CHUNK_BYTES = 128 * 1024;

export interface BlocksListener {
  /** A read has ended, so `prepare` can get further than it did. */
  readable(): void;
  failed(error: unknown): void;
}

/**
 * Cuts content into DATA packets, numbered from 1 without rollover. The latest `capacity` packets are kept, in buffers
 * that are reused. Content that isn't in memory is read one chunk ahead.
 */
export class Blocks {
  /** The last block is the first short one, and may be empty. */
  readonly last: number;
  private prepared = 0;
  private readonly ring: Buffer[] = [];
  private chunk: Buffer;
  private chunkStart = 0;
  private ahead: Buffer | "reading" | undefined;

  constructor(
    private readonly content: Content,
    private readonly blockSize: number,
    private readonly capacity: number,
    private readonly listener: BlocksListener,
  ) {
    this.last = Math.floor(content.size / blockSize) + 1;
    this.chunk = content.bytes ?? Buffer.alloc(0);
  }

  /** Builds the packets up to block `wanted`, as far as their bytes are at hand. */
  prepare(wanted: number): void {
    while (this.prepared < Math.min(wanted, this.last)) {
      const position = this.prepared * this.blockSize;
      const length = Math.min(this.blockSize, this.content.size - position);
      if (position + length > this.chunkStart + this.chunk.length && !this.turnChunk()) return;

      const block = ++this.prepared;
      const slot = block % this.capacity;
      let packet = this.ring[slot];
      // A socket may still have a slot's old packet queued. That is harmless while it stays a whole packet of the same
      // length, so the short block gets a buffer of its own.
      if (packet?.length !== DATA_HEADER_BYTES + length) {
        packet = this.ring[slot] = Buffer.allocUnsafe(DATA_HEADER_BYTES + length);
      }
      writeDataHeader(packet, block);
      const offset = position - this.chunkStart;
      this.chunk.copy(packet, DATA_HEADER_BYTES, offset, offset + length);
    }
  }

  /** Undefined while the block is waiting for a read. */
  packet(block: number): Buffer | undefined {
    this.prepare(block);
    return block <= this.prepared ? this.ring[block % this.capacity] : undefined;
  }

  private turnChunk(): boolean {
    if (this.ahead === undefined) this.readAhead();
    if (!(this.ahead instanceof Buffer)) return false;
    const spent = this.chunk;
    this.chunkStart += spent.length;
    this.chunk = this.ahead;
    this.ahead = undefined;
    this.readAhead(spent);
    return true;
  }

  private readAhead(spare?: Buffer): void {
    const position = this.chunkStart + this.chunk.length;
    // Chunks hold whole blocks, so that no block lies across two of them.
    const length = Math.min(CHUNK_BYTES - (CHUNK_BYTES % this.blockSize), this.content.size - position);
    if (length === 0) return;
    this.ahead = "reading";
    this.read(spare?.length === length ? spare : Buffer.allocUnsafe(length), position).catch((error: unknown) =>
      this.listener.failed(error),
    );
  }

  private async read(target: Buffer, position: number): Promise<void> {
    // A short block would tell the client that it has the whole file.
    if ((await this.content.read(target, position)) < target.length) {
      throw new Error("The file shrank while it was being sent");
    }
    this.ahead = target;
    this.listener.readable();
  }
}
