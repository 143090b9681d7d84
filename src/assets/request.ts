import http, { type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface Patience {
  readonly signal: AbortSignal;
  /** How long the server may be silent: in connecting, before its answer or within it. */
  readonly stallMs: number;
}

function getOnce(url: URL, headers: OutgoingHttpHeaders, { signal, stallMs }: Patience): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    let response: IncomingMessage | undefined;
    const options = { headers, signal, timeout: stallMs, agent: false };
    const request = (url.protocol === "https:" ? https : http).get(url, options, (answer) => {
      response = answer;
      resolve(answer);
    });
    request.on("timeout", () => (response ?? request).destroy(new Error(`nothing came for ${stallMs / 1000} s`)));
    request.on("error", (error: NodeJS.ErrnoException) => {
      // When every address of a host fails, the error has only a code.
      reject(new Error(`${url.host}: ${error.message.trim() || String(error.code)}`));
    });
  });
}

/** Follows redirects. An error names at most a host, since any other part of a URL may be a secret. */
export async function get(source: string, headers: OutgoingHttpHeaders, patience: Patience): Promise<IncomingMessage> {
  const first = new URL(source);
  let url = first;
  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const response = await getOnce(url, headers, patience);
    const { location } = response.headers;
    if (!REDIRECTS.includes(response.statusCode ?? 0) || location === undefined) return response;
    response.destroy();
    const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
    if (!next || !/^https?:$/.test(next.protocol)) throw new Error(`${url.host} redirects to no http or https URL`);
    if (next.origin === first.origin) Object.assign(next, { username: first.username, password: first.password });
    url = next;
  }
  throw new Error(`${first.host} redirects more than ${MAX_REDIRECTS} times`);
}
