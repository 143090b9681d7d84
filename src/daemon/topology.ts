import { isDeepStrictEqual } from "node:util";
import { configuredOptions, encodeOptions, serversIn } from "../dhcp/network-options.js";
import { contains, isLoopback, NO_ADDRESS, parseSubnet, toAddress, type Span, type Subnet } from "../net/address.js";
import { milliseconds } from "../text/duration.js";
import type { Link, Network } from "../fleet/leases/networks.js";
import type { NetworkConfig } from "../resources/config.js";
import type { Problem } from "../documents/problems.js";
import { indexOf, listInterfaces, mtuOf, type Interface } from "../net/libc.js";

export interface Topology {
  readonly configs: readonly NetworkConfig[];
  /** One for each of `configs`. */
  readonly networks: readonly Network[];
  /** The interfaces that have an address to serve from. One that is down keeps its sockets, and its transfers. */
  readonly links: readonly Link[];
  /** By interface: why it isn't served. */
  readonly faults: ReadonlyMap<string, string>;
}

/** What the host says of its interfaces. */
export interface Host {
  readonly interfaces: ReadonlyMap<string, Interface>;
  mtu(name: string): number;
  index?(name: string): number;
}

/** Binding to an interface needs Linux. Elsewhere only loopback is offered, for the demo. */
export function thisHost(): Host {
  if (process.platform === "linux") return { interfaces: listInterfaces(), mtu: mtuOf, index: indexOf };
  return { interfaces: new Map([["lo", { up: true, addresses: ["127.0.0.1/8"] }]]), mtu: () => 1500 };
}

type Complain = (field: string, message: string) => null;

interface Placed {
  readonly subnet: Subnet;
  readonly relayed: boolean;
  /** The daemon's address on the network's interface, if it names one. */
  readonly address?: string;
}

const NOWHERE: Subnet = { first: 0, last: 0, cidr: `${NO_ADDRESS}/32`, mask: "255.255.255.255" };

const addressOf = (cidr: string): string => cidr.replace(/\/.*/, "");

const overlap = (a: Span, b: Span): boolean => a.first <= b.last && b.first <= a.last;

/** Why an interface carries nothing just now. */
function whyUnusable(name: string, host: Host): string | undefined {
  const found = host.interfaces.get(name);
  if (!found) return `there is no interface ${name}. Use one of: ${[...host.interfaces.keys()].join(", ")}`;
  if (!found.up) return `${name} is down. Bring it up with \`ip link set ${name} up\``;
  if (found.addresses.length === 0)
    return `${name} has no IPv4 address. Give it one, as in \`ip address add 10.0.0.1/24 dev ${name}\``;
  return undefined;
}

function addressesOn(name: string, host: Host): { address: string; subnet: Subnet }[] {
  return (host.interfaces.get(name)?.addresses ?? []).flatMap((cidr) => {
    const subnet = parseSubnet(cidr);
    return subnet ? { address: addressOf(cidr), subnet } : [];
  });
}

function place(config: NetworkConfig, host: Host, complain: Complain): Placed | null {
  const { subnet, range } = config;
  if (config.interface === undefined) return subnet ? { subnet, relayed: true } : null;
  const own = addressesOn(config.interface, host);
  const wanted = subnet ?? range;
  const local = own.find((candidate) => !wanted || overlap(candidate.subnet, wanted));
  const chosen = local ?? own[0];
  if (!chosen) return null;
  if (subnet && local && subnet.cidr !== local.subnet.cidr)
    return complain("subnet", `${config.interface} is on ${local.subnet.cidr}, not ${subnet.cidr}`);
  return { subnet: subnet ?? chosen.subnet, relayed: subnet !== undefined && !local, address: chosen.address };
}

function fits(network: Network, earlier: readonly Network[], complain: Complain): boolean {
  const misfits: [field: string, message: string][] = [];
  const { subnet, range, router, relayed } = network;
  const where = relayed ? subnet.cidr : `${subnet.cidr}, the subnet of ${network.interface ?? ""}`;
  if (range && (range.first < subnet.first || range.last > subnet.last)) {
    misfits.push(["range", `${toAddress(range.first)}-${toAddress(range.last)} isn't inside ${where}`]);
  }
  if (router && !contains(subnet, router)) misfits.push(["router", `${router} isn't inside ${where}`]);
  const twice = earlier.find((other) => !relayed && !other.relayed && other.interface === network.interface);
  const rival = earlier.find((other) => overlap(other.subnet, subnet));
  if (twice) misfits.push(["interface", `${network.interface ?? ""} already has a network, ${twice.subnet.cidr}`]);
  else if (rival)
    misfits.push([relayed ? "subnet" : "interface", `${subnet.cidr} overlaps another network, ${rival.subnet.cidr}`]);
  for (const [field, message] of misfits) complain(field, message);
  return misfits.length === 0;
}

function linksOf(placed: readonly { network: Network; address?: string }[], host: Host): Link[] {
  const links = new Map<string, Link>();
  // An interface's own network gives its address, if it has one.
  for (const { network, address } of placed.toSorted((a, b) => Number(b.network.relayed) - Number(a.network.relayed))) {
    const name = network.interface;
    if (name === undefined || address === undefined) continue;
    const networks = placed.map((other) => other.network).filter((other) => (other.interface ?? name) === name);
    links.set(name, { name, index: host.index?.(name), address, mtu: host.mtu(name), networks });
  }
  return [...links.values()];
}

function askForInterface(host: Host): Problem {
  const usable = [...host.interfaces].filter(([, { addresses }]) => addresses.some((cidr) => !isLoopback(cidr)));
  const names = usable.map(([name, { addresses }]) => `${name} (${addresses.join(", ")})`).join(", ");
  return {
    path: [],
    message: `name the interface to serve, with --interface or under networks in a --config file. There are: ${names || "none"}`,
  };
}

export interface TopologyOptions {
  /** True if it is no problem that this interface is absent, down or without an address. */
  readonly mayWaitFor?: (name: string) => boolean;
  /** The networks as a running daemon has them. One that can't be served now keeps the subnet that it had. */
  readonly before?: readonly (Network | undefined)[];
}

/** Matches the configured networks to the host's interfaces. What doesn't fit goes to `problems`, and isn't served. */
export function resolveTopology(
  configs: readonly NetworkConfig[],
  host: Host,
  problems: Problem[],
  { mayWaitFor, before = [] }: TopologyOptions = {},
): Topology {
  const faults = new Map<string, string>();
  const own = [...host.interfaces.values()].flatMap(({ addresses }) => addresses.map(addressOf));
  const candidates = configs.map((config, index) => {
    const { interface: name, leaseTime } = config;
    const fault = (message: string): void => {
      if (name !== undefined && !faults.has(name)) faults.set(name, message);
    };
    const complain: Complain = (field, message) => {
      problems.push({ path: ["networks", index, field], message });
      fault(`networks[${index}].${field} doesn't fit ${name ?? ""}, so that network isn't served: ${message}`);
      return null;
    };
    const trouble = name && whyUnusable(name, host);
    if (trouble && mayWaitFor?.(name)) fault(`waiting for ${name}: ${trouble}`);
    else if (trouble) complain("interface", trouble);
    else if (name && host.interfaces.get(name)?.carrier === false)
      fault(`waiting for ${name}: it has no carrier. Check its cable, or if it is a bridge, start a guest`);

    const found = place(config, host, complain);
    const options = configuredOptions(config, (key, message) =>
      problems.push({ path: ["networks", index, "options", key], message }),
    );
    const reserved = new Set([...own, ...serversIn(options)]);
    const at = ({ subnet, relayed }: Placed): Network => {
      const encoded = encodeOptions(options, subnet, leaseTime);
      return { ...config, subnet, relayed, leaseMs: milliseconds(leaseTime), encoded, reserved };
    };
    const waiting: Network = { ...at({ subnet: NOWHERE, relayed: false }), mode: "waiting" };
    const last = before[index];
    const stays = found !== null && found.subnet.cidr === last?.subnet.cidr;
    // The interface has left the subnet. Treating the network as relayed would leave its clients unanswered.
    const hasLeftSubnet = stays && found.relayed && !last.relayed;
    if (hasLeftSubnet) fault(`waiting for ${name ?? ""}: it no longer has an address in ${found.subnet.cidr}`);
    const fresh = found && !hasLeftSubnet ? at(found) : undefined;
    // Address pools are keyed by the Network object, so an unchanged network keeps its object.
    const network = fresh && isDeepStrictEqual(fresh, last) ? last : fresh;
    return { network, address: found?.address, stays, complain, last, waiting };
  });
  if (!configs.some((config) => config.interface)) problems.push(askForInterface(host));

  // Of two networks that overlap, the one that was served already goes on.
  const fitting: Network[] = [];
  for (const { network, complain } of candidates.toSorted((a, b) => Number(b.stays) - Number(a.stays)))
    if (network && fits(network, fitting, complain)) fitting.push(network);
  const placed = candidates.flatMap(({ network, address }) =>
    network && fitting.includes(network) ? { network, address } : [],
  );
  const networks = candidates.map(({ network, last, waiting }) => {
    if (network && fitting.includes(network)) return network;
    // A network that can't be served keeps its old subnet, where its machines, leases and claims still are.
    return last && !fitting.some(({ subnet }) => overlap(subnet, last.subnet)) ? last : waiting;
  });
  return { configs, networks, links: linksOf(placed, host), faults };
}
