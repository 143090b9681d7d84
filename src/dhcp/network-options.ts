import { milliseconds } from "../facts/duration.js";
import type { Network } from "../fleet/registry/networks.js";
import { addressBytes, Option, uintBytes, type Options } from "./packet.js";

/** What a network tells every host. */
export function networkOptions({ subnet, router, dns, domain, ntp, mtu }: Network): Options {
  const options: Options = new Map([[Option.subnetMask, addressBytes(subnet.mask)]]);
  if (router) options.set(Option.router, addressBytes(router));
  if (dns?.length) options.set(Option.dns, addressBytes(...dns));
  if (domain) options.set(Option.domain, Buffer.from(domain));
  if (mtu) options.set(Option.mtu, uintBytes(mtu, 2));
  if (ntp?.length) options.set(Option.ntp, addressBytes(...ntp));
  return options;
}

/** The lease time, with T1 and T2 at the fractions of RFC 2131 section 4.4.5. */
export function leaseTimes({ leaseTime }: Network): Options {
  const seconds = (fraction: number): Buffer => uintBytes(Math.floor((milliseconds(leaseTime) / 1000) * fraction), 4);
  return new Map([
    [Option.leaseTime, seconds(1)],
    [Option.renewalTime, seconds(0.5)],
    [Option.rebindingTime, seconds(0.875)],
  ]);
}
