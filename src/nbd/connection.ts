// One client, from its handshake to its last request. Requests are answered in their order.
import type { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import { pace } from "../net/pace.js";
import type { Volume, Volumes } from "../roots/volume.js";
import * as nbd from "./protocol.js";
import { ANSWER, COMMAND, ERROR, OPTION, Violation, type Request } from "./protocol.js";

/** A longer request is done piece by piece, so that a client costs twice this much memory whatever it asks for. */
const PIECE_BYTES = 2 ** 18;
const MAX_REQUEST_BYTES = 2 ** 25;
const MAX_OPTION_BYTES = 8192;
const MAX_OPTIONS = 32;
const HANDSHAKE_MS = 10_000;

class Closed extends Error {}

class Wire {
  #wake: (() => void) | undefined;

  constructor(private readonly socket: Socket) {
    const wake = (): void => this.#wake?.();
    socket.on("readable", wake).on("close", wake).on("error", wake);
  }

  async read(length: number): Promise<Buffer> {
    for (;;) {
      const bytes = length === 0 ? Buffer.alloc(0) : (this.socket.read(length) as Buffer | null);
      if (this.socket.destroyed || (bytes && bytes.length < length)) throw new Closed();
      if (bytes) return bytes;
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }

  /** Resolves once the kernel has the bytes, so that their buffer can be used again. */
  write(bytes: Buffer): Promise<void> {
    return new Promise((resolve, reject) => {
      const send = (): boolean => this.socket.write(bytes, (error) => (error ? reject(new Closed()) : resolve()));
      if (pace.congested) pace.queue(send);
      else send();
    });
  }
}

/** Resolves to the volume that the client has chosen, open, or to nothing if it has gone. */
async function negotiate(wire: Wire, volumes: Volumes, evict: () => void): Promise<[Volume, Buffer] | undefined> {
  await wire.write(nbd.GREETING);
  const flags = (await wire.read(4)).readUInt32BE();
  if (flags > 3) throw new Violation("it has unknown flags");
  for (let count = 0; count < MAX_OPTIONS; count++) {
    const { option, length } = nbd.parseOption(await wire.read(nbd.OPTION_BYTES));
    if (length > MAX_OPTION_BYTES) throw new Violation("an option is too long");
    const data = await wire.read(length);
    const reply = (answer: number, text?: Buffer | string): Buffer => nbd.optionReply(option, answer, text);
    if (option === OPTION.abort) return wire.write(reply(ANSWER.ack)).then(() => undefined);
    if (option === OPTION.exportName) {
      const volume = await volumes.open(data.toString(), evict);
      const padding = Buffer.alloc(flags & nbd.HANDSHAKE.noZeroes ? 0 : 124);
      return volume && [volume, Buffer.concat([nbd.exportFacts(volume.size, volume.writable), padding])];
    }
    if (option !== OPTION.go && option !== OPTION.info) {
      // A name is its root's password.
      await wire.write(reply(option === OPTION.list ? ANSWER.policy : ANSWER.unsupported));
      continue;
    }
    const name = nbd.parseGo(data);
    const facts = name === undefined ? undefined : volumes.describe(name);
    const found = facts && Buffer.concat([Buffer.alloc(2), nbd.exportFacts(facts.size, facts.writable)]);
    const accepted = found && Buffer.concat([reply(ANSWER.info, found), reply(ANSWER.ack)]);
    const volume = accepted && option === OPTION.go ? await volumes.open(name ?? "", evict) : undefined;
    if (volume && accepted) return [volume, accepted];
    if (accepted && option === OPTION.info) await wire.write(accepted);
    else await wire.write(name === undefined ? reply(ANSWER.invalid) : reply(ANSWER.unknown, "there is no such root"));
  }
  throw new Violation("it sends too many options");
}

const errorOf = (error: unknown): number =>
  ["ENOSPC", "EDQUOT", "EFBIG"].includes((error as NodeJS.ErrnoException).code ?? "") ? ERROR.noSpace : ERROR.io;

const outcome = (work: Promise<void>): Promise<number> => work.then(() => ERROR.none, errorOf);

const head = (request: Request, error: number): Buffer => nbd.writeReply(Buffer.alloc(nbd.REPLY_BYTES), request, error);

/** Sends replies in their order. Two buffers take turns, so that one piece is read from disk while the last is sent. */
class Replies {
  readonly #buffers = [0, 1].map(() => Promise.resolve(Buffer.allocUnsafeSlow(nbd.REPLY_BYTES + PIECE_BYTES)));
  #sent = Promise.resolve();

  constructor(private readonly wire: Wire) {}

  /** `fill` gives the part of the buffer to send. This resolves before that has left. */
  async send(fill: (buffer: Buffer) => Promise<Buffer>): Promise<void> {
    const buffer = (await this.#buffers.shift()) ?? Buffer.alloc(0);
    const bytes = await fill(buffer);
    // Sending copies on this thread, so the next read is begun first.
    this.#sent = Promise.all([this.#sent, setImmediate()]).then(() => this.wire.write(bytes));
    const free = this.#sent.then(() => buffer);
    // Whoever takes it next hears of a failure.
    free.catch(() => undefined);
    this.#buffers.push(free);
  }

  /** Resolves once this and all before it have left. */
  async finish(request: Request, error: number): Promise<void> {
    await this.#sent;
    await this.wire.write(head(request, error));
  }

  drain(): Promise<void> {
    return this.#sent;
  }
}

async function sendBytes(replies: Replies, volume: Volume, request: Request): Promise<void> {
  const { offset, length } = request;
  const pieceAt = (buffer: Buffer, at: number): Buffer =>
    buffer.subarray(nbd.REPLY_BYTES, nbd.REPLY_BYTES + length - at);
  let error: number = ERROR.none;
  await replies.send(async (buffer) => {
    const first = pieceAt(buffer, 0);
    error = await outcome(volume.read(first, offset));
    return nbd.writeReply(buffer, request, error).subarray(0, nbd.REPLY_BYTES + (error ? 0 : first.length));
  });
  // Success is promised by now, so an error can only end the connection.
  for (let at = PIECE_BYTES; at < length && !error; at += PIECE_BYTES)
    await replies.send((buffer) => volume.read(pieceAt(buffer, at), offset + at).then(() => pieceAt(buffer, at)));
}

/** Its bytes are read whatever becomes of them, since the next request follows. */
async function takeBytes(wire: Wire, volume: Volume, request: Request, refusal: number): Promise<number> {
  const { offset, length, flags } = request;
  if (length > MAX_REQUEST_BYTES) throw new Violation("a write is too long");
  let error = refusal;
  for (let at = 0; at < length; at += PIECE_BYTES) {
    const bytes = await wire.read(Math.min(PIECE_BYTES, length - at));
    error ||= await outcome(volume.write(bytes, offset + at));
  }
  return error || (flags & nbd.FUA ? await outcome(volume.flush()) : ERROR.none);
}

async function transmit(wire: Wire, volume: Volume): Promise<void> {
  const replies = new Replies(wire);
  for (;;) {
    const request = nbd.parseRequest(await wire.read(nbd.REQUEST_BYTES));
    const { command, offset, length } = request;
    const fits = offset + length <= volume.size;
    const leave = pace.enter();
    try {
      if (command === COMMAND.disconnect) {
        await replies.drain();
        return;
      }
      if (command === COMMAND.read && fits && length <= MAX_REQUEST_BYTES) {
        await sendBytes(replies, volume, request);
      } else if (command === COMMAND.write) {
        const refusal = volume.writable ? (fits ? ERROR.none : ERROR.noSpace) : ERROR.permission;
        await replies.finish(request, await takeBytes(wire, volume, request, refusal));
      } else {
        await replies.finish(request, command === COMMAND.flush ? await outcome(volume.flush()) : ERROR.invalid);
      }
    } finally {
      leave();
    }
  }
}

/** Resolves when the connection and its volume are closed. It rejects only for a fault of the server's. */
export async function serveConnection(socket: Socket, volumes: Volumes): Promise<void> {
  const wire = new Wire(socket);
  const end = (): void => void socket.destroy();
  const deadline = setTimeout(end, HANDSHAKE_MS);
  let volume: Volume | undefined;
  try {
    const [chosen, answer] = (await negotiate(wire, volumes, end)) ?? [];
    volume = chosen;
    clearTimeout(deadline);
    if (!volume || !answer) return;
    await wire.write(answer);
    await transmit(wire, volume);
  } catch (error) {
    if (!(error instanceof Closed || error instanceof Violation)) throw error;
  } finally {
    clearTimeout(deadline);
    end();
    await volume?.close();
  }
}
