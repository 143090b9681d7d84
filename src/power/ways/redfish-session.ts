// The protocol under Redfish's resources, by DMTF's DSP0266: logging in, links, errors and ETags.
import { z } from "zod";
import type { PowerVia } from "../../resources/power.js";
import { printable } from "../../telemetry/events.js";
import { PowerError } from "../way.js";
import { basic } from "./authorization.js";
import { errorKindOf, send, type Reply } from "./request.js";

const MAX_REDIRECTS = 3;
const LOGOUT_MS = 5000;

/** BMCs give null, or something of their own, for what they lack. */
export const maybe = <T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> =>
  schema.optional().catch(undefined);
export const Link = z.object({ "@odata.id": z.string() }).transform((link) => link["@odata.id"]);

const Root = z.object({ Systems: Link, Links: maybe(z.object({ Sessions: Link })) });
const Tagged = z.object({ "@odata.etag": z.string() });
const Failure = z.object({
  error: z.object({
    message: maybe(z.string()),
    "@Message.ExtendedInfo": maybe(z.array(z.object({ Message: maybe(z.string()), MessageId: maybe(z.string()) }))),
  }),
});

function jsonOf({ text }: Reply): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** iDRAC and iLO answer 400 while they are still busy with the last request, and iLO while its machine is in POST. */
const BUSY = /SYS518|InvalidOperationForSystemState|ResourceInUse|UnableToModifyDuringSystemPOST/;

export class RedfishSession {
  readonly #base: URL;
  #credentials: Record<string, string> = {};
  #location?: string;
  #systems?: Promise<string>;

  constructor(
    private readonly settings: PowerVia<"redfish">,
    private readonly password: string,
  ) {
    this.#base = new URL(settings.url);
  }

  error(kind: PowerError["kind"], message: string): PowerError {
    // A BMC may quote what it was sent.
    const spellings = [JSON.stringify(this.password).slice(1, -1), this.password].filter(Boolean);
    const masked = spellings.reduce((text, spelling) => text.replaceAll(spelling, "***"), message);
    return new PowerError(kind, printable(`${this.#base.host} ${masked}`));
  }

  /** Logs in, the first time. Resolves to the path of the collection of systems. */
  open(signal: AbortSignal): Promise<string> {
    return (this.#systems ??= this.#logIn(signal));
  }

  async get<T extends z.ZodType>(path: string, schema: T, signal: AbortSignal): Promise<z.output<T>> {
    const parsed = schema.safeParse(jsonOf(this.#checked(await this.#send("GET", path, signal), `GET ${path}`)));
    if (parsed.success) return parsed.data;
    throw this.error("refused", `doesn't answer ${path} as a Redfish service does`);
  }

  async post(path: string, body: object, signal: AbortSignal): Promise<void> {
    this.#checked(await this.#send("POST", path, signal, body), `POST ${path}`);
  }

  /**
   * Some BMCs insist on If-Match, some take their own weak ETag only without its W/, and some take none of those that they
   * give. An ETag may also just have changed, so each try reads it anew.
   */
  async patch(path: string, body: object, signal: AbortSignal): Promise<void> {
    const forms = [
      (etag?: string) => etag,
      (etag?: string) => etag?.replace(/^W\//, ""),
      (etag?: string) => etag,
      () => undefined,
    ];
    for (const form of forms) {
      const current = this.#checked(await this.#send("GET", path, signal), `GET ${path}`);
      const etag = form(current.headers.etag?.[0] ?? Tagged.safeParse(jsonOf(current)).data?.["@odata.etag"]);
      const reply = await this.#send("PATCH", path, signal, body, etag ? { "if-match": etag } : {});
      if (reply.status !== 412 && reply.status !== 428) return void this.#checked(reply, `PATCH ${path}`);
    }
    throw this.error("refused", `takes no form of its own ETag for ${path}`);
  }

  /** A BMC has room for only a few sessions. */
  async close(): Promise<void> {
    const location = this.#location;
    this.#location = undefined;
    if (location) await this.#send("DELETE", location, AbortSignal.timeout(LOGOUT_MS)).catch(() => undefined);
  }

  async #logIn(signal: AbortSignal): Promise<string> {
    const { user } = this.settings;
    const { Systems, Links } = await this.get("/redfish/v1/", Root, signal);
    const reply =
      Links && (await this.#send("POST", Links.Sessions, signal, { UserName: user, Password: this.password }));
    const token = reply?.headers["x-auth-token"]?.[0];
    if (reply && token && reply.status < 300) {
      this.#credentials = { "x-auth-token": token };
      // Behind a forwarded port, a BMC names itself by an address that isn't ours.
      this.#location = (reply.headers.location?.[0] ?? Link.safeParse(jsonOf(reply)).data)?.replace(
        /^(https?:)?\/\/[^/]*/,
        "",
      );
      return Systems;
    }
    // Basic is tried only where it can't be a second failed login. iLO answers a wrong password with 400.
    const lacksSessions = !reply || reply.status < 300 || [404, 405, 501].includes(reply.status);
    if (!lacksSessions && !/SessionLimitExceeded|maximum number of/i.test(reply.text)) {
      if ([400, 401, 403].includes(reply.status)) throw this.#wrongLogin();
      this.#checked(reply, "the login");
    }
    this.#credentials = { authorization: basic(user, this.password) };
    return Systems;
  }

  #wrongLogin(): PowerError {
    return this.error("credentials", "turned down the user or the password");
  }

  #checked(reply: Reply, what: string): Reply {
    const { status, text } = reply;
    if (status < 300) return reply;
    if (status === 401 && this.#credentials["x-auth-token"]) throw this.error("unreachable", "ended the session");
    if (status === 401 && this.#credentials.authorization) throw this.#wrongLogin();
    const { message, "@Message.ExtendedInfo": [info] = [] } = Failure.safeParse(jsonOf(reply)).data?.error ?? {};
    const reason = info?.Message ?? info?.MessageId ?? message;
    const kind = BUSY.test(text) ? "unreachable" : status === 401 ? "refused" : errorKindOf(status);
    throw this.error(kind, `answered ${what} with HTTP ${status}${reason ? `: ${reason}` : ""}`);
  }

  /** Credentials go only to the origin of `url`, wherever a link or a redirect points. */
  async #send(method: string, path: string, signal: AbortSignal, json?: object, more = {}): Promise<Reply> {
    const body = json && JSON.stringify(json);
    const type = body === undefined ? undefined : { "content-type": "application/json" };
    const headers = { accept: "application/json", "OData-Version": "4.0", ...type, ...this.#credentials, ...more };
    let [next, from] = [path, this.#base];
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const url = URL.canParse(next, from.href) ? new URL(next, from) : undefined;
      if (url?.origin !== this.#base.origin)
        throw this.error("refused", `points to ${url?.origin ?? "something that is no URL"}, which isn't followed`);
      const reply = await send({ method, url, headers, body, fingerprint: this.settings.fingerprint }, signal);
      const location = reply.headers.location?.[0];
      const moves = [307, 308, ...(method === "GET" ? [301, 302] : [])].includes(reply.status);
      if (!moves || location === undefined) return reply;
      [next, from] = [location, url];
    }
    throw this.error("refused", `redirects ${path} more than ${MAX_REDIRECTS} times`);
  }
}
