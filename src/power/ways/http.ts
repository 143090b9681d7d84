// Smart plugs and PoE switches, by requests that the user writes out.
import { RE2JS } from "re2js";
import { PASSWORD, type PowerVia } from "../../resources/power.js";
import { PowerError, type PowerControl, type PowerState } from "../way.js";
import { basic, digest } from "./authorization.js";
import { errorKindOf, send, type Request } from "./request.js";

type Settings = PowerVia<"http">;

/** Older Tasmota turns a password down with this, and the status 200. */
const TASMOTA_REFUSAL = /^\{"WARNING":"Need user=/;

/** The password is escaped to suit each place, and is never put into a host's name. */
function requestOf({ url: source, method, headers: given = {}, body }: Settings["on"], password: string): Request {
  const fill = (text: string, value: string): string => text.replaceAll(PASSWORD, () => value);
  const url = new URL(source);
  const encoded = encodeURIComponent(password.toWellFormed());
  url.pathname = fill(url.pathname, encoded);
  url.search = fill(url.search, encoded);
  const headers = Object.fromEntries(
    Object.entries(given).map(([name, text]) => [name.toLowerCase(), fill(text, password)]),
  );
  if (body === undefined) return { method: method ?? "GET", url, headers };
  const type = (headers["content-type"] ??= /^[{[]/.test(body)
    ? "application/json"
    : "application/x-www-form-urlencoded");
  const escaped = /json/i.test(type)
    ? JSON.stringify(password).slice(1, -1)
    : /urlencoded/i.test(type)
      ? encoded
      : password;
  return { method: method ?? "POST", url, headers, body: fill(body, escaped) };
}

export function openHttp(settings: Settings, password: string): PowerControl {
  const { on, off, status, user, fingerprint } = settings;

  /** No error quotes the answer, since a device may repeat the request in it. */
  async function ask(name: string, written: Settings["on"], signal: AbortSignal): Promise<string> {
    const request = { ...requestOf(written, password), fingerprint };
    let reply = await send(request, signal);
    // Waiting to be asked keeps the password off the wire where a digest will do.
    if (reply.status === 401 && user !== undefined) {
      const challenge = reply.headers["www-authenticate"]?.find((offer) => /(^|, *)Digest /i.test(offer));
      const authorization = challenge ? digest(challenge, request, user, password) : basic(user, password);
      reply = await send({ ...request, headers: { ...request.headers, authorization } }, signal);
    }
    const { host } = request.url;
    if (reply.status === 401 || reply.status === 403 || TASMOTA_REFUSAL.test(reply.text))
      throw new PowerError("credentials", `${host} turned down the user or the password (HTTP ${reply.status})`);
    if (reply.status < 300) return reply.text;
    const redirect = reply.status < 400 ? ", and redirects aren't followed" : "";
    throw new PowerError(
      errorKindOf(reply.status),
      `${host} answered the \`${name}\` request with HTTP ${reply.status}${redirect}`,
    );
  }

  async function stateOf(signal: AbortSignal): Promise<PowerState> {
    if (!status) return "unknown";
    return RE2JS.compile(status.whenOn)
      .matcher(await ask("status", status, signal))
      .find()
      ? "on"
      : "off";
  }

  return {
    status: stateOf,
    async on(signal) {
      // The request may press a power button, which would stop a running machine.
      if ((await stateOf(signal)) !== "on") await ask("on", on, signal);
    },
    off:
      off &&
      (async (signal) => {
        await ask("off", off, signal);
      }),
  };
}
