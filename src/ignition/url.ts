import { BAD_ESCAPE } from "./data-url.js";

export interface Url {
  /** In lower case. */
  scheme: string;
  host: string;
  path: string;
  query: string;
}

const PARTS = /^([a-z][a-z\d+.-]*):(?:\/\/([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/is;
const USER = /^[\w.:~!$&'()*+,;=%@-]*$/;
const HOST_AND_PORT = /^(\[[\w:.%-]+\]|[\w.~!$&'()*+,;=<>"\u0080-\uffff-]*)(?::\d*)?$/;

/**
 * Splits an absolute URL as Ignition's Go parser does. Node's own parser won't do: it repairs spaces, line breaks and
 * stray percent signs that make Ignition refuse the config.
 */
export function parseUrl(text: string): Url | undefined {
  if (/[^ -~\u0080-\uffff]/.test(text)) return undefined;
  const [, scheme, authority = "", path = "", query = "", fragment = ""] = PARTS.exec(text) ?? [];
  const at = authority.lastIndexOf("@");
  const user = authority.slice(0, Math.max(at, 0));
  const host = HOST_AND_PORT.exec(authority.slice(at + 1))?.[1];
  if (scheme === undefined || host === undefined || !USER.test(user)) return undefined;
  if ([authority, path.startsWith("/") ? path : "", fragment].some((part) => BAD_ESCAPE.test(part))) return undefined;
  return { scheme: scheme.toLowerCase(), host, path, query };
}

export function isHttp(url: Url | undefined): url is Url {
  return url?.scheme === "http" || url?.scheme === "https";
}
