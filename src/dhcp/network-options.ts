import type { Subnet } from "../net/address.js";
import { milliseconds } from "../text/duration.js";
import type { EncodedOptions } from "../fleet/leases/networks.js";
import type { NetworkConfig } from "../resources/config.js";
import { findOption } from "./option-catalogue.js";
import { encodeValue, withDefaultRoute } from "./option-values.js";
import { addressBytes, MAX_PART, Option, uintBytes, type Options } from "./packet.js";

/** The options that have a field of their own. */
const FIELDS = ["router", "dns", "domain", "mtu", "ntp"] as const;

/** These would send firmware to another server, or netboot a machine that should boot its disk. */
const BOOT_OPTIONS: number[] = [Option.vendorSpecific, Option.vendorClass, Option.tftpServer, Option.bootFile];

/** What a network's fields and its `options` tell a host. `complain` hears of each key of `options` that is wrong. */
export function configuredOptions(config: NetworkConfig, complain: (key: string, message: string) => void): Options {
  const options: Options = new Map();
  const setBy = new Map<number, string>();
  const set = (key: string, value: unknown, origin: string): string | undefined => {
    const option = findOption(key);
    if (typeof option === "string") return option;
    const { code, type } = option;
    const earlier = setBy.get(code);
    if (earlier) return `option ${code} is set already, by ${earlier}`;
    const bytes = encodeValue(type, value);
    if (typeof bytes === "string") return bytes;
    options.set(code, bytes);
    setBy.set(code, origin);
    return undefined;
  };
  // The schema has checked the fields, and one that is absent or an empty list sets nothing.
  for (const field of FIELDS) set(field, config[field], `the network's ${field}`);
  for (const [key, value] of Object.entries(config.options ?? {})) {
    const problem = set(key, value, `"${key}"`);
    if (problem) complain(key, problem);
  }

  // A client that reads classless routes ignores the router option (RFC 3442).
  const router = options.get(Option.router);
  for (const code of [Option.classlessRoutes, Option.microsoftRoutes]) {
    const routes = options.get(code);
    if (routes && router) options.set(code, withDefaultRoute(routes, router));
  }
  return options;
}

/** The routers and the DNS and NTP servers that these options name. */
export function serversIn(options: Options): string[] {
  return [Option.router, Option.dns, Option.ntp].flatMap(
    (code) =>
      options
        .get(code)
        ?.join(".")
        .match(/\d+(\.\d+){3}/g) ?? [],
  );
}

export function encodeOptions(configured: Options, subnet: Subnet, leaseTime: string): EncodedOptions {
  const host: Options = new Map([[Option.subnetMask, addressBytes(subnet.mask)], ...configured]);
  const seconds = (fraction: number): Buffer => uintBytes(Math.floor((milliseconds(leaseTime) / 1000) * fraction), 4);
  return {
    host,
    // iPXE would take the first part of a split option for the whole.
    firmware: new Map([...host].filter(([code, value]) => !BOOT_OPTIONS.includes(code) && value.length <= MAX_PART)),
    // T1 and T2 are at the fractions of RFC 2131 section 4.4.5.
    times: new Map([
      [Option.leaseTime, seconds(1)],
      [Option.renewalTime, seconds(0.5)],
      [Option.rebindingTime, seconds(0.875)],
    ]),
  };
}
