import { pipeline, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { Decompress } from "fzstd";
import xz from "xz-decompress";

type Chunks = AsyncIterable<Uint8Array>;

const MAGICS = { gzip: "1f8b", xz: "fd377a585a00", zstd: "28b52ffd" };

export type Compression = keyof typeof MAGICS;

export const compressionOf = (bytes: Buffer): Compression | undefined =>
  (Object.keys(MAGICS) as Compression[]).find((name) => bytes.toString("hex", 0, 6).startsWith(MAGICS[name]));

async function* unzstd(input: Chunks): Chunks {
  const output: Uint8Array[] = [];
  const decoder = new Decompress((chunk) => output.push(chunk));
  for await (const chunk of input) {
    decoder.push(chunk);
    yield* output.splice(0);
  }
  decoder.push(new Uint8Array(), true);
  yield* output;
}

const DECODERS: Record<Compression, (input: Readable) => Chunks> = {
  // An error reaches the reader through the last stream.
  gzip: (input) => pipeline(input, createGunzip(), () => undefined),
  xz: (input) => new xz.XzReadableStream(Readable.toWeb(input) as ReadableStream<Uint8Array>),
  zstd: unzstd,
};

/** With no `compression`, the input as it is. xz and zstd are decoded on this thread. */
export async function* decompress(input: Readable, compression: Compression | undefined, maxBytes: number): Chunks {
  let bytes = 0;
  try {
    for await (const chunk of compression ? DECODERS[compression](input) : (input as Chunks)) {
      if ((bytes += chunk.length) > maxBytes) break;
      yield chunk;
    }
  } catch (error) {
    throw new Error(`its ${compression ?? "plain"} data is damaged or cut short`, { cause: error });
  } finally {
    input.destroy();
  }
  if (bytes > maxBytes) throw new Error(`it unpacks to more than the limit of ${maxBytes} bytes`);
}

/** Decompresses the bytes, or returns them as they are if they aren't compressed. */
export const decompressBytes = (bytes: Buffer, maxBytes: number): Promise<Buffer> =>
  buffer(decompress(Readable.from([bytes]), compressionOf(bytes), maxBytes));
