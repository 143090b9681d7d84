// Who has this address?
import { contains, toNumber } from "../../net/address.js";
import type { Interruptible } from "../../net/slices.js";
import type { AddressUse } from "../../resources/surveys.js";
import type { Leases } from "../leases/leases.js";
import type { Network } from "../leases/networks.js";
import { bootMacOf, daemonAddresses, fixedAddressesOf, leaseId, leases, machines } from "../records/index.js";
import type { MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { everyMachine } from "./every-machine.js";
import { leaseView } from "./status.js";

type Verdict = Pick<AddressUse, "state" | "message" | "machine" | "mac">;

const who = ({ machine, mac = "" }: Pick<Verdict, "machine" | "mac">): string =>
  machine === undefined ? mac : `${machine} (${mac})`;

/** Another server gives it out, so all that is known is which machine last netbooted with it. */
function* onProxyNetwork({ db }: Registry, address: string): Interruptible<Verdict> {
  let last: MachineRecord | undefined;
  for (const machine of everyMachine(db)) {
    if (machine.address === address && (machine.lastSeen ?? 0) >= (last?.lastSeen ?? 0)) last = machine;
    yield;
  }
  const user = last && { machine: last.spec.name, mac: bootMacOf(last) };
  const seen = user ? `, and ${who(user)} was last seen with it` : "";
  return { state: "Unmanaged", message: `another DHCP server gives out this network's addresses${seen}`, ...user };
}

/** Why the range never gives out an address of its network. */
function barred({ subnet, range, reserved }: Network, address: string): Verdict | undefined {
  const value = toNumber(address);
  if (value === subnet.first || value === subnet.last)
    return { state: "Reserved", message: `it isn't a host's address in ${subnet.cidr}` };
  if (reserved.has(address)) return { state: "Reserved", message: "it is the router's, or a DNS or NTP server's" };
  if (range && contains(range, address)) return undefined;
  return { state: "Unmanaged", message: `it is in ${subnet.cidr}, but outside the range that is given out` };
}

/** Whoever is using it comes before whoever is meant to. */
export function* addressUse(registry: Registry, pool: Leases, address: string): Interruptible<AddressUse> {
  const { db } = registry;
  const network = registry.networkAt(address);
  const record = db.get(leases, leaseId(address));
  const lease = record && leaseView(registry, record);
  const holder = { machine: lease?.status.machine, mac: lease?.mac };
  const owner = db.find(machines, "ip", address);
  const fixedFor = owner?.spec.name;
  const answer = (verdict: Verdict): AddressUse => ({
    ...{ address, subnet: network?.subnet.cidr, fixedFor, lease },
    ...verdict,
  });

  if (registry.isOurs(address)) return answer({ state: "Server", message: "it is the server's own" });
  const meant = fixedFor === undefined ? "" : `; it is the fixed address of ${fixedFor}`;
  if (lease?.status.state === "Active")
    return answer({ state: "Leased", message: `it is leased to ${who(holder)}${meant}`, ...holder });
  if (lease?.status.state === "Declined")
    return answer({ state: "Declined", message: `an unknown host uses it, so ${who(holder)} declined it${meant}` });
  if (owner) {
    const fixed = { machine: fixedFor, mac: fixedAddressesOf(owner).find(({ ip }) => ip === address)?.mac };
    return answer({ state: "Fixed", message: `it is the fixed address of ${who(fixed)}, and isn't leased`, ...fixed });
  }
  if (db.shared && db.get(daemonAddresses, address))
    return answer({ state: "Server", message: "it belongs to a daemon that is stopped" });
  if (!network) return answer({ state: "Outside", message: "it is in no network that this daemon serves" });
  if (network.mode === "proxy") return answer(yield* onProxyNetwork(registry, address));

  const hold = pool.heldFor(address);
  const mac = hold?.mac;
  if (mac !== undefined) {
    const client = { machine: db.find(machines, "mac", mac)?.spec.name, mac };
    return answer({ state: "Offered", message: `it is on offer to ${who(client)}`, ...client });
  }
  if (hold) return answer({ state: "Declined", message: "an unknown host answered a probe, so it is set aside" });
  const bar = barred(network, address);
  if (bar) return answer(bar);
  // Whoever declined it never had it.
  if (!record || record.state === "Declined") return answer({ state: "Free", message: "it is free" });
  const end = record.state === "Released" ? `${who(holder)} released it` : `the lease of ${who(holder)} has expired`;
  return answer({ state: "Expired", message: `it is free: ${end}`, ...holder });
}
