import { STATUS_CODES } from "node:http";
import type { Dispatcher } from "undici";
import type { Mirrors } from "../resources/config.js";

const MAX_REDIRECTS = 10;
const STALL_MS = 60_000;
const HEADERS = { "user-agent": "bootsmith", "accept-encoding": "identity" };

export type Answer = Dispatcher.ResponseData;

export interface RequestOptions {
  readonly mirrors: Mirrors;
  readonly signal: AbortSignal;
  /** How long the server may be silent: in connecting, before its answer or within it. Default: a minute. */
  readonly stallMs?: number;
}

/** The server answered, but not with the file. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    host?: string,
  ) {
    super(`${host ?? "the server"} answered ${status} ${STATUS_CODES[status] ?? ""}`.trim());
  }
}

/** The URL that is asked in place of `source`. The longest prefix wins, and it must end where a part of the path does. */
export function mirrored(source: string, mirrors: Mirrors): URL {
  const { href } = new URL(source);
  const [upstream, mirror] = Object.entries(mirrors)
    .filter(([prefix]) => href.startsWith(prefix) && /^($|[/?#])/.test(href.slice(prefix.length)))
    .reduce((longest, entry) => (entry[0].length > longest[0].length ? entry : longest), ["", ""]);
  return new URL(mirror + href.slice(upstream.length));
}

export const headerOf = ({ headers }: Answer, name: string): string | undefined => [headers[name]].flat()[0];

/** Why a request or its body failed. */
export function reasonOf(
  { code = "", message }: NodeJS.ErrnoException,
  { stallMs = STALL_MS }: RequestOptions,
): string {
  if (/^UND_ERR_.*_TIMEOUT$/.test(code)) return `nothing came for ${stallMs / 1000} s`;
  if (message.startsWith("Redirect loop")) return "it redirects in a circle";
  if (message.startsWith("Invalid URL")) return "a redirect or a proxy variable leads to no http or https URL";
  // When every address of a host fails, the error has only a code.
  return message.trim() || code;
}

/**
 * Asks the mirror, if there is one, and follows redirects, through the proxies that the environment names.
 * An error names at most a host, since any other part of a URL may be a secret.
 */
export async function get(source: string, given: Record<string, string>, options: RequestOptions): Promise<Answer> {
  // undici takes 17 MB, so it is loaded only for the first download.
  const { EnvHttpProxyAgent, interceptors, request } = await import("undici");
  const { mirrors, signal, stallMs = STALL_MS } = options;
  const url = mirrored(source, mirrors);
  const login = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString("base64");
  const headers = { ...HEADERS, ...given, ...((url.username || url.password) && { authorization: `Basic ${login}` }) };
  try {
    // Proxies commonly refuse a tunnel to port 80.
    const agent = new EnvHttpProxyAgent({ connectTimeout: stallMs, proxyTunnel: false });
    const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: MAX_REDIRECTS }));
    const timeouts = { headersTimeout: stallMs, bodyTimeout: stallMs };
    const answer = await request(url, { dispatcher, headers, signal, reset: true, ...timeouts });
    // The body's reader still gets the error. Without a listener, an error before the first read would end the process.
    answer.body.on("error", () => undefined);
    if (answer.statusCode < 300 || answer.statusCode >= 400 || !answer.headers.location) return answer;
    answer.body.destroy();
    throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
  } catch (error) {
    throw new Error(`${url.host}: ${reasonOf(error as Error, options)}`, { cause: error });
  }
}

/** A small document, such as an index or a key. Any answer but 200 is an `HttpError`. */
export async function fetchDocument(source: string, maxBytes: number, options: RequestOptions): Promise<Buffer> {
  const { host } = mirrored(source, options.mirrors);
  const { statusCode, body } = await get(source, {}, options);
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    if (statusCode !== 200) throw new HttpError(statusCode, host);
    for await (const chunk of body as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > maxBytes) throw new Error(`it sent more than the limit of ${maxBytes} bytes`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    if (error instanceof HttpError) throw error;
    throw new Error(`${host}: ${reasonOf(error as Error, options)}`, { cause: error });
  } finally {
    body.destroy();
  }
}
