import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import { Etcd3, type IOptions } from "etcd3";
import { unixText } from "../../text/line-ends.js";

export interface EtcdSettings {
  readonly endpoints: readonly string[];
  readonly prefix: string;
  readonly tls?: { readonly ca?: string; readonly cert?: string; readonly key?: string };
  readonly username?: string;
  readonly passwordFile?: string;
}

/** One connection to one member. `signal` is aborted when it is given up. */
export interface Session {
  readonly client: Etcd3;
  readonly signal: AbortSignal;
}

/** etcd3 would send a transaction again after an error, although the first may have been applied. */
const ONCE = { execute: (work: () => unknown) => new Promise<unknown>((resolve) => resolve(work())) } as NonNullable<
  IOptions["faultHandling"]
>["global"] &
  object;

/** etcd has answered, and said no. Another member would say the same, and nothing was changed. */
export const isRefusal = (error: unknown): boolean =>
  /too many operations|request is too large|larger than max|space exceeded|permission denied/i.test(String(error));

/** Without the member's address, which changes from one try to the next. */
export const causeOf = (error: unknown): string =>
  (error as Error).message
    .replace(/^\d+ [A-Z_]+: |etcdserver: |Resolution note:.*/g, "")
    .replace(/\s*\(?\b\d+\.\d+\.\d+\.\d+:\d+\)?|\s*\(\d{4}-\S+Z\)/g, "")
    .replace(/[\s.]+$/, "");

function optionsOf({ tls, username, passwordFile }: EtcdSettings): Omit<IOptions, "hosts"> {
  const read = (file: string | undefined): Buffer | undefined => (file === undefined ? undefined : readFileSync(file));
  const password = unixText(read(passwordFile)?.toString() ?? "").replace(/\n$/, "");
  const credentials = tls && { rootCertificate: read(tls.ca), privateKey: read(tls.key), certChain: read(tls.cert) };
  return {
    credentials: credentials as IOptions["credentials"],
    auth: username === undefined ? undefined : { username, password },
    faultHandling: { global: ONCE, host: () => ONCE },
    grpcOptions: {
      "grpc.max_receive_message_length": -1,
      "grpc.enable_http_proxy": 0,
      // Or a new session would inherit the last one's dead connection, and its backoff.
      "grpc.use_local_subchannel_pool": 1,
    },
  };
}

/** Talks to one member at a time, and goes on to the next whenever that one fails. */
export class Connection {
  readonly #settings: EtcdSettings;
  #options: Omit<IOptions, "hosts">;
  #at: number;
  #current: (Session & { readonly end: AbortController }) | undefined;
  #closed = false;

  constructor(settings: EtcdSettings) {
    this.#settings = settings;
    this.#options = optionsOf(settings);
    this.#at = randomInt(settings.endpoints.length);
  }

  get session(): Session {
    if (this.#closed) throw new Error("the store is closed");
    if (this.#current) return this.#current;
    const { endpoints } = this.#settings;
    const end = new AbortController();
    setMaxListeners(0, end.signal);
    const client = new Etcd3({ ...this.#options, hosts: endpoints[this.#at++ % endpoints.length] ?? "" });
    this.#current = { client, signal: end.signal, end };
    return this.#current;
  }

  /** Makes one request. Rejects after `ms`, or as soon as another request's failure ends the connection. */
  async call<R>(ms: number, ask: (client: Etcd3, options: { deadline: number }) => Promise<R>): Promise<R> {
    const { session } = this;
    let giveUp = (): void => undefined;
    const timer = setTimeout(() => this.leave(session, new Error(`no answer in ${ms / 1000} s`)), ms);
    try {
      return await new Promise<R>((resolve, reject) => {
        giveUp = () => reject(session.signal.reason as Error);
        session.signal.addEventListener("abort", giveUp);
        ask(session.client, { deadline: Date.now() + 2 * ms }).then(resolve, reject);
      });
    } catch (error) {
      if (!isRefusal(error)) this.leave(session, error);
      throw error;
    } finally {
      clearTimeout(timer);
      session.signal.removeEventListener("abort", giveUp);
    }
  }

  leave(session: Session, why: unknown): void {
    const current = this.#current;
    if (session !== current) return;
    this.#current = undefined;
    current.end.abort(why);
    current.client.close();
    try {
      this.#options = optionsOf(this.#settings);
    } catch {
      // A certificate that is being renewed is picked up at a later try.
    }
  }

  close(): void {
    this.#closed = true;
    if (this.#current) this.leave(this.#current, new Error("the store is closed"));
  }
}
