import { contains, toAddress, toNumber } from "../../net/address.js";
import type { PoolUse } from "../../resources/address-status.js";
import type { Reader } from "../../store/table.js";
import {
  ANYWHERE,
  daemonAddresses,
  fixedAddressesOf,
  holderKey,
  isStranger,
  leaseId,
  leases,
  machines,
  trustedMacsOf,
} from "../records/index.js";
import type { LeaseRecord, MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import type { Network } from "./networks.js";
import { Pool } from "./pool.js";

const OFFER_MS = 30_000;
const SET_ASIDE_MS = 600_000;

export interface Offer {
  readonly address: string;
  /** The address is neither the client's own nor on offer to it, so somebody else may be using it. */
  readonly fresh: boolean;
  /** The MAC of its last lease. */
  readonly lastHolder?: string;
}

/** `selecting`: the client took our offer. `confirming`: it believes that it has the address. `unasked`: it will just use it. */
export type Stage = "selecting" | "confirming" | "unasked";

export type Granted = { kind: "ack" } | { kind: "nak"; reason: string } | { kind: "ignore"; reason: string };

/**
 * Keeps an address out of the pool for a while, in memory only: it is on offer to `holder`, or an unknown host has it.
 */
interface Hold {
  readonly holder?: string;
  readonly until: number;
}

/** The address that a MAC holds, or last held, in a subnet. */
export function leaseOf(reader: Reader, mac: string, subnet: string): LeaseRecord | undefined {
  return reader.find(leases, "holder", holderKey(mac, subnet));
}

export const inForce = (lease: LeaseRecord, now: number): boolean => lease.state !== "Released" && lease.expires > now;

export const noAddressIn = ({ range, subnet }: Network): string =>
  range
    ? `no address is free in the range of ${subnet.cidr}`
    : `${subnet.cidr} has no range, and this MAC no fixed address`;

const isKnown = (machine: MachineRecord | undefined): boolean => machine !== undefined && !isStranger(machine);

/** Decides who gets which address. Leases are keyed on the MAC, since a machine's client id changes as it boots. */
export class Leases {
  readonly #registry: Registry;
  readonly #pools = new Map<Network, Pool>();
  /** By subnet: how many known machines depend on its range. */
  readonly #pooled = new Map<string, number>();
  readonly #holds = new Map<string, Hold>();
  /** By holder: the address that it was offered. */
  readonly #offers = new Map<string, string>();

  constructor(registry: Registry) {
    this.#registry = registry;
    const { db, settings } = registry;
    this.#pooled.set(ANYWHERE, db.countIndex(machines, "pooled", ANYWHERE));
    // Build the pools now, so that no packet waits for one.
    for (const network of settings.networks) this.#poolOf(network);
    db.watchIndex(machines, "ip", (address) => this.#fixedChanged(address));
    db.watchIndex(machines, "pooled", (value, entered) => this.#pooledChanged(value, entered));
    db.watch(leases, (id, lease) => this.#note(id, lease));
  }

  /** Chooses an address and holds it for a while. Undefined if the pool is full. */
  offer(network: Network, mac: string, requested?: string): Offer | undefined {
    const { db } = this.#registry;
    const holder = holderKey(mac, network.subnet.cidr);
    const { address, own, known } = this.#choose(network, mac, requested);
    if (address === undefined || !(known || this.#allowsStranger(network, address))) return undefined;
    const fresh = !own && this.#holdOn(address)?.holder !== holder;
    this.#holdFor(holder, address, known);
    return { address, fresh, lastHolder: network.probe ? db.get(leases, leaseId(address))?.mac : undefined };
  }

  /** Why a DISCOVER from this MAC would get no offer now. Nothing is held for it. */
  whyNone(network: Network, mac: string): string | undefined {
    const { address, known } = this.#choose(network, mac, undefined);
    return address !== undefined && (known || this.#allowsStranger(network, address))
      ? undefined
      : noAddressIn(network);
  }

  use(): PoolUse[] {
    const { settings, clock } = this.#registry;
    return settings.networks.map((network) => {
      const { subnet, interface: name, mode, range } = network;
      const addresses = mode === "authoritative" ? this.#poolOf(network)?.use(clock()) : undefined;
      const span = range && `${toAddress(range.first)}-${toAddress(range.last)}`;
      return { subnet: subnet.cidr, interface: name, mode, range: span, addresses };
    });
  }

  /** `own`: it is the MAC's fixed address, or its last. */
  #choose(network: Network, mac: string, requested?: string): { address?: string; own: boolean; known: boolean } {
    const { db } = this.#registry;
    const holder = holderKey(mac, network.subnet.cidr);
    const machine = db.find(machines, "mac", mac);
    const fixed = this.#fixedAddress(db, network, mac, machine);
    const last = db.find(leases, "holder", holder)?.ip;
    const address =
      [fixed, last, this.#offers.get(holder), requested].find(
        (wanted) => wanted && !this.#obstacle(db, network, mac, wanted),
      ) ?? this.#pick(network, mac);
    return { address, own: address === fixed || address === last, known: isKnown(machine) };
  }

  /** Frees what was offered to this client. */
  withdraw(network: Network, mac: string): void {
    this.#withdraw(holderKey(mac, network.subnet.cidr));
  }

  #withdraw(holder: string): void {
    const address = this.#offers.get(holder);
    if (address !== undefined) this.#hold(address, undefined);
  }

  /** Defined while the address is held: with `mac` if it is on offer, and without if it is set aside. */
  heldFor(address: string): { mac?: string } | undefined {
    const hold = this.#holdOn(address);
    return hold && { mac: hold.holder?.split("/")[0] };
  }

  /** Keeps an address that answered a probe out of the pool for a while. */
  setAside(address: string): void {
    this.#markKnown(address, false);
    this.#hold(address, { until: this.#registry.clock() + SET_ASIDE_MS });
  }

  /** Resolves to `ack` only once the lease is on disk. */
  async grant(network: Network, mac: string, address: string, stage: Stage, netboot = false): Promise<Granted> {
    const { db, clock, events } = this.#registry;
    const subnet = network.subnet.cidr;
    const holder = holderKey(mac, subnet);
    const granted = await db.transact((tx): Granted => {
      const own = tx.find(leases, "holder", holder);
      const machine = tx.find(machines, "mac", mac);
      const refusal = this.#refusal(tx, network, mac, address, stage, own, machine);
      if (refusal) return refusal;
      const known = isKnown(machine) || undefined;
      if (!known && !this.#allowsStranger(network, address))
        return { kind: "nak", reason: `${address} is kept for known machines` };
      // Reads don't see this commit while it is in flight, and the client may have no offer that covers it.
      this.#holdFor(holder, address, Boolean(known));
      if (own && own.ip !== address) tx.delete(leases, own.id);
      const expires = clock() + network.leaseMs;
      tx.put(leases, {
        id: leaseId(address),
        ip: address,
        mac,
        subnet,
        state: "Active",
        expires,
        known,
        netboot: netboot || undefined,
      });
      if (own?.ip !== address || !inForce(own, clock())) {
        tx.afterCommit(() => events.emit({ type: "leased", mac, message: `leased ${address}` }));
      }
      return { kind: "ack" };
    });
    if (granted.kind === "ack") this.#withdraw(holder);
    return granted;
  }

  /** Ends a lease at its holder's word. A declined address is in use by somebody else, and is set aside. */
  end(mac: string, address: string, state: "Released" | "Declined"): Promise<boolean> {
    const { db, clock, events } = this.#registry;
    return db.transact((tx) => {
      const lease = tx.get(leases, leaseId(address));
      if (lease?.mac !== mac || lease.state !== "Active") return false;
      const declined = state === "Declined";
      tx.put(leases, { ...lease, state, expires: clock() + (declined ? SET_ASIDE_MS : 0), known: undefined });
      tx.afterCommit(() => this.#markKnown(address, false));
      const message = declined ? `found ${address} in use by another host; it is set aside` : `released ${address}`;
      tx.afterCommit(() =>
        events.emit({ type: declined ? "declined" : "released", level: declined ? "warn" : "info", mac, message }),
      );
      return true;
    });
  }

  // RFC 2131 section 4.3.2.
  #refusal(
    reader: Reader,
    network: Network,
    mac: string,
    address: string,
    stage: Stage,
    own: LeaseRecord | undefined,
    machine: MachineRecord | undefined,
  ): Granted | undefined {
    const nak = (reason: string): Granted => ({ kind: "nak", reason });
    if (!contains(network.subnet, address)) return nak(`${address} isn't in ${network.subnet.cidr}`);
    let due = this.#fixedAddress(reader, network, mac, machine, address);
    // Another daemon has just offered it one, which it may be using.
    if (stage === "unasked" && own && !this.#obstacle(reader, network, mac, own.ip)) due ??= own.ip;
    if (stage === "confirming") {
      const lease = reader.get(leases, leaseId(address));
      // A lease from before the subnet was resized is found only by its address.
      due ??= own?.ip ?? (lease?.mac === mac ? address : undefined);
      // An unknown client may be another server's, and gets no answer. But it gets a NAK if one of ours has the
      // address.
      const taken = (lease && inForce(lease, this.#registry.clock())) || reader.find(machines, "ip", address);
      if (due === undefined && !taken)
        return { kind: "ignore", reason: `it asks to keep ${address}, but has no lease here` };
    }
    if (due !== undefined && due !== address) return nak(`its address is ${due}, not ${address}`);
    const obstacle = this.#obstacle(reader, network, mac, address);
    return obstacle === undefined ? undefined : nak(`${address} ${obstacle}`);
  }

  /**
   * The MAC's fixed address, if it can have it now on this network. The machine's other NICs may have it while it is
   * free, since a bond comes up as any of them, but one that has another address, or asks to keep one, isn't moved.
   */
  #fixedAddress(
    reader: Reader,
    network: Network,
    mac: string,
    machine: MachineRecord | undefined,
    asked?: string,
  ): string | undefined {
    const fixed = machine ? fixedAddressesOf(machine).filter(({ ip }) => contains(network.subnet, ip)) : [];
    const ip = fixed.find((one) => one.mac === mac)?.ip;
    if (ip === undefined) {
      const own = fixed.length > 0 ? reader.find(leases, "holder", holderKey(mac, network.subnet.cidr)) : undefined;
      const kept = asked ?? (own && !own.netboot && inForce(own, this.#registry.clock()) ? own.ip : undefined);
      return fixed.find((one) => (kept ?? one.ip) === one.ip && !this.#obstacle(reader, network, mac, one.ip))?.ip;
    }
    const obstacle = this.#obstacle(reader, network, mac, ip);
    if (obstacle === undefined) return ip;
    const message = `can't have its fixed address yet: ${ip} ${obstacle}`;
    this.#registry.events.emitThrottled({ type: "address-taken", level: "warn", mac, message });
    return undefined;
  }

  /** Why this MAC can't have the address. */
  #obstacle(reader: Reader, network: Network, mac: string, address: string): string | undefined {
    const now = this.#registry.clock();
    const { subnet, range, reserved } = network;
    const value = toNumber(address);
    if (value <= subnet.first || value >= subnet.last) return `isn't a host's address in ${subnet.cidr}`;
    if (this.#registry.isOurs(address)) return "is the server's own";
    const lease = reader.get(leases, leaseId(address));
    const owner = reader.find(machines, "ip", address);
    const nics = owner ? trustedMacsOf(owner) : [];
    if (lease && inForce(lease, now)) {
      if (lease.state === "Declined") return "is in use by an unknown host";
      const abandoned = lease.netboot && nics.includes(lease.mac) && nics.includes(mac);
      if (lease.mac !== mac && !abandoned) return `is leased to ${lease.mac}`;
    }
    // A declaration outranks a hold: an offer promises nothing, and what answered a probe may be this very machine.
    if (owner) return nics.includes(mac) ? undefined : `is the fixed address of ${owner.spec.name}`;
    // So does its own lease, which another daemon may have granted while this one had the address on offer.
    const hold = lease && inForce(lease, now) ? undefined : this.#holdOn(address);
    if (hold && hold.holder !== holderKey(mac, subnet.cidr)) {
      return hold.holder ? "is offered to another client" : "is in use by an unknown host";
    }
    if (reserved.has(address)) return "belongs to a router or a server";
    if (this.#registry.db.shared && reader.get(daemonAddresses, address)) return "belongs to a daemon that is stopped";
    return range && contains(range, address) ? undefined : "is outside the range";
  }

  /** Networks come and go with their interfaces, so a pool is built when its network is first met. */
  #poolOf(network: Network): Pool | undefined {
    const { range } = network;
    const built = this.#pools.get(network);
    if (built || !range) return built;
    const { db, settings } = this.#registry;
    for (const old of this.#pools.keys()) if (!settings.networks.includes(old)) this.#pools.delete(old);
    const pool = new Pool(range);
    this.#pools.set(network, pool);
    this.#pooled.set(network.subnet.cidr, db.countIndex(machines, "pooled", network.subnet.cidr));
    for (const lease of db.list(leases, { after: leaseId(toAddress(Math.max(range.first - 1, 0))) })) {
      if (parseInt(lease.id, 16) > range.last) break;
      if (lease.known) pool.markKnown(toNumber(lease.ip), true);
      this.#note(lease.id, lease);
    }
    for (const barred of [network.subnet.first, network.subnet.last]) pool.bar(barred, true);
    for (const address of [...network.reserved, ...settings.addresses]) pool.bar(toNumber(address), true);
    for (const machine of db.list(machines, { index: "ip" }))
      for (const { ip } of fixedAddressesOf(machine)) pool.bar(toNumber(ip), true);
    for (const [address, { until }] of this.#holds) pool.hold(toNumber(address), until);
    return pool;
  }

  /** Whether a stranger may have this free address, given those that are kept for known machines. */
  #allowsStranger(network: Network, address: string): boolean {
    const { clock, events } = this.#registry;
    const { cidr } = network.subnet;
    const pool = this.#poolOf(network);
    const known = (this.#pooled.get(cidr) ?? 0) + (this.#pooled.get(ANYWHERE) ?? 0);
    if (!pool || pool.allowsStranger(toNumber(address), known, clock())) return true;
    const message = `the free addresses of ${cidr} are kept for known machines, so new MACs get none`;
    events.emitThrottled({ type: "limit", level: "warn", message });
    return false;
  }

  #fixedChanged(address: string): void {
    const fixed = this.#registry.db.owner(machines, "ip", address) !== undefined;
    this.#hold(address, this.#holds.get(address));
    for (const [{ reserved }, pool] of this.#pools) pool.bar(toNumber(address), fixed || reserved.has(address));
  }

  #pooledChanged(value: string, entered: boolean): void {
    const { db, clock } = this.#registry;
    const subnet = value.slice(0, value.lastIndexOf("/"));
    this.#pooled.set(subnet, (this.#pooled.get(subnet) ?? 0) + (entered ? 1 : -1));
    // It may have had its lease as a stranger.
    const presence = entered && subnet !== ANYWHERE ? db.find(machines, "pooled", value)?.presence : undefined;
    const lease = presence && leaseOf(db, presence.mac, presence.subnet);
    if (lease && inForce(lease, clock())) this.#markKnown(lease.ip, true);
  }

  #markKnown(address: string, known: boolean): void {
    const value = toNumber(address);
    for (const pool of this.#pools.values()) pool.markKnown(value, known);
  }

  #pick(network: Network, mac: string): string | undefined {
    const { db, clock } = this.#registry;
    const pool = this.#poolOf(network);
    for (;;) {
      const address = pool?.pick(clock(), db.shared);
      if (address === undefined || !this.#obstacle(db, network, mac, address)) return address;
      // Reads may be ahead of the changes that the pool has heard of.
      const lease = db.get(leases, leaseId(address));
      if (lease && inForce(lease, clock())) this.#note(lease.id, lease);
      else pool?.hold(toNumber(address), this.#holdOn(address)?.until ?? Infinity);
    }
  }

  #holdOn(address: string): Hold | undefined {
    const hold = this.#holds.get(address);
    return hold && hold.until > this.#registry.clock() ? hold : undefined;
  }

  #holdFor(holder: string, address: string, known: boolean): void {
    this.#markKnown(address, known);
    const earlier = this.#offers.get(holder);
    if (earlier !== undefined && earlier !== address) this.#hold(earlier, undefined);
    this.#hold(address, { holder, until: this.#registry.clock() + OFFER_MS });
  }

  #hold(address: string, hold: Hold | undefined): void {
    const previous = this.#holds.get(address)?.holder;
    if (previous !== undefined && previous !== hold?.holder) this.#offers.delete(previous);
    if (hold) this.#holds.set(address, hold);
    else this.#holds.delete(address);
    if (hold?.holder !== undefined && hold.holder !== previous) this.#offers.set(hold.holder, address);
    const value = toNumber(address);
    for (const pool of this.#pools.values()) pool.hold(value, hold?.until ?? 0);
  }

  #note(id: string, lease: LeaseRecord | undefined): void {
    const end = lease?.state === "Released" ? Math.min(lease.expires, this.#registry.clock()) : (lease?.expires ?? 0);
    for (const pool of this.#pools.values()) pool.lease(parseInt(id, 16), end);
  }
}
