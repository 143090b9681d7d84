import { isIP } from "node:net";
import { z } from "zod";
import { parseRange, parseSubnet } from "../net/address.js";
import * as field from "./fields.js";
import { Limits } from "./limits.js";

const MAX_RANGE = 2 ** 20;

const range = field.text.transform((text, context) => {
  const span = parseRange(text);
  if (!span) context.addIssue(`${JSON.stringify(text)} isn't a range such as 10.0.0.100-10.0.0.200`);
  else if (span.last < span.first) context.addIssue(`${text} ends before it starts`);
  else if (span.last - span.first >= MAX_RANGE) context.addIssue(`${text} is over the limit of ${MAX_RANGE} addresses`);
  return span ?? z.NEVER;
});

const subnet = field.text.transform((text, context) => {
  const parsed = parseSubnet(text);
  if (!parsed) context.addIssue(`${JSON.stringify(text)} isn't a subnet such as 10.0.5.0/24`);
  return parsed ?? z.NEVER;
});

const listen = field.text.transform((text, context) => {
  const [, host = "", port] = /^(?:\[?(.*?)\]?:)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535 || !(host === "" || host === "localhost" || isIP(host))) {
    context.addIssue(`${JSON.stringify(text)} isn't an address and port such as 127.0.0.1:8081`);
  }
  return { host: host || "127.0.0.1", port: Number(port) };
});

/** What only the server that gives the leases can tell a host. */
export const LEASE_FIELDS = ["range", "router", "dns", "domain", "ntp", "mtu", "options"] as const;

const NetworkConfig = z
  .strictObject({
    interface: field.textual(z.string().min(1).max(15)).optional(),
    subnet: subnet.optional(),
    mode: field.word("authoritative", "proxy").default("authoritative"),
    range: range.optional(),
    router: field.address.optional(),
    dns: field.list(field.address).optional(),
    domain: field.name.optional(),
    ntp: field.list(field.address).optional(),
    mtu: z.int().min(576).max(65535).optional(),
    leaseTime: field.duration("2s", "3650d").default("1h"),
    options: z.record(z.string(), z.unknown()).optional().describe("Any DHCP option, by name or code"),
    probe: field.boolean.default(true),
    loader: field.loader.default("ipxe"),
    localBoot: field.localBoot.default("auto"),
    piOfferDelay: field.duration("0s", "10s").default("0s"),
  })
  .superRefine((network, context) => {
    const complain = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    if (!network.interface && !network.subnet)
      complain("interface", "is required, or subnet for a network behind a relay");
    for (const key of LEASE_FIELDS) {
      if (network.mode === "proxy" && network[key])
        complain(key, "has no effect in proxy mode, where another server gives the leases");
    }
  });

const port = (standard: number): z.ZodDefault<z.ZodInt> => z.int().min(0).max(65535).default(standard);

const endpoint = field.text
  .refine((text) => /^https?:\/\/[^/@\s]+:\d+\/?$/i.test(text), {
    error: "must be a URL with a port and no password, such as http://10.0.0.2:2379",
  })
  .transform((text) => text.toLowerCase().replace(/\/$/, ""));

const Etcd = z
  .strictObject({
    endpoints: field.list(endpoint).check(z.minLength(1)),
    prefix: field.textual(z.string().regex(/[^/]/, "must have more than slashes")).default("/bootsmith/"),
    tls: z
      .strictObject({ ca: field.text.optional(), cert: field.text.optional(), key: field.text.optional() })
      .optional(),
    username: field.text.optional(),
    passwordFile: field.text.optional(),
  })
  .superRefine(({ endpoints, tls, username, passwordFile }, context) => {
    const complain = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    const secure = endpoints.filter((url) => url.startsWith("https:")).length;
    if (secure < endpoints.length && (secure > 0 || tls))
      complain("endpoints", "must all be https if one is, or if there is tls");
    if ((tls?.cert === undefined) !== (tls?.key === undefined)) complain("tls", "needs both cert and key, or neither");
    if ((username === undefined) !== (passwordFile === undefined)) complain("username", "and passwordFile go together");
  });
export type EtcdConfig = z.output<typeof Etcd>;

const withEndpoints = (given: unknown): unknown =>
  Array.isArray(given) || typeof given === "string" ? { endpoints: given } : given;

/** Spelt as `URL` does, without a last slash. Undefined unless it is an http or https URL that ends with its path. */
function urlPrefix(text: string): string | undefined {
  if (!/^https?:\/\/[^\s?#]+$/i.test(text) || /%(?![0-9a-f]{2})/i.test(text) || !URL.canParse(text)) return undefined;
  return new URL(text).href.replace(/\/+$/, "");
}

// A mirror's URL isn't quoted, since it may hold a password.
const Mirrors = z.record(z.string(), field.text).transform((given, context) => {
  const mirrors: Record<string, string> = {};
  for (const [key, value] of Object.entries(given)) {
    const complain = (message: string): void => context.addIssue({ code: "custom", path: [key], message });
    const [upstream, mirror] = [urlPrefix(key), urlPrefix(value)];
    if (upstream === undefined)
      complain("isn't the start of an http or https URL, such as http://deb.debian.org/debian");
    else if (mirror === undefined)
      complain("must be an http or https URL, with no query and any password percent-encoded");
    else if (upstream in mirrors) complain("is listed twice");
    else mirrors[upstream] = mirror;
  }
  return mirrors;
});

/** From the start of an upstream URL to what takes its place. Neither ends with a slash. */
export type Mirrors = Readonly<z.output<typeof Mirrors>>;

const fingerprint = field.text
  .transform((text) => text.replaceAll(" ", "").toUpperCase())
  .pipe(
    z
      .string()
      .regex(/^[0-9A-F]{40}$/, "must be a key's whole fingerprint: 40 hex digits, as `gpg --fingerprint` prints them"),
  );

/** For a copy of Debian's archive that a site signs itself. */
const Debian = z.strictObject({
  fingerprints: field.list(fingerprint).default([]),
  keyring: field.text.refine(field.isAbsolutePath, "must be a path that starts with /").optional(),
});

export const Config = z.strictObject({
  data: field.text.default("./data"),
  assets: field.text.default("./assets"),
  discovery: z.strictObject({ build: field.boolean.default(true) }).prefault({}),
  loaders: z.strictObject({ download: field.boolean.default(true) }).prefault({}),
  mirrors: Mirrors.prefault({}),
  debian: Debian.prefault({}),
  enrollment: field.word("open", "approve", "closed").default("open"),
  networks: z.array(NetworkConfig).default([]),
  ports: z
    .strictObject({ dhcp: port(67), pxe: port(4011), tftp: port(69), http: port(8080), nbd: port(10809) })
    .prefault({}),
  admin: z
    .strictObject({
      listen: listen.prefault("127.0.0.1:8081"),
      tls: z.strictObject({ cert: field.text, key: field.text }).optional(),
    })
    .prefault({}),
  store: z.strictObject({ etcd: z.preprocess(withEndpoints, Etcd).optional() }).prefault({}),
  limits: Limits.prefault({}),
  log: z.strictObject({ level: field.word("debug", "info", "warn", "error").default("info") }).prefault({}),
});

export type Config = z.output<typeof Config>;

/** No real machine can boot from a daemon that serves only loopback, so that one fetches nothing from Debian. */
export const servesLan = ({ networks }: Config): boolean =>
  networks.some((network) => network.interface !== undefined && network.interface !== "lo");

export const buildsDiscoveryOs = (config: Config): boolean => config.discovery.build && servesLan(config);

export const downloadsLoaders = (config: Config): boolean => config.loaders.download && servesLan(config);

export type NetworkConfig = Config["networks"][number];
export type Ports = Config["ports"];
