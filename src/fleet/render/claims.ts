import type { Reader } from "../../store/table.js";
import { intendedAddressOf } from "../leases/address.js";
import { bootMacOf, claims, machines, type ClaimRecord, type Frozen } from "../records/index.js";
import type { Registry } from "../registry.js";
import { NotReady } from "./renderer.js";

/** A key that is worked out only if a template reads it. */
const lazy = <T extends object>(target: T, key: string, get: () => unknown): T =>
  Object.defineProperty(target, key, { enumerable: true, get });

/** What templates see of claims. It keeps what they read, so that this can be frozen. */
export class ClaimData {
  readonly #registry: Registry;
  readonly #reader: Reader;
  readonly #read: Map<string, readonly object[]>;

  constructor(registry: Registry, reader: Reader, frozen: Frozen["peers"] = []) {
    this.#registry = registry;
    this.#reader = reader;
    this.#read = new Map(frozen);
  }

  /** As plain data: an address that isn't known, which no template then read, is left out. */
  get peers(): Frozen["peers"] {
    const known = (peer: object): object =>
      Object.fromEntries(
        Object.entries(Object.getOwnPropertyDescriptors(peer)).map(([key, { value }]) => [key, value as unknown]),
      );
    return Array.from(this.#read, ([name, peers]) => [name, peers.map(known)]);
  }

  /** `.claim`, for the machine that has this index in it. */
  own({ spec: { name } }: ClaimRecord, index: number): object {
    return lazy({ name, index }, "machines", () => this.#machinesOf(name));
  }

  /** `.claims`, which has every name: a claim may be made after the template that reads it. */
  get all(): object {
    const entry = (name: string | symbol): unknown => lazy({ name }, "machines", () => this.#machinesOf(String(name)));
    return new Proxy(
      {},
      {
        get: (_target, name) => entry(name),
        getOwnPropertyDescriptor: (_target, name) => ({ value: entry(name), enumerable: true, configurable: true }),
      },
    );
  }

  #machinesOf(name: string): readonly object[] {
    const peers = this.#read.get(name) ?? this.#listed(name);
    this.#read.set(name, peers);
    return peers;
  }

  #listed(name: string): object[] {
    const claim = this.#reader.find(claims, "name", name);
    if (claim?.phase !== "Bound")
      throw new NotReady(`claim "${name}" ${claim ? `is ${claim.phase}` : "doesn't exist"}`);
    return claim.members.flatMap(({ machine: id, index }) => {
      const machine = this.#reader.get(machines, id);
      if (!machine) return [];
      const { name, hostname = name } = machine.spec;
      const peer = { name, hostname, index, mac: bootMacOf(machine) };
      const ip = intendedAddressOf(this.#registry, this.#reader, machine);
      if (ip !== undefined) return { ...peer, ip };
      return lazy(peer, "ip", () => {
        throw new NotReady(`the address of ${name} isn't known until it netboots`);
      });
    });
  }
}
