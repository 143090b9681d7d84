// Each visible tab asks once a second what has changed. That is also the heartbeat, and it holds no connection open.
import type { Changes } from "../../src/resources/event-types.js";
import type { ServerView } from "../../src/resources/server-status.js";
import { call } from "./api.js";
import { status, type News } from "./page.js";

const POLL_TIMEOUT_MS = 5000;
/** For what changes with no commit and no event, such as a lease that runs out or a kernel that is copied in. */
const REFRESH_MS = 30_000;
const SWEEPING = ["fault", "recovered", "reloaded", "daemon", "elected"];

let cursor = "";
let refreshed = 0;
let news = { all: true, macs: new Set<string>(), types: new Set<string>() };

export function markAllChanged(): void {
  news.all = true;
}

/** All since the last call. */
export function takeNews(): News {
  const taken = news;
  news = { all: false, macs: new Set(), types: new Set() };
  return taken;
}

export async function poll(): Promise<void> {
  const ask = <R>(path: string): Promise<R> => call<R>("GET", path, undefined, { timeoutMs: POLL_TIMEOUT_MS });
  const changes = await ask<Changes>(`changes?after=${cursor}`);
  const all =
    changes.all ||
    !status.live ||
    performance.now() - refreshed > REFRESH_MS ||
    changes.types.some((type) => SWEEPING.includes(type));
  if (all) {
    status.server = await ask<ServerView>("server");
    refreshed = performance.now();
    markAllChanged();
  }
  cursor = changes.next;
  for (const mac of changes.macs) news.macs.add(mac);
  for (const type of changes.types) news.types.add(type);
}
