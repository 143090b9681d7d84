import type { Reader } from "../../store/table.js";
import { fixedAddressesOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { leaseOf } from "./leases.js";

/** The address that a machine has or last had, as far as the daemon knows. */
export function addressOf(registry: Registry, reader: Reader, machine: MachineRecord): string | undefined {
  const { presence, address } = machine;
  const fixed = fixedAddressesOf(machine)[0]?.ip;
  if (!presence) return fixed;
  if (registry.networkOf(machine)?.mode === "proxy") return address ?? fixed;
  return leaseOf(reader, presence.mac, presence.subnet)?.ip ?? fixed;
}

/** Until another client's lease on it ends, a machine may lack its fixed address; its config should still name it. */
export function intendedAddressOf(registry: Registry, reader: Reader, machine: MachineRecord): string | undefined {
  return fixedAddressesOf(machine)[0]?.ip ?? addressOf(registry, reader, machine);
}
