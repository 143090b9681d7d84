/** Bytes that can be sent over TFTP or HTTP: a file, or something generated. Whoever sends it closes it, once. */
export interface Content {
  readonly size: number;
  /** The whole content, when it is in memory. It must not be changed. */
  readonly bytes?: Buffer;
  readonly modified?: Date;
  /** Fills `target` from `position`, and resolves to the count, which is short only at the end. */
  read(target: Buffer, position: number): Promise<number>;
  close(): Promise<void>;
}

export function contentOf(source: Buffer | string, modified?: Date): Content {
  const bytes = typeof source === "string" ? Buffer.from(source) : source;
  return {
    size: bytes.length,
    bytes,
    modified,
    read: (target, position) => Promise.resolve(bytes.subarray(position).copy(target)),
    close: () => Promise.resolve(),
  };
}
