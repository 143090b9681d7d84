import { didYouMean } from "../text/spelling.js";
import { KNOWN_OPTIONS } from "./library.js";
import type { ValueType } from "./option-values.js";

const LIBRARY_TYPES: Partial<Record<string, ValueType>> = {
  IP: "address",
  IPs: "addresses",
  ASCII: "text",
  Bool: "boolean",
  UInt8: "uint8",
  UInt16: "uint16",
  UInt16s: "uint16s",
  UInt32: "uint32",
  Int32: "int32",
};

/** Where the library's type isn't the RFC's, or it has none. */
const CORRECTIONS: [ValueType, number[]][] = [
  ["boolean", [19, 27, 29, 30, 31, 116]],
  ["addressPairs", [21, 33]],
  ["addresses", [45, 68, 138, 150]],
  ["text", [100, 101, 114]],
  ["uint32", [108]],
  ["domains", [119]],
  ["routes", [121, 249]],
  ["untyped", [95]],
];

const TYPES = new Map<number, ValueType>([
  ...KNOWN_OPTIONS.map(({ code, type }) => [code, LIBRARY_TYPES[type] ?? "untyped"] as const),
  ...CORRECTIONS.flatMap(([type, codes]) => codes.map((code) => [code, type] as const)),
]);

/** What ISC dhcpd, Kea and dnsmasq call them. These win: the library gives dnsmasq's name for 121 to 249. */
const ALIASES: Record<number, string> = {
  3: "gateway",
  5: "ien116-name-servers",
  6: "dns-server",
  15: "domain",
  20: "non-local-source-routing",
  22: "max-dgram-reassembly max-datagram-reassembly",
  23: "default-ip-ttl default-ttl",
  26: "mtu",
  27: "all-subnets-local",
  32: "router-solicitation-address router-solicitation",
  35: "arp-timeout",
  37: "default-tcp-ttl",
  42: "ntp",
  43: "vendor-encapsulated-options vendor-encap vendor-specific",
  44: "netbios-name-servers netbios-ns",
  45: "netbios-dd-server netbios-dd",
  46: "netbios-node-type",
  47: "netbios-scope",
  48: "font-servers x-windows-fs",
  49: "x-windows-dm",
  51: "dhcp-lease-time",
  53: "message-type",
  54: "dhcp-server-identifier server-id",
  58: "dhcp-renewal-time t1",
  59: "dhcp-rebinding-time t2",
  60: "vendor-class vendor-class-id",
  61: "dhcp-client-identifier client-id",
  67: "filename",
  70: "pop-server",
  82: "relay-agent-information agent-info",
  100: "pcode posix-timezone",
  101: "tcode tzdb-timezone",
  108: "v6-only-preferred ipv6-only",
  114: "captive-portal v4-captive-portal",
  119: "domain-search",
  121: "classless-static-routes rfc3442-classless-static-routes",
  125: "vivso vendor-id-encap",
  138: "capwap-ac-v4",
  150: "tftp-server-address",
  249: "ms-classless-static-routes",
  252: "wpad-url auto-proxy-config",
};

const NAMES: (readonly [name: string, code: number])[] = [
  ...KNOWN_OPTIONS.flatMap(({ code, names }) => names.map((name) => [name, code] as const)),
  ...Object.entries(ALIASES).flatMap(([code, names]) => names.split(" ").map((name) => [name, Number(code)] as const)),
];

/** Servers disagree on letter case, separators and plurals. */
const plain = (name: string): string =>
  name
    .toLowerCase()
    .replaceAll("+", "plus")
    .replace(/[^a-z0-9]/g, "")
    .replace(/s$/, "");

const CODES = new Map(NAMES.map(([name, code]) => [plain(name), code]));

const RESERVED: [reason: string, codes: number[]][] = [
  ["comes from the network's subnet", [1]],
  ["comes from the network's leaseTime", [51, 58, 59]],
  ["is set by the server itself", [52, 53, 54, 56, 80, 90, 145, 175]],
  ["is the client's or its relay's to send", [50, 55, 57, 61, 77, 81, 82, 93, 94, 97, 118]],
];

function codeOf(key: string): number | string {
  const digits = /^(?:option[-_: ]?)?(\d+)$/i.exec(key.trim())?.[1];
  if (digits !== undefined)
    return Number(digits) >= 1 && Number(digits) <= 254 ? Number(digits) : "codes go from 1 to 254";
  // The library's name for option 5, which nothing has read for decades.
  if (plain(key) === "nameserver") return "is ambiguous: write dns, or 5 for IEN 116 name servers";
  const known = NAMES.map(([name]) => name);
  return CODES.get(plain(key)) ?? `unknown option.${didYouMean(key, known) || " Give its code instead."}`;
}

/** The option that a key of a network's `options` names, or why the user can't set it. */
export function findOption(key: string): { code: number; type: ValueType } | string {
  const code = codeOf(key);
  if (typeof code === "string") return code;
  const [reason] = RESERVED.find(([, codes]) => codes.includes(code)) ?? [];
  return reason ? `option ${code} ${reason}, so it can't be set here` : { code, type: TYPES.get(code) ?? "untyped" };
}
