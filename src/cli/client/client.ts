import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text as textOf } from "node:stream/consumers";
import type { Command } from "commander";
import { ADMIN_CERTIFICATE_FILE, ADMIN_TOKEN_FILE, ADMIN_URL_FILE } from "../../daemon/data-files.js";
import { didYouMean } from "../../text/spelling.js";
import { KINDS, parseKind, pluralOf, type Kind } from "../../resources/kinds.js";
import { Refusal, type Problem } from "../../documents/problems.js";
import { exitCodeOf, NotFound, Unreachable } from "./exit-codes.js";
import { withProgress } from "./progress.js";
import { send } from "./send.js";

export function kindNamed(text: string): Kind {
  const kind = parseKind(text);
  const plurals = KINDS.map(pluralOf);
  if (!kind)
    throw new Refusal(
      "invalid",
      `"${text}" isn't a kind.${didYouMean(text, plurals) || ` There are: ${plurals.join(", ")}.`}`,
    );
  return kind;
}

export const pathOf = (kind: Kind, name: string): string => `${pluralOf(kind)}/${encodeURIComponent(name)}`;

const isOk = ({ statusCode = 0 }: IncomingMessage): boolean => statusCode < 300;
const isJson = ({ headers }: IncomingMessage): boolean =>
  headers["content-type"]?.startsWith("application/json") ?? false;

/** Calls the admin API. What the daemon refuses is thrown as a Refusal. */
export class Client {
  readonly #server: string;
  readonly #token: string;
  readonly #pin: string | undefined;
  /** Ends any call that is still waiting. */
  signal: AbortSignal | undefined;

  /** `pin` is a file with the one certificate that the server may show. */
  constructor(server: string, token: string, pin?: string) {
    this.#server = (server.includes("://") ? server : `http://${server}`).replace(/\/+$/, "");
    this.#token = token;
    this.#pin = pin;
  }

  static for(command: Command): Client {
    const { server, data } = command.optsWithGlobals<{ server?: string; data?: string }>();
    return Client.at(server, data);
  }

  /** From the flags, then the environment, then the daemon's data folder. A `tokenFile` there comes before all. */
  static at(server: string | undefined, data = "./data", tokenFile?: string): Client {
    const read = (name: string, otherwise: (reason: string) => string): string => {
      try {
        return readFileSync(join(data, name), "utf8");
      } catch (error) {
        return otherwise((error as Error).message);
      }
    };
    const noToken = (reason: string): never => {
      throw new Refusal(
        "missing",
        `can't read the admin token (${reason}). Name the daemon's data folder with --data, or set BOOTSMITH_TOKEN`,
      );
    };
    const token = (!tokenFile && process.env.BOOTSMITH_TOKEN) || read(tokenFile ?? ADMIN_TOKEN_FILE, noToken);
    const named = server ?? (process.env.BOOTSMITH_SERVER || undefined);
    if (named !== undefined) return new Client(named.trim(), token.trim());
    const url = read(ADMIN_URL_FILE, () => "http://127.0.0.1:8081");
    return new Client(url.trim(), token.trim(), join(data, ADMIN_CERTIFICATE_FILE));
  }

  /** A browser sends no fragment, so the token reaches no log. */
  get signInLink(): string {
    return `${this.#server}/#token=${encodeURIComponent(this.#token)}`;
  }

  async call<R>(method: string, path: string, body?: unknown, headers?: Record<string, string>): Promise<R> {
    const response = await this.#reach(() => this.#send(method, path, body, headers));
    if (!isOk(response) || !isJson(response)) throw await this.#refusal(response);
    return JSON.parse(await this.#reach(() => textOf(response))) as R;
  }

  /** The body of a GET, as it arrives. */
  async stream(path: string): Promise<Readable> {
    const response = await this.#reach(() => this.#send("GET", path, undefined));
    if (!isOk(response)) throw await this.#refusal(response);
    return response;
  }

  async #refusal(response: IncomingMessage): Promise<Refusal> {
    const { statusCode: status = 0 } = response;
    const text = await this.#reach(() => textOf(response));
    if (!isJson(response)) {
      return new Refusal(
        "missing",
        `${this.#server} answers ${status}, but not as the admin API does. Give --server the address of admin.listen`,
      );
    }
    if (status === 401) {
      return new Refusal(
        "invalid",
        `the daemon at ${this.#server} has another admin token. Set BOOTSMITH_TOKEN to it, or unset that and name its data folder with --data`,
      );
    }
    const { message, problems } = JSON.parse(text) as { message: string; problems?: Problem[] };
    if (status === 404) return new NotFound("missing", message);
    if (status === 412) return new Refusal("stale", message);
    return status === 503 ? new Unreachable("conflict", message) : new Refusal("invalid", message, problems);
  }

  #send(method: string, path: string, body: unknown, extra?: Record<string, string>): Promise<IncomingMessage> {
    const json = body === undefined ? undefined : JSON.stringify(body);
    const headers = {
      ...extra,
      authorization: `Bearer ${this.#token}`,
      ...(json !== undefined && { "content-type": "application/json", "content-length": Buffer.byteLength(json) }),
    };
    return send(new URL(`${this.#server}/api/v1/${path}`), { method, headers, signal: this.signal }, json, this.#pin);
  }

  async #reach<R>(exchange: () => Promise<R>): Promise<R> {
    try {
      return await exchange();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      const { code, message } = error as NodeJS.ErrnoException;
      const mayWantTls = code === "ECONNRESET" && this.#server.startsWith("http:");
      throw new Unreachable(
        "missing",
        `no daemon answers at ${this.#server} (${code ?? message}). Start it with \`bootsmith serve\`, or name it with --server${mayWantTls ? ", as https:// if it has admin.tls" : ""}`,
      );
    }
  }

  /** Every page. */
  list<R>(kind: Kind, filter: Record<string, string | undefined> = {}): Promise<R[]> {
    const items: R[] = [];
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries(filter)) if (value !== undefined) query.set(key, value);
    return withProgress(`Listing ${pluralOf(kind)}`, async (say) => {
      for (;;) {
        const page = await this.call<{ items: R[]; next?: string }>("GET", `${pluralOf(kind)}?${query.toString()}`);
        items.push(...page.items);
        if (page.next === undefined) return items;
        query.set("after", page.next);
        say(`Listing ${pluralOf(kind)}: ${items.length}`);
      }
    });
  }
}

/** Acts on each name, going on past those that are refused. */
export async function forEachName(names: readonly string[], action: (name: string) => Promise<string>): Promise<void> {
  for (const name of names) {
    try {
      console.log(await action(name));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      console.error(error.message);
      process.exitCode = exitCodeOf(error);
    }
  }
}
