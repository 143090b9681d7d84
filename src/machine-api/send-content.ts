import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http";
import type { FastifyReply, FastifyRequest } from "fastify";
import parseRange from "range-parser";
import type { Content } from "../assets/content.js";
import { pace } from "../net/pace.js";

/** Each chunk costs a trip to the thread pool, so they are much larger than a file stream's 64 KiB. */
const CHUNK_BYTES = 2 ** 20;
const CONGESTED_CHUNK_BYTES = 2 ** 19;
const SMALL_BYTES = 2 ** 14;

/** The bytes from `start` up to, but without, `end`. */
interface Span {
  start: number;
  end: number;
}

interface Plan {
  status: number;
  headers: OutgoingHttpHeaders;
  /** `completes` says whether a client that has taken it has the content to its end. */
  body?: Span & { completes: boolean };
}

interface Validators {
  etag?: string;
  "last-modified"?: string;
}

/**
 * Answers a GET or HEAD with `content`, and closes it. Resolves when the response has ended: to true only if a GET
 * sent the whole, or the rest of a resumed download, without the client going away.
 */
export async function sendContent(
  request: FastifyRequest,
  reply: FastifyReply,
  content: Content,
  options: { type?: string } = {},
): Promise<boolean> {
  reply.hijack();
  const leave = pace.enter();
  try {
    const { status, headers, body } = plan(request, content, options.type ?? "application/octet-stream");
    reply.headers({ ...headers, "x-content-type-options": "nosniff" });
    for (const [name, value] of Object.entries(reply.getHeaders())) {
      if (value !== undefined) reply.raw.setHeader(name, value);
    }
    reply.raw.writeHead(status);

    const delivered = body !== undefined && (await writeBody(request, reply, content, body));
    await whileConnected(request, reply, (done) => reply.raw.once("finish", done).end());
    return delivered && body.completes;
  } catch (error) {
    request.log.error({ err: error }, "Sending a file failed");
    // Content-Length is promised, so only a broken connection tells the client that its copy is short.
    reply.raw.destroy();
    return false;
  } finally {
    leave();
    await content.close().catch((error: unknown) => request.log.error({ err: error }, "Closing a file failed"));
  }
}

function plan({ method, headers: asked }: FastifyRequest, { size, modified }: Content, type: string): Plan {
  const validators: Validators = modified
    ? { etag: `"${size.toString(16)}-${modified.getTime().toString(16)}"`, "last-modified": modified.toUTCString() }
    : {};
  if (isFresh(asked, validators)) return { status: 304, headers: { ...validators, "content-length": size } };

  const headers = { ...validators, "accept-ranges": "bytes", "content-type": type, "content-length": size };
  if (method === "HEAD") return { status: 200, headers };

  const range = rangeAsked(asked, validators, size);
  if (range === undefined) return { status: 200, headers, body: { start: 0, end: size, completes: true } };
  if (range === "unsatisfiable") {
    return { status: 416, headers: { "content-range": `bytes */${size}`, "content-length": 0 } };
  }
  const { start, end, suffix } = range;
  return {
    status: 206,
    headers: { ...headers, "content-range": `bytes ${start}-${end - 1}/${size}`, "content-length": end - start },
    body: { start, end, completes: end === size && !suffix },
  };
}

/** RFC 9110, 13.2.2: If-None-Match, compared weakly, overrules If-Modified-Since. */
function isFresh(asked: IncomingHttpHeaders, validators: Validators): boolean {
  const tags = asked["if-none-match"]?.split(",").map((tag) => tag.trim().replace(/^W\//, ""));
  if (tags) return tags.some((tag) => tag === "*" || tag === validators.etag);
  // A file that was rolled back to an older one has changed too, so the dates have to be equal.
  return Date.parse(asked["if-modified-since"] ?? "") === Date.parse(validators["last-modified"] ?? "");
}

/** Undefined where the whole is sent: also for several ranges, a malformed one, or one of another version. */
function rangeAsked(
  { range, "if-range": version }: IncomingHttpHeaders,
  validators: Validators,
  size: number,
): (Span & { suffix: boolean }) | "unsatisfiable" | undefined {
  if (range === undefined || !/^bytes=/i.test(range) || range.includes(",")) return undefined;
  if (version !== undefined && version !== validators.etag && version !== validators["last-modified"]) return undefined;

  const suffixLength = /=\s*-\s*(\d+)$/.exec(range)?.[1];
  // RFC 9110, 14.1.2 gives the whole for a suffix that is longer than it, where range-parser finds nothing.
  if (Number(suffixLength) >= size) return undefined;
  const ranges = parseRange(size, range);
  if (ranges === -1) return "unsatisfiable";
  const first = ranges === -2 ? undefined : ranges[0];
  return first && { start: first.start, end: first.end + 1, suffix: suffixLength !== undefined };
}

async function writeBody(request: FastifyRequest, reply: FastifyReply, content: Content, span: Span): Promise<boolean> {
  const write = (chunk: Buffer): Promise<boolean> =>
    whileConnected(request, reply, (done) => {
      if (pace.congested && chunk.length > SMALL_BYTES) pace.queue(() => reply.raw.write(chunk, done));
      else reply.raw.write(chunk, done);
    });
  if (content.bytes) {
    // What the kernel doesn't take at once, Node goes on writing outside of any pace.
    const step = pace.congested ? CONGESTED_CHUNK_BYTES : Infinity;
    for (let at = span.start; at < span.end; at += step)
      if (!(await write(content.bytes.subarray(at, Math.min(at + step, span.end))))) return false;
    return true;
  }

  // A pipelined request takes no buffer until it has its turn on the socket.
  if (!reply.raw.socket && !(await whileConnected(request, reply, (done) => reply.raw.once("socket", () => done())))) {
    return false;
  }
  // Each write is awaited, which is the backpressure, and lets one buffer serve for all of them.
  const buffer = Buffer.allocUnsafe(
    Math.min(pace.congested ? CONGESTED_CHUNK_BYTES : CHUNK_BYTES, span.end - span.start),
  );
  let position = span.start;
  do {
    const chunk = buffer.subarray(0, span.end - position);
    if ((await content.read(chunk, position)) < chunk.length)
      throw new Error("The file shrank while it was being sent");
    if (!(await write(chunk))) return false;
    position += chunk.length;
  } while (position < span.end);
  return true;
}

/**
 * Resolves to whether `action` was done with the client still there. Node's callbacks alone don't tell: on a broken
 * connection some report success and some never come.
 */
function whileConnected(
  { raw: request }: FastifyRequest,
  { raw: response }: FastifyReply,
  action: (done: (error?: Error | null) => void) => void,
): Promise<boolean> {
  const { socket } = request;
  if (socket.destroyed) return Promise.resolve(false);
  return new Promise((resolve) => {
    const settle = (done: boolean): void => {
      response.off("close", responseClosed);
      request.off("close", requestClosed);
      resolve(done);
    };
    const responseClosed = (): void => settle(false);
    // A response that is still queued behind another gets no event of its own.
    const requestClosed = (): void => {
      if (socket.destroyed) settle(false);
    };
    response.on("close", responseClosed);
    request.on("close", requestClosed);
    action((error) => settle(!error && !socket.destroyed));
  });
}
