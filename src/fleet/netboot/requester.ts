import { contains, isLoopback } from "../../net/address.js";
import { neighbourAt } from "../../net/neighbours.js";
import type { Reader } from "../../store/table.js";
import { inForce, leaseOf } from "../leases/leases.js";
import { trustedMacsOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";

export interface Requester {
  readonly mac: string;
  /** The address that it asks from. */
  readonly address: string;
  /** It asks by TFTP for a Raspberry Pi's start files. */
  readonly piRom?: boolean;
}

/** Whether the request comes from the machine's own address. Nothing with a Run's token in it goes to any other. */
export function isFromMachine(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  { mac, address, piRom }: Requester,
): boolean {
  const network = registry.networkOf(machine);
  if (!network) return false;
  if (address === machine.presence?.origin) return true;
  if (network.mode === "proxy") {
    // Another server gave the address. Beyond a relay there is no ARP entry, but DHCP showed which one was asked for.
    const neighbour = neighbourAt(address);
    if (neighbour !== undefined) return trustedMacsOf(machine).includes(neighbour);
    // A Pi's ROM may use the other server's offer without asking for it, and then nothing shows its address.
    const hasNoArp = network.relayed || isLoopback(address);
    return piRom && hasNoArp ? contains(network.subnet, address) : address === machine.address;
  }
  const lease = leaseOf(reader, mac, network.subnet.cidr);
  return lease?.ip === address && inForce(lease, registry.clock());
}
