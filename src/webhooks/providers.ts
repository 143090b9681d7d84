import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { dueReleaseNotices, settleReleaseNotice } from "../fleet/claims/release-notices.js";
import { dueCalls, recordReply, type Call, type Reply } from "../fleet/claims/values.js";
import { bindings, type ReleaseNotice } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { MAX_VALUES_BYTES, Values, type Provider } from "../resources/claim.js";
import { isFinal, send, statusOf, type Request } from "./send.js";

const TICK_MS = 250;
const CALLS_PER_PROVIDER = 16;

const Answer = z.object({ values: Values });

const error = (why: string, final: boolean): Reply => ({ kind: "error", why, final });

/** Nothing of the body goes into a message, since it may hold secrets. */
async function replyOf({ status, body }: Response): Promise<Reply> {
  if (status !== 200) {
    await body?.cancel();
    if (status === 202) return { kind: "later" };
    return error(`answered ${status}`, isFinal(status));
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

function requestTo(registry: Registry, provider: Provider, method: string, body: object): Request {
  const token =
    provider.token ??
    registry
      .catalog(registry.db)
      .secrets.get(provider.tokenSecret ?? "")
      ?.trim();
  const headers: Request["headers"] = token ? { authorization: `Bearer ${token}` } : {};
  return { ...provider, method, headers, body: JSON.stringify(body) };
}

async function ask(registry: Registry, call: Call, stop: AbortSignal): Promise<void> {
  const reply = await send(requestTo(registry, call.provider, "POST", call.body()), stop, replyOf);
  if (!stop.aborted) await recordReply(registry, call, typeof reply === "string" ? error(reply, false) : reply);
}

/** Tells a Provider of a release. A refusal counts as delivery, since a webhook needn't take DELETE. */
async function tellOfRelease(registry: Registry, notice: ReleaseNotice, stop: AbortSignal): Promise<void> {
  const provider = registry.catalog(registry.db).providers.get(notice.provider.name) ?? notice.provider;
  const answer = await send(requestTo(registry, provider, "DELETE", notice.body), stop, statusOf);
  const isHeard = (status: number): boolean => status === 501 || (isFinal(status) && status !== 401 && status !== 403);
  const failure =
    typeof answer === "string" ? answer : isHeard(answer.status) ? undefined : `answered ${answer.status}`;
  if (!stop.aborted) await settleReleaseNotice(registry, notice.id, failure);
}

/** Asks Providers for the values that are due, and tells them of releases, until `stop` is aborted. What is due is in the store. */
export async function callWebhooks(registry: Registry, stop: AbortSignal): Promise<void> {
  const flying = new Map<string, { provider: string; done: Promise<void> }>();
  const warn = (what: string, failure: unknown): void => {
    const message = `${what}: ${(failure as Error).message}`;
    if (!registry.db.fault) registry.events.emitThrottled({ type: "error", level: "warn", message });
  };
  const start = (): void => {
    const busy = new Map<string, number>();
    for (const { provider } of flying.values()) busy.set(provider, (busy.get(provider) ?? 0) + 1);
    const launch = (key: string, provider: string, work: () => Promise<void>): void => {
      const count = busy.get(provider) ?? 0;
      if (flying.has(key) || count >= CALLS_PER_PROVIDER) return;
      busy.set(provider, count + 1);
      const done = work()
        .catch(async (failure: unknown) => {
          warn("a webhook's answer can't be kept", failure);
          await sleep(20 * TICK_MS, undefined, { signal: stop }).catch(() => undefined);
        })
        .finally(() => flying.delete(key));
      flying.set(key, { provider, done });
    };
    for (const call of dueCalls(registry)) {
      const { binding, supply, provider } = call;
      launch([binding, supply.name, supply.key, supply.via].join(" "), provider.name, () => ask(registry, call, stop));
    }
    for (const notice of dueReleaseNotices(registry)) {
      // It must not overtake the request that it takes back.
      if ([...flying.keys()].some((key) => key.startsWith(notice.body.binding))) continue;
      launch(notice.id, notice.provider.name, () => tellOfRelease(registry, notice, stop));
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
