import type { Subnet } from "../../net/address.js";
import type { NetworkConfig } from "../../resources/config.js";

/** A network's DHCP options by code, as they go into a reply. */
export interface EncodedOptions {
  readonly host: ReadonlyMap<number, Buffer>;
  /** Those that are safe to give a netboot client. */
  readonly firmware: ReadonlyMap<number, Buffer>;
  /** When a lease ends, and when to renew it. */
  readonly times: ReadonlyMap<number, Buffer>;
}

/** A configured network, with what its interface last said filled in. When that changes, a new object replaces it. */
export interface Network extends Omit<NetworkConfig, "mode"> {
  /** `waiting` until its interface has been seen with an address that fits. Its subnet then holds no host. */
  readonly mode: NetworkConfig["mode"] | "waiting";
  readonly subnet: Subnet;
  /** True if its clients are reached through a relay. */
  readonly relayed: boolean;
  readonly leaseMs: number;
  readonly encoded: EncodedOptions;
  /** Addresses that the range doesn't give out: this host's, and those of the router and the DNS and NTP servers. */
  readonly reserved: ReadonlySet<string>;
}

/** A served interface. */
export interface Link {
  readonly name: string;
  /** The kernel's number for it. */
  readonly index?: number;
  /** The daemon's address on it. */
  readonly address: string;
  readonly mtu: number;
  /** The networks whose requests may arrive by it. */
  readonly networks: readonly Network[];
}
