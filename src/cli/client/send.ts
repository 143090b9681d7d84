import { X509Certificate } from "node:crypto";
import http, { type IncomingMessage, type RequestOptions } from "node:http";
import https from "node:https";
import type { ConnectionOptions, TLSSocket } from "node:tls";
import { Refusal } from "../../documents/problems.js";

const ANSWER_MS = 300_000;

export interface Endpoint {
  readonly url: string;
  /** The one certificate that the server may show, and where it comes from. */
  readonly pin?: { readonly pem: string; readonly place: string };
  /** Whether the daemon that was found is still there. Once it isn't, any user may take its port. */
  readonly isRunning?: () => Promise<boolean>;
}

/** Trusts one certificate in place of the CAs, whatever names it has: a local daemon is reached by its address. */
function pinnedTo(ca: string): ConnectionOptions {
  const { raw } = new X509Certificate(ca);
  return {
    ca,
    allowPartialTrustChain: true,
    checkServerIdentity: (_host, shown) => (shown.raw.equals(raw) ? undefined : new Error("it is another certificate")),
  };
}

/** One request, by Node's own client since `fetch` can't be told whom to trust. A fault of TLS is a Refusal. */
export function send(to: Endpoint, path: string, options: RequestOptions, body?: string): Promise<IncomingMessage> {
  const { pin, isRunning } = to;
  const url = new URL(to.url + path);
  const common = { ...options, agent: false, timeout: ANSWER_MS };
  return new Promise((resolve, reject) => {
    const request =
      url.protocol === "https:"
        ? https.request(url, { ...common, rejectUnauthorized: true, ...(pin !== undefined && pinnedTo(pin.pem)) })
        : http.request(url, common);
    request.on("timeout", () => request.destroy(new Error(`nothing came for ${ANSWER_MS / 1000} s`)));
    // A stream of events may be silent for good.
    request.on("response", ({ headers }) => headers["content-type"] === "text/event-stream" && request.setTimeout(0));
    request.on("response", resolve).on("error", (error: NodeJS.ErrnoException) => {
      const refuse = (why: string): void => reject(new Refusal("invalid", `${url.origin} answers, but ${why}`));
      if (error.code === "EPROTO") return refuse("not with TLS. Use http://, or give the daemon admin.tls");
      if (!(request.socket as TLSSocket | null)?.authorizationError) return reject(error);
      const remedy =
        pin === undefined
          ? "Give --server a name that the certificate has, and for a private CA, set NODE_EXTRA_CA_CERTS to its file"
          : `It must be the one ${pin.place}, and in date`;
      refuse(`its certificate is refused (${error.message.trim()}). ${remedy}`);
    });
    // With `close`, a refusal that comes before a large body is sent would be lost in a reset.
    request.setHeader("connection", "keep-alive");
    if (!isRunning) return void request.end(body);
    // If the daemon is running both before and after the connection is made, it is the daemon that accepted it.
    const sendIfRunning = async (): Promise<unknown> =>
      (await isRunning()) ? request.end(body) : request.destroy(new Error("it has just stopped"));
    request.on("socket", (socket) =>
      socket.once("connect", () => void sendIfRunning().catch((error: unknown) => request.destroy(error as Error))),
    );
  });
}
