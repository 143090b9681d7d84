/** Bytes that repeat from `start` up to `end`. */
interface Stretch {
  readonly start: number;
  readonly end: number;
  readonly bytes: Buffer;
}

/**
 * The parts of a disk that the agent read. The lines are od's: an address with its bytes, a star for more of the same
 * up to the next address, or an address alone. `at OFFSET` says where addresses count from. Any other line proves nothing.
 */
export class Samples {
  readonly #stretches: Stretch[] = [];

  constructor(lines: readonly string[]) {
    let base = 0;
    let last: Stretch | undefined;
    let repeats = false;
    for (const line of lines) {
      if (line === "*") {
        repeats = true;
        continue;
      }
      const [, at, address, hex] = /^(at )?(\d{1,15})(?: ((?:[0-9a-f]{2}){1,16}))?$/.exec(line) ?? [];
      const start = base + Number(address);
      if (at) base = Number(address);
      else if (repeats && last && start > last.end) this.#stretches.push({ ...last, start: last.end, end: start });
      last = hex && !at ? { start, end: start + hex.length / 2, bytes: Buffer.from(hex, "hex") } : undefined;
      if (last) this.#stretches.push(last);
      repeats = false;
    }
    this.#stretches.sort((a, b) => a.start - b.start);
  }

  /** How many different byte values were seen. */
  get variety(): number {
    return new Set(this.#stretches.flatMap(({ bytes }) => [...bytes])).size;
  }

  /** How many bytes from `offset` on were read, without a gap. */
  lengthAt(offset: number): number {
    let reached = offset;
    for (const { start, end } of this.#stretches) if (start <= reached && end > reached) reached = end;
    return reached - offset;
  }

  /** Undefined unless all of it was read. */
  read(offset: number, length: number): Buffer | undefined {
    if (this.lengthAt(offset) < length) return undefined;
    const found = Buffer.alloc(length);
    let at = offset;
    for (const { start, end, bytes } of this.#stretches)
      for (; at >= start && at < Math.min(end, offset + length); at++)
        found[at - offset] = bytes.readUInt8((at - start) % bytes.length);
    return found;
  }

  /** Whether these bytes, given as Latin-1 text, are at the offset. */
  has(offset: number, signature: string): boolean {
    return this.read(offset, signature.length)?.toString("latin1") === signature;
  }
}
