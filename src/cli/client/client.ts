import type { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { text as textOf } from "node:stream/consumers";
import type { Command } from "commander";
import { didYouMean } from "../../text/spelling.js";
import { KINDS, parseKind, pluralOf, type Kind } from "../../resources/kinds.js";
import { Refusal, type Problem } from "../../documents/problems.js";
import { exitCodeOf, NotFound, Unreachable } from "./exit-codes.js";
import { findDaemon, type FoundDaemon, type Wanted } from "./find-daemon.js";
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
  #wanted: Wanted;
  /** The daemon's address, as of the latest call. */
  #server = "";
  /** Ends any call that is still waiting. */
  signal: AbortSignal | undefined;

  private constructor(wanted: Wanted) {
    this.#wanted = wanted;
  }

  static for(command: Command): Client {
    const { server, data } = command.optsWithGlobals<{ server?: string; data?: string }>();
    return Client.at(server, data);
  }

  /** A server or data folder that isn't given is looked for at the first call. */
  static at(server: string | undefined, data: string | undefined, role: Wanted["role"] = "admin"): Client {
    return new Client({ server, data, role });
  }

  static withToken(server: string, token: string): Client {
    return new Client({ server, token, role: "admin" });
  }

  /** The dashboard's URL with the token in its fragment, which a browser doesn't send, so that it reaches no log. */
  async signInLink(): Promise<string> {
    const { url, token } = await this.#findDaemon();
    return `${url}/#token=${encodeURIComponent(token)}`;
  }

  /** Every call looks again, since a daemon may restart on another port. It stays with the data folder that it found. */
  async #findDaemon(): Promise<FoundDaemon> {
    const daemon = await findDaemon(this.#wanted);
    this.#wanted = { ...this.#wanted, data: daemon.data ?? this.#wanted.data };
    this.#server = daemon.url;
    return daemon;
  }

  async call<R>(method: string, path: string, body?: unknown, headers?: Record<string, string>): Promise<R> {
    const response = await this.#reach(() => this.#send(method, path, body, headers));
    if (!isOk(response) || !isJson(response)) throw await this.#refusal(response);
    return JSON.parse(await this.#reach(() => textOf(response))) as R;
  }

  /** One resource, or undefined if the daemon has none of that name. */
  async find<R>(kind: Kind, name: string): Promise<R | undefined> {
    try {
      return await this.call<R>("GET", pathOf(kind, name));
    } catch (error) {
      if (error instanceof NotFound) return undefined;
      throw error;
    }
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
        `the daemon at ${this.#server} has another admin token, or has revoked this one. Set BOOTSMITH_TOKEN to one that it knows, or unset that and name its data folder with --data`,
      );
    }
    const { message, problems } = JSON.parse(text) as { message: string; problems?: Problem[] };
    if (status === 404) return new NotFound("missing", message);
    if (status === 412) return new Refusal("stale", message);
    return status === 503 ? new Unreachable("conflict", message) : new Refusal("invalid", message, problems);
  }

  async #send(method: string, path: string, body: unknown, extra?: Record<string, string>): Promise<IncomingMessage> {
    const daemon = await this.#findDaemon();
    const json = body === undefined ? undefined : JSON.stringify(body);
    const headers = {
      ...extra,
      authorization: `Bearer ${daemon.token}`,
      ...(json !== undefined && { "content-type": "application/json", "content-length": Buffer.byteLength(json) }),
    };
    return send(daemon, `/api/v1/${path}`, { method, headers, signal: this.signal }, json);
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

  /** Every resource of a kind, from all pages. */
  list<R>(kind: Kind, filter?: Record<string, string | undefined>): Promise<R[]> {
    return this.pages(pluralOf(kind), filter);
  }

  pages<R>(path: string, filter: Record<string, string | undefined> = {}): Promise<R[]> {
    const items: R[] = [];
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries(filter)) if (value !== undefined) query.set(key, value);
    return withProgress(`Listing ${path}`, async (say) => {
      for (;;) {
        const page = await this.call<{ items: R[]; next?: string }>("GET", `${path}?${query.toString()}`);
        items.push(...page.items);
        if (page.next === undefined) return items;
        query.set("after", page.next);
        say(`Listing ${path}: ${items.length}`);
      }
    });
  }
}

/** Acts on each name, going on past those that are refused. */
export async function forEachName<N>(names: readonly N[], action: (name: N) => Promise<string>): Promise<void> {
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
