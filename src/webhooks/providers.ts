import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { milliseconds } from "../text/duration.js";
import { dueCalls, recordReply, type Call, type Reply } from "../fleet/claims/values.js";
import { bindings } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { MAX_VALUES_BYTES, Values } from "../resources/claim.js";

const TICK_MS = 250;
const CALLS_PER_PROVIDER = 16;

const Answer = z.object({ values: Values });

const error = (why: string, final: boolean): Reply => ({ kind: "error", why, final });

/** Nothing of the body goes into a message, since it may hold secrets. */
async function replyOf({ status, body }: Response): Promise<Reply> {
  if (status !== 200) {
    await body?.cancel();
    if (status === 202) return { kind: "later" };
    return error(`answered ${status}`, status < 500 && status !== 408 && status !== 429);
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    if ((size += chunk.length) > MAX_VALUES_BYTES) return error("answered with more than the limit of 1 MiB", true);
    chunks.push(chunk);
  }
  try {
    return { kind: "values", ...Answer.parse(JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)))) };
  } catch {
    return error('answered 200, but not with JSON such as { "values": {} }, nested at most 64 deep', true);
  }
}

async function ask(call: Call, stop: AbortSignal): Promise<Reply> {
  const { url, token, timeout } = call.provider;
  const late = AbortSignal.timeout(milliseconds(timeout));
  try {
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
      body: JSON.stringify(call.body()),
      // The token and the machine's facts are for this URL alone.
      redirect: "manual",
      signal: AbortSignal.any([late, stop]),
    });
    return await replyOf(response);
  } catch (failure) {
    if (late.aborted) return error(`didn't answer within ${timeout}`, false);
    const { code = "the connection failed" } = ((failure as Error).cause ?? {}) as NodeJS.ErrnoException;
    return error(`couldn't be reached (${code})`, false);
  }
}

/** Asks Providers for the values that are due, until `stop` is aborted. What is due is in the store. */
export async function callWebhooks(registry: Registry, stop: AbortSignal): Promise<void> {
  const flying = new Map<string, { provider: string; done: Promise<void> }>();
  const warn = (what: string, failure: unknown): void => {
    const message = `${what}: ${(failure as Error).message}`;
    if (!registry.db.fault) registry.events.emitSparingly({ type: "error", level: "warn", message });
  };
  const start = (): void => {
    const busy = new Map<string, number>();
    for (const { provider } of flying.values()) busy.set(provider, (busy.get(provider) ?? 0) + 1);
    for (const call of dueCalls(registry)) {
      const { binding, supply, provider } = call;
      const key = [binding, supply.name, supply.key, supply.via].join(" ");
      const count = busy.get(provider.name) ?? 0;
      if (flying.has(key) || count >= CALLS_PER_PROVIDER) continue;
      busy.set(provider.name, count + 1);
      const done = ask(call, stop)
        .then((reply) => (stop.aborted ? undefined : recordReply(registry, call, reply)))
        .catch(async (failure: unknown) => {
          warn("a webhook's answer can't be kept", failure);
          await sleep(20 * TICK_MS, undefined, { signal: stop }).catch(() => undefined);
        })
        .finally(() => flying.delete(key));
      flying.set(key, { provider: provider.name, done });
    }
  };
  let wake = (): void => undefined;
  registry.db.watch(bindings, () => wake());
  while (!stop.aborted) {
    try {
      // A webhook may spend something on each answer, so none is asked for that couldn't be kept.
      if (!registry.db.fault && registry.election.leads) start();
    } catch (failure) {
      warn("webhooks can't be called", failure);
    }
    await Promise.race([sleep(TICK_MS), new Promise<void>((resolve) => (wake = resolve)).then(() => sleep(10))]);
  }
  await Promise.all(Array.from(flying.values(), ({ done }) => done));
}
