// Tells Webhooks of events, in the form of standardwebhooks.com.
import { createHmac, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { definitionId, definitions } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { fitsType, type Event } from "../resources/event-types.js";
import type { Webhook } from "../resources/webhook.js";
import { isFinal, send, statusOf } from "./send.js";

const MAX_WAITING = 10_000;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
/** These tries take about an hour. */
const TRIES = 65;
const KEY_PREFIX = "whsec_";
const PREFIX = definitionId({ kind: "Webhook", name: "" });

function signed(secret: string, id: string, body: string): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const key = secret.startsWith(KEY_PREFIX) ? Buffer.from(secret.slice(KEY_PREFIX.length), "base64") : secret;
  const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
  return { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": `v1,${signature}` };
}

/** Each Webhook gets its events in order, one at a time. Those that wait are in memory. */
export class EventWebhooks {
  readonly #waiting = new Map<string, Event[]>();
  readonly #working = new Set<Promise<void>>();
  readonly #stop = new AbortController();
  readonly #unlisten: () => void;
  #webhooks: readonly Webhook[];

  constructor(private readonly registry: Registry) {
    const { db, events } = registry;
    const stored = (): Webhook[] =>
      Array.from(db.list(definitions, { prefix: PREFIX }), ({ resource }) => resource as Webhook);
    this.#webhooks = stored();
    // Kept here, since the store may be unreadable just when there is an event to tell of.
    db.watch(definitions, (id, record) => {
      if (!id.startsWith(PREFIX)) return;
      const others = this.#webhooks.filter((webhook) => definitionId(webhook) !== id);
      this.#webhooks = record ? [...others, record.resource as Webhook] : others;
    });
    this.#unlisten = events.listen((event) => {
      // It would be told that it can't be told.
      if (event.type === "webhook-failed") return;
      for (const { name, events: patterns } of this.#webhooks)
        if (patterns.some((pattern) => fitsType(pattern, event.type))) this.#add(name, event);
    });
  }

  async stop(): Promise<void> {
    this.#unlisten();
    this.#stop.abort();
    await Promise.all(this.#working);
  }

  #add(name: string, event: Event): void {
    const queue = this.#waiting.get(name);
    if (queue && queue.length >= MAX_WAITING)
      return this.#warn(name, `is ${MAX_WAITING} events behind, so new ones are dropped`);
    if (queue) return void queue.push(event);
    const fresh = [event];
    this.#waiting.set(name, fresh);
    const working = this.#drain(name, fresh).finally(() => this.#working.delete(working));
    this.#working.add(working);
  }

  async #drain(name: string, queue: Event[]): Promise<void> {
    const { signal } = this.#stop;
    for (let event = queue.shift(); event && !signal.aborted; event = queue.shift()) {
      const id = `msg_${randomUUID()}`;
      for (let tries = 1; ; tries++) {
        const failure = await this.#deliver(name, id, event).catch(() => ({
          why: "can't be signed just now",
          final: false,
        }));
        if (!failure || this.#stop.signal.aborted) break;
        const givesUp = failure.final || tries === TRIES;
        this.#warn(name, `${failure.why}; ${givesUp ? "the event is dropped" : "it will be tried again"}`);
        const pause = Math.min(FIRST_PAUSE_MS * 2 ** (tries - 1), LONGEST_PAUSE_MS);
        if (givesUp || !(await sleep(pause, true, { signal }).catch(() => false))) break;
      }
    }
    this.#waiting.delete(name);
  }

  /** Sends with the Webhook as it is now, so that a corrected URL gets the events that are waiting. */
  async #deliver(name: string, id: string, event: Event): Promise<{ why: string; final: boolean } | undefined> {
    const webhook = this.#webhooks.find((one) => one.name === name);
    const secret = this.registry.catalog(this.registry.db).secrets.get(webhook?.signingSecret ?? "");
    if (!webhook || secret === undefined) return undefined;
    const body = JSON.stringify({ type: event.type, timestamp: event.time, data: event });
    const request = { ...webhook, method: "POST", headers: signed(secret, id, body), body };
    const answer = await send(request, this.#stop.signal, statusOf);
    if (typeof answer === "string") return { why: answer, final: false };
    return answer.status < 300 ? undefined : { why: `answered ${answer.status}`, final: isFinal(answer.status) };
  }

  #warn(name: string, message: string): void {
    this.registry.events.emitThrottled({
      type: "webhook-failed",
      level: "warn",
      message: `Webhook "${name}" ${message}`,
    });
  }
}
