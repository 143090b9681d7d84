import type { Dispatcher } from "undici";

const MAX_REDIRECTS = 10;

export type Answer = Dispatcher.ResponseData;

export interface Patience {
  readonly signal: AbortSignal;
  /** How long the server may be silent: in connecting, before its answer or within it. */
  readonly stallMs: number;
}

export const headerOf = ({ headers }: Answer, name: string): string | undefined => [headers[name]].flat()[0];

/** Why a request or its body failed. */
export function reasonOf({ code = "", message }: NodeJS.ErrnoException, { stallMs }: Patience): string {
  if (/^UND_ERR_.*_TIMEOUT$/.test(code)) return `nothing came for ${stallMs / 1000} s`;
  if (message.startsWith("Redirect loop")) return "it redirects in a circle";
  if (message.startsWith("Invalid URL")) return "a redirect or a proxy variable leads to no http or https URL";
  // When every address of a host fails, the error has only a code.
  return message.trim() || code;
}

/**
 * Follows redirects, through the proxies that the environment names. An error names at most a host, since any other
 * part of a URL may be a secret.
 */
export async function get(source: string, given: Record<string, string>, patience: Patience): Promise<Answer> {
  // It takes 17 MB, which a daemon that downloads nothing is spared.
  const { EnvHttpProxyAgent, interceptors, request } = await import("undici");
  const { signal, stallMs } = patience;
  const url = new URL(source);
  const login = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString("base64");
  const headers = url.username || url.password ? { ...given, authorization: `Basic ${login}` } : given;
  try {
    // Proxies commonly refuse a tunnel to port 80.
    const agent = new EnvHttpProxyAgent({ connectTimeout: stallMs, proxyTunnel: false });
    const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: MAX_REDIRECTS }));
    const timeouts = { headersTimeout: stallMs, bodyTimeout: stallMs };
    const answer = await request(url, { dispatcher, headers, signal, reset: true, ...timeouts });
    // Its reader still gets the error. Unheard, one that comes before the first read would end the process.
    answer.body.on("error", () => undefined);
    if (answer.statusCode < 300 || answer.statusCode >= 400 || !answer.headers.location) return answer;
    answer.body.destroy();
    throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
  } catch (error) {
    throw new Error(`${url.host}: ${reasonOf(error as Error, patience)}`, { cause: error });
  }
}
