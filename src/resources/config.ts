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
    interface: field
      .textual(z.string().min(1).max(15))
      .optional()
      .describe("The interface to serve. A network behind a relay needs none, and with one is heard only there"),
    subnet: subnet
      .optional()
      .describe("Required behind a relay. Default: the interface's subnet that holds `range`, or else its first"),
    mode: field
      .word("authoritative", "proxy")
      .default("authoritative")
      .describe(
        "`proxy` leaves addresses to another DHCP server, and refuses `range`, `router`, `dns`, `domain`, `ntp`, `mtu` and `options`",
      ),
    range: range
      .optional()
      .describe("The addresses to give out, as `FIRST-LAST`. Without it, only machines with a fixed address get one"),
    router: field.address.optional().describe("The default gateway (option 3)"),
    dns: field.list(field.address).optional().describe("DNS servers (option 6)"),
    domain: field.name.optional().describe("The DNS domain (option 15)"),
    ntp: field.list(field.address).optional().describe("Time servers (option 42)"),
    mtu: z.int().min(576).max(65535).optional().describe("The MTU (option 26)"),
    leaseTime: field
      .duration("2s", "3650d")
      .default("1h")
      .describe("How long a lease lasts. Clients renew after half of it, and rebind after seven eighths"),
    options: z.record(z.string(), z.unknown()).optional().describe("Any DHCP option, by name or code"),
    probe: field.boolean.default(true).describe("Check that an address is unused before offering it"),
    loader: field.loader.default("ipxe"),
    localBoot: field.localBoot.default("auto"),
    piOfferDelay: field
      .duration("0s", "10s")
      .default("0s")
      .describe("Delays offers to a Raspberry Pi 3, which may hang if it is answered within 2 s"),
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
    endpoints: field.list(endpoint).check(z.minLength(1)).describe("The members' URLs, each with a port"),
    prefix: field
      .textual(z.string().regex(/[^/]/, "must have more than slashes"))
      .default("/bootsmith/")
      .describe("The prefix of Bootsmith's keys"),
    tls: z
      .strictObject({
        ca: field.text.optional().describe("The CA to trust. Default: Node's CAs"),
        cert: field.text.optional().describe("A client certificate"),
        key: field.text.optional().describe("That certificate's key"),
      })
      .optional()
      .describe("PEM files for https endpoints"),
    username: field.text.optional().describe("A user who can read and write the prefix"),
    passwordFile: field.text.optional().describe("A file that holds that user's password"),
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
  fingerprints: field.list(fingerprint).default([]).describe("More keys to trust, by their primary fingerprints"),
  keyring: field.text
    .refine(field.isAbsolutePath, "must be a path that starts with /")
    .optional()
    .describe("The absolute path of a file that holds those keys, armored or binary"),
});

export const Config = z.strictObject({
  data: field.text.default("./data").describe("The data folder. It can't be inside `assets`"),
  assets: field.text
    .default("./assets")
    .describe("The folder of kernels and other files, which anybody on a served network can read"),
  discovery: z
    .strictObject({
      build: field.boolean.default(true).describe("Build the discovery OS from Debian's packages when it is needed"),
    })
    .prefault({}),
  loaders: z
    .strictObject({
      download: field.boolean.default(true).describe("Download the boot loaders that are needed and missing"),
    })
    .prefault({}),
  mirrors: Mirrors.prefault({}).describe("Maps the start of an upstream URL to its replacement, for every download"),
  debian: Debian.prefault({}).describe("For a copy of Debian's archive that you sign yourself"),
  enrollment: field
    .word("open", "approve", "closed")
    .default("open")
    .describe(
      "What an unknown machine gets. `open`: the rules run on it. `approve`: it waits for approval. `closed`: no answer",
    ),
  networks: z.array(NetworkConfig).default([]).describe("The networks to serve. At least one must name an interface"),
  ports: z
    .strictObject({
      dhcp: port(67).describe("DHCP's port"),
      pxe: port(4011).describe("The port on which PXE clients ask for their boot file"),
      tftp: port(69).describe("TFTP's port"),
      http: port(8080).describe("The port for scripts, kernels and configs"),
      nbd: port(10809).describe("The port for diskless roots, which is opened when the first is asked for"),
    })
    .prefault({}),
  admin: z
    .strictObject({
      listen: listen
        .prefault("127.0.0.1:8081")
        .describe("The admin API's address and port. A port alone is on loopback"),
      tls: z
        .strictObject({
          cert: field.text.describe("The certificate, followed by its chain"),
          key: field.text.describe("Its key, with no passphrase"),
        })
        .optional()
        .describe("PEM files, with which the admin API speaks only HTTPS"),
    })
    .prefault({}),
  store: z
    .strictObject({
      etcd: z
        .preprocess(withEndpoints, Etcd)
        .optional()
        .describe("Keep the registry in etcd, and not in LMDB. A list stands for `endpoints`"),
    })
    .prefault({}),
  limits: Limits.prefault({}),
  log: z
    .strictObject({
      level: field
        .word("debug", "info", "warn", "error")
        .default("info")
        .describe("The least severe messages that are logged"),
    })
    .prefault({}),
});

export type Config = z.output<typeof Config>;

/** No real machine can boot from a daemon that serves only loopback, so that one fetches nothing from Debian. */
export const servesLan = ({ networks }: Config): boolean =>
  networks.some((network) => network.interface !== undefined && network.interface !== "lo");

export const buildsDiscoveryOs = (config: Config): boolean => config.discovery.build && servesLan(config);

export const downloadsLoaders = (config: Config): boolean => config.loaders.download && servesLan(config);

export type NetworkConfig = Config["networks"][number];
export type Ports = Config["ports"];
