import { currentToken } from "./session.js";

const TIMEOUT_MS = 30_000;

/** `status` is 0 if no answer came. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface CallOptions {
  readonly headers?: Record<string, string>;
  readonly timeoutMs?: number;
}

/** `path` is under /api/v1, and `body` is sent as JSON. */
export async function call<R>(method: string, path: string, body?: unknown, options: CallOptions = {}): Promise<R> {
  const token = currentToken() ?? "";
  // A header can't hold every text that may be pasted.
  if (!/^[!-~]+$/.test(token)) throw new ApiError(401, "that isn't a token");
  let response: Response;
  let answer: unknown;
  try {
    response = await fetch(`api/v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, ...options.headers },
      body: JSON.stringify(body),
      // Or the browser would have a request wait for another tab's of the same address.
      cache: "no-store",
      signal: AbortSignal.timeout(options.timeoutMs ?? TIMEOUT_MS),
    });
    answer = await response.json();
  } catch {
    const doubt = method === "GET" ? "" : " It may have done this all the same, or may still.";
    throw new ApiError(0, `The daemon doesn't answer.${doubt}`);
  }
  if (!response.ok)
    throw new ApiError(response.status, (answer as { message?: string }).message ?? response.statusText);
  return answer as R;
}

export const get = <R>(path: string): Promise<R> => call<R>("GET", path);

/** Undefined if there is no such thing. */
export const find = <R>(path: string): Promise<R | undefined> =>
  get<R>(path).catch((error: unknown) => {
    if (error instanceof ApiError && error.status === 404) return undefined;
    throw error;
  });

/** Each page's items, as they arrive. `path` may have a query. */
export async function* pages<R>(path: string): AsyncGenerator<R[]> {
  for (let query = ""; ;) {
    const { items, next } = await get<{ items: R[]; next?: string }>(path + query);
    yield items;
    if (next === undefined) return;
    query = `${path.includes("?") ? "&" : "?"}after=${encodeURIComponent(next)}`;
  }
}

export async function getAll<R>(path: string): Promise<R[]> {
  const all: R[] = [];
  for await (const items of pages<R>(path)) all.push(...items);
  return all;
}
