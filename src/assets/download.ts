import { open } from "node:fs/promises";
import type { AssetStatus } from "../resources/server-status.js";
import { hashOf } from "./checksum.js";
import { PartialFile, type RemoteFile } from "./partial-file.js";
import { get, headerOf, HttpError, reasonOf, type Answer, type RequestOptions } from "./request.js";

/** Free disk space is checked each time that this many more bytes have come. */
const STRIDE_BYTES = 16 * 2 ** 20;
const DROPPED = ["ECONNRESET", "UND_ERR_SOCKET", "UND_ERR_RES_CONTENT_LENGTH_MISMATCH"];

export interface DownloadOptions extends RequestOptions {
  readonly report: (status: AssetStatus) => void;
}

/** The server sent the whole file in one piece and it is another file, so asking again soon is no use. */
export class WrongFile extends Error {}

/** If-Range takes no weak ETag (RFC 9110, 13.1.5). */
const validatorOf = (response: Answer): string | undefined =>
  headerOf(response, headerOf(response, "etag")?.startsWith('"') ? "etag" : "last-modified");

const numberIn = (text: string | undefined): number | undefined =>
  /^\d+$/.test(text ?? "") ? Number(text) : undefined;

/** Where the response's body belongs in the file, and the file's size. */
async function rangeOf(
  response: Answer,
  partial: PartialFile,
  asked: number | undefined,
): Promise<{ offset: number; size?: number }> {
  const { statusCode } = response;
  if (statusCode === 200) {
    await partial.begin(validatorOf(response));
    return { offset: 0, size: numberIn(headerOf(response, "content-length")) };
  }
  if (statusCode !== 206 || asked === undefined) throw new HttpError(statusCode);
  const [, start, size] = /^bytes (\d+)-\d+\/(\d+|\*)$/.exec(headerOf(response, "content-range") ?? "") ?? [];
  if (numberIn(start) === asked) return { offset: asked, size: numberIn(size) };
  await partial.discard();
  throw new Error("the server sent another part of the file than was asked for");
}

/** Resolves to the file's length, which is over `maxBytes` if it was left unfinished for that reason. */
async function receive(
  response: Answer,
  partial: PartialFile,
  { offset, size }: { offset: number; size?: number },
  maxBytes: number,
  options: DownloadOptions,
): Promise<number> {
  const { report } = options;
  let bytes = offset;
  let roomUntil = -1;
  report({ state: "Downloading", bytes, size });
  const file = await open(partial.path, "a");
  try {
    for await (const chunk of response.body as AsyncIterable<Buffer>) {
      if (bytes > roomUntil) {
        await partial.requireRoom((size ?? bytes) - bytes);
        roomUntil = bytes + STRIDE_BYTES;
      }
      await file.appendFile(chunk);
      bytes += chunk.length;
      if (bytes > maxBytes) return bytes;
      report({ state: "Downloading", bytes, size });
    }
  } catch (error) {
    const dropped = DROPPED.includes((error as NodeJS.ErrnoException).code ?? "");
    const reason = dropped ? `the connection dropped after ${bytes} bytes` : reasonOf(error as Error, options);
    throw new Error(reason, { cause: error });
  } finally {
    await file.close();
  }
  if (bytes < (size ?? 0)) throw new Error(`the server stopped after ${bytes} bytes`);
  return bytes;
}

/** Why the downloaded bytes fail the file's checks. Undefined if they pass. */
async function faultOf(
  file: RemoteFile,
  path: string,
  bytes: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (bytes > (file.maxBytes ?? Infinity)) return `the server sent more than the ${file.maxBytes ?? 0} bytes expected`;
  for (const algorithm of ["sha256", "sha512"] as const) {
    const expected = file[algorithm];
    if (expected === undefined) continue;
    const found = await hashOf(algorithm, path, signal);
    if (found !== expected) return `the ${bytes} bytes that came have ${algorithm} ${found}, not ${expected}`;
  }
  try {
    await file.verify?.(path);
    return undefined;
  } catch (error) {
    signal.throwIfAborted();
    return (error as Error).message;
  }
}

/** One attempt to download the missing bytes, verify the file and move it into place. */
export async function download(file: RemoteFile, partial: PartialFile, options: DownloadOptions): Promise<void> {
  await partial.prepare();
  const kept = await partial.resumable();
  const range = kept && { range: `bytes=${kept.offset}-`, "if-range": kept.validator };
  const response = await get(file.url, { ...range }, options);
  let bytes = kept?.offset ?? 0;
  try {
    // 416 says that nothing lies past what is here, so it may be the whole file.
    if (!kept || response.statusCode !== 416) {
      const received = await rangeOf(response, partial, kept?.offset);
      bytes = await receive(response, partial, received, file.maxBytes ?? Infinity, options);
    }
  } finally {
    response.body.destroy();
  }

  options.report({ state: "Verifying", bytes, size: bytes });
  const fault = await faultOf(file, partial.path, bytes, options.signal);
  if (fault === undefined) return partial.install(options.signal);
  await partial.discard();
  throw response.statusCode === 200 ? new WrongFile(fault) : new Error(fault);
}

/** `download`, for a caller with no `PartialFile` of its own. A later call resumes a failed one. */
export const downloadInto = (folder: string, file: RemoteFile, options: DownloadOptions): Promise<void> =>
  download(file, new PartialFile(folder, file), options);
