// One HTTP request to a BMC or a plug. It uses no proxy and follows no redirect. An error names only the host, since the
// rest of a URL may hold a password.
import { once } from "node:events";
import { request, type IncomingMessage } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls, TLSSocket } from "node:tls";
import { PowerError } from "../way.js";

const MAX_REPLY_BYTES = 2 ** 20;

export interface Request {
  readonly method: string;
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  /** The only certificate to accept. Without it, an authority must have signed one for the host. */
  readonly fingerprint?: string;
}

export interface Reply {
  readonly status: number;
  readonly headers: IncomingMessage["headersDistinct"];
  readonly text: string;
}

const digitsOf = (fingerprint: string): string => fingerprint.toUpperCase().replace(/^SHA256[:=]|:/g, "");

function checkCertificate(socket: TLSSocket, { url, fingerprint }: Request): void {
  const seen = socket.getPeerCertificate().fingerprint256;
  if (fingerprint === undefined ? socket.authorized : digitsOf(seen) === digitsOf(fingerprint)) return;
  const fault =
    fingerprint === undefined
      ? `has a certificate that isn't trusted (${String(socket.authorizationError)})`
      : "has another certificate than the one in `fingerprint`";
  throw new PowerError(
    "refused",
    `${url.host} ${fault}, so nothing was sent. If it is the device's own, set fingerprint: "${seen}"`,
  );
}

function dial({ protocol, hostname, port }: URL): Socket {
  const host = hostname.replace(/^\[|\]$/g, "");
  if (protocol === "http:") return connect({ host, port: Number(port || 80) });
  // Node can't take a pin in place of an authority, so `checkCertificate` decides, before a byte is written.
  const servername = isIP(host) ? undefined : host;
  return connectTls({ host, port: Number(port || 443), servername, rejectUnauthorized: false });
}

async function exchange(socket: Socket, { method, url, headers, body }: Request, signal: AbortSignal): Promise<Reply> {
  const length = body === undefined ? {} : { "content-length": Buffer.byteLength(body) };
  const options = { method, signal, path: url.pathname + url.search, createConnection: () => socket };
  // Small devices read header names only in their usual letter case.
  const named = Object.entries({ host: url.host, "user-agent": "bootsmith", ...headers, ...length }).map(
    ([name, value]) => [name.replace(/\b[a-z]/g, (letter) => letter.toUpperCase()), value] as const,
  );
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request({ ...options, headers: Object.fromEntries(named) }, resolve)
      .on("error", reject)
      .end(body);
  });
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > MAX_REPLY_BYTES) throw new Error("its answer is over the limit of 1 MiB");
    chunks.push(chunk);
  }
  const text = new TextDecoder().decode(Buffer.concat(chunks));
  return { status: response.statusCode ?? 0, headers: response.headersDistinct, text };
}

export async function send(wanted: Request, signal: AbortSignal): Promise<Reply> {
  const { url, fingerprint } = wanted;
  if (fingerprint !== undefined && url.protocol !== "https:")
    throw new PowerError("refused", `${url.host}: \`fingerprint\` needs an https URL, so nothing was sent`);
  const socket = dial(url).setNoDelay();
  try {
    await once(socket, socket instanceof TLSSocket ? "secureConnect" : "connect", { signal });
    if (socket instanceof TLSSocket) checkCertificate(socket, wanted);
    return await exchange(socket, wanted, signal);
  } catch (error) {
    if (error instanceof PowerError) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "ERR_INVALID_CHAR") throw new PowerError("refused", `${url.host}: ${message}`);
    const reason = signal.aborted ? "didn't answer in time" : `gave no answer: ${code ?? message}`;
    throw new PowerError("unreachable", `${url.host} ${reason}`);
  } finally {
    socket.on("error", () => undefined).destroy();
  }
}

/** A device that is busy or broken may do better later. */
export const errorKindOf = (status: number): PowerError["kind"] =>
  status === 401 ? "credentials" : status >= 500 || status === 408 || status === 429 ? "unreachable" : "refused";
