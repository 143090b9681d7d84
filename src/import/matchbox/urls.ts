import { CONFIG_KINDS, type ConfigKind } from "./folder.js";
import { OWN_QUERY } from "./variables.js";

/** The labels that Matchbox's own boot script sends, which say which machine asks. */
export const IDENTITY = ["mac", "uuid", "serial", "hostname", "domain", "arch"];

const PLACEHOLDER = String.raw`\{\{[^}\n]{0,200}\}\}|\$\{[^}\s]{0,50}\}|\$\([^)\n]{0,200}\)`;
const URLS = new RegExp(
  String.raw`https?://((?:${PLACEHOLDER}|[\w.:-]){1,300})/(assets(?![\w.-])|(?:${CONFIG_KINDS.join("|")}|metadata)(?![\w./-]))(\?(?:${PLACEHOLDER}|[\w=&%:.,+@~/$-]){0,2000})?`,
  "g",
);

/** A request to Matchbox for a config. */
export interface Request {
  readonly kind: ConfigKind;
  /** The labels that don't identify the machine, such as os=installed. */
  readonly labels: ReadonlyMap<string, string>;
  /** Which of the machine's own labels it sends. */
  readonly identity: readonly string[];
  /** It repeats the query by which the config that holds it was fetched. */
  readonly forwards: boolean;
}

export interface Rewriter {
  /** The template expression for the URL that takes a request's place. */
  config(request: Request): string;
  /** A URL that is, or may be, Matchbox's stays as it is. */
  left(url: string): void;
}

function requestOf(kind: ConfigKind, query: string): Request {
  const forwards = query.includes(OWN_QUERY);
  const pairs = [...new URLSearchParams(query.replace(new RegExp(PLACEHOLDER, "g"), ""))].map(
    ([key, value]) => [key.toLowerCase(), value] as const,
  );
  const identity = forwards ? IDENTITY : IDENTITY.filter((key) => pairs.some(([given]) => given === key));
  return { kind, labels: new Map(pairs.filter(([key]) => !IDENTITY.includes(key))), identity, forwards };
}

/** The hosts that a text asks for configs. */
export const hostsIn = (text: string): string[] =>
  Array.from(text.matchAll(URLS)).flatMap(([, host = "", path]) => (path === "assets" ? [] : host));

export const hasUrl = (text: string): boolean => text.search(URLS) >= 0;

/** Replaces Matchbox's URLs in a template with Bootsmith's. `hosts` are known to be Matchbox's. */
export function withOurUrls(text: string, hosts: ReadonlySet<string>, rewriter: Rewriter): string {
  return text.replace(URLS, (url, host: string, path: string, query: string | undefined) => {
    const kind = CONFIG_KINDS.find((one) => one === path);
    const isMatchbox = hosts.has(host) || (kind !== undefined && /\{\{|\b(mac|uuid|os)=/.test(url));
    if (isMatchbox && kind) return `{{ ${rewriter.config(requestOf(kind, query ?? ""))} }}`;
    if (isMatchbox && path === "assets") return `{{ $.urls.assets }}${query ?? ""}`;
    rewriter.left(url.replace(/\?.*/s, ""));
    return url;
  });
}
