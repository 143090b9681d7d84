import { milliseconds } from "../text/duration.js";

export interface Request {
  readonly url: string;
  readonly timeout: string;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  /** JSON. */
  readonly body: string;
}

/** Resolves to what `read` makes of the response, or to why there is none. That never quotes the request. */
export async function send<R extends object>(
  { url, timeout, method, headers, body }: Request,
  stop: AbortSignal,
  read: (response: Response) => Promise<R>,
): Promise<R | string> {
  const late = AbortSignal.timeout(milliseconds(timeout));
  try {
    const response = await fetch(url, {
      ...{ method, body, headers: { "content-type": "application/json", ...headers } },
      // The request may hold secrets, which are for this URL alone.
      redirect: "manual",
      signal: AbortSignal.any([late, stop]),
    });
    return await read(response);
  } catch (failure) {
    if (late.aborted) return `didn't answer within ${timeout}`;
    const { code = "the connection failed" } = ((failure as Error).cause ?? {}) as NodeJS.ErrnoException;
    return `couldn't be reached (${code})`;
  }
}

export async function statusOf({ status, body }: Response): Promise<{ status: number }> {
  await body?.cancel();
  return { status };
}

/** Whether asking again is unlikely to help. */
export const isFinal = (status: number): boolean => status < 500 && status !== 408 && status !== 429;
