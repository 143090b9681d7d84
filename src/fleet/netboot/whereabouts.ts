import { neighbourAt } from "../../net/neighbours.js";
import type { Reader } from "../../store/table.js";
import { inForce, leaseOf } from "../leases/leases.js";
import { trustedMacsOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";

/** What holds a Run's token goes only to the address that the machine really has. */
export async function isAt(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  mac: string,
  address: string,
): Promise<boolean> {
  const network = registry.networkOf(machine);
  if (!network) return false;
  if (address === machine.presence?.origin) return true;
  if (network.mode === "proxy") {
    // Another server gave the address. Beyond a relay there is no ARP entry, but DHCP showed which one was asked for.
    const neighbour = await neighbourAt(address);
    return neighbour === undefined ? address === machine.address : trustedMacsOf(machine).includes(neighbour);
  }
  const lease = leaseOf(reader, mac, network.subnet.cidr);
  return lease?.ip === address && inForce(lease, registry.clock());
}
