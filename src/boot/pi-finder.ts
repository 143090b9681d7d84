import { LRUCache } from "lru-cache";
import { parseMac } from "../net/mac.js";
import { neighbourAt } from "../net/neighbours.js";
import { pi3MacOf } from "../net/raspberry-pi.js";
import { inForce } from "../fleet/leases/leases.js";
import { leaseId, leases, machines, type MachineRecord } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";

export interface PiRequest {
  readonly pi: MachineRecord;
  /** The name without its prefix. */
  readonly path: string;
  /** If the prefix was the serial number. */
  readonly serial?: string;
}

const ifPi = (machine: MachineRecord | undefined): MachineRecord | undefined =>
  machine?.boot?.firmware === "rpi" ? machine : undefined;

/** Tells which Raspberry Pi a TFTP request is from. A ROM puts its serial or its MAC before a name, or nothing. */
export class PiFinder {
  readonly #registry: Registry;
  /** By address: who last asked from it with a prefix. A Pi drops its prefix when it finds no start file. */
  readonly #prefixed = new LRUCache<string, string>({ max: 4096, ttl: 60_000 });

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  find(name: string, address: string): PiRequest | undefined {
    const [, prefix = "", rest = name] = /^([\da-f]{8}|[\da-f]{2}(?:-[\da-f]{2}){5})\/(.*)$/i.exec(name) ?? [];
    const serial = prefix.length === 8 ? prefix.toLowerCase() : undefined;
    if (!this.#anyPi()) return undefined;
    const here = this.#at(address);
    const named = serial === undefined ? this.#withMac(prefix) : this.#withSerial(serial, here);
    if (named) this.#prefixed.set(address, named.id);
    const pi = named ?? here;
    return pi && { pi, path: rest, serial: pi.boot?.serial === undefined ? serial : undefined };
  }

  /** The Pis whose Runs are open and whose DHCP requests gave no serial, the latest first. */
  unplaced(): MachineRecord[] {
    return [...this.#registry.db.list(machines, { index: "bootingPi3", limit: 32 })].reverse();
  }

  /** Spares sites without a Pi the look at the ARP table. */
  #anyPi(): boolean {
    return [...this.#registry.db.list(machines, { index: "pi", limit: 1 })].length > 0;
  }

  #withMac(text: string): MachineRecord | undefined {
    const mac = parseMac(text);
    return mac === undefined ? undefined : ifPi(this.#registry.db.find(machines, "mac", mac));
  }

  #withSerial(serial: string, here: MachineRecord | undefined): MachineRecord | undefined {
    if (here?.boot?.serial === serial) return here;
    const [known] = this.#registry.db.list(machines, { index: "pi", prefix: `${serial}/`, limit: 1 });
    return known ?? this.#withMac(pi3MacOf(serial));
  }

  #at(address: string): MachineRecord | undefined {
    const { db, clock } = this.#registry;
    const lease = db.get(leases, leaseId(address));
    // On a proxy network the address is another server's to give, but the Pi had to ARP for us to ask.
    const proxied = this.#registry.networkAt(address)?.mode === "proxy";
    const mac = proxied ? neighbourAt(address) : lease && inForce(lease, clock()) ? lease.mac : undefined;
    if (mac !== undefined) return this.#withMac(mac);
    const id = this.#prefixed.get(address);
    return id === undefined ? undefined : ifPi(db.get(machines, id));
  }
}
