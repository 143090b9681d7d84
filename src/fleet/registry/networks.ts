import type { Subnet } from "../../facts/address.js";
import type { NetworkConfig } from "../../resources/config.js";

/** A configured network, with what its interface says filled in. */
export interface Network extends NetworkConfig {
  readonly subnet: Subnet;
  /** True if its clients are reached through a relay. */
  readonly relayed: boolean;
}

/** A served interface. */
export interface Link {
  readonly name: string;
  /** The daemon's address on it. */
  readonly address: string;
  readonly mtu: number;
  /** The networks whose requests may arrive by it. */
  readonly networks: readonly Network[];
}
