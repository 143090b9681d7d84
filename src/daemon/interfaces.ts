import { NO_ADDRESS } from "../net/address.js";
import type { ClaimKeeper } from "../fleet/claims/keeper.js";
import type { Link, Network } from "../fleet/leases/networks.js";
import type { Settings } from "../fleet/registry.js";
import type { NetworkConfig, Ports } from "../resources/config.js";
import type { ServerInfo } from "../resources/server-status.js";
import { openListeners, type Listeners, type ListenerServices } from "./listeners.js";
import { resolveTopology, type Host, type Topology } from "./topology.js";

const WATCH = "the watch on interfaces";

interface Services extends ListenerServices {
  readonly claims: ClaimKeeper;
}

/** What the fleet knows of a topology. It always has an address, for the URLs in a config that is only being checked. */
export function settingsOf({ networks, links }: Topology): Pick<Settings, "networks" | "addresses"> {
  return { networks, addresses: links.length > 0 ? links.map(({ address }) => address) : [NO_ADDRESS] };
}

const sameSockets = (a: Link, b: Link): boolean => a.name === b.name && a.index === b.index && a.address === b.address;

function describe({ subnet, mode, relayed }: Network, { name, address }: Link): string {
  const beside = mode === "proxy" ? ", while another DHCP server gives out the addresses" : "";
  return `serving ${subnet.cidr} ${relayed ? "through a relay " : ""}on ${name} as ${address}${beside}`;
}

/** Keeps listeners on each named interface that can have them, and tells of those that can't be served. */
export class Interfaces {
  /** The ports in use, which differ from the config's where it says 0. */
  readonly ports: Ports;
  /** The interfaces being served. The list is updated in place. */
  readonly served: ServerInfo["interfaces"] = [];
  readonly #services: Services;
  readonly #open = new Map<string, Listeners>();
  readonly #finishing = new Set<Promise<unknown>>();
  #topology: Topology;
  #announced: string[] = [];
  #following = Promise.resolve();

  constructor(services: Services, topology: Topology) {
    this.#services = services;
    this.#topology = topology;
    this.ports = { ...services.config.ports };
  }

  /** Opens every listener at the daemon's start. Throws if a port can't be bound. */
  async open(): Promise<void> {
    for (const link of this.#topology.links) await this.#openOn(link);
    this.#list();
  }

  serve(): void {
    for (const listeners of this.#open.values()) listeners.serve();
    this.#report(this.#topology.faults);
  }

  /** Resolves to the NBD port, once every interface has it. */
  async serveRoots(): Promise<number> {
    for (const listeners of this.#open.values()) await listeners.serveRoots();
    return this.ports.nbd;
  }

  /** Brings the listeners in line with the host as it is now, and with `configs` if there are new ones. It never rejects. */
  follow(host: () => Host, configs?: Topology["configs"]): Promise<void> {
    const { health } = this.#services.boot.registry;
    return (this.#following = this.#following
      .then(() => this.#adjust(host, configs))
      .then(
        () => health.recover(WATCH),
        (error: unknown) => health.fail(WATCH, `the host's interfaces can't be read: ${(error as Error).message}`),
      ));
  }

  async close(): Promise<void> {
    await this.#following;
    await Promise.all(Array.from(this.#open.values(), (listeners) => this.#retire(listeners)));
    await Promise.all(this.#finishing);
  }

  async #adjust(host: () => Host, configs = this.#topology.configs): Promise<void> {
    const { boot, claims } = this.#services;
    const was = this.#topology;
    const sameAs = ({ interface: name, subnet }: NetworkConfig): number =>
      was.configs.findIndex((old) => old.interface === name && old.subnet?.cidr === subnet?.cidr);
    const before = configs === was.configs ? was.networks : configs.map((config) => was.networks[sameAs(config)]);
    for (const { interface: name } of was.configs)
      if (name !== undefined && !configs.some((config) => config.interface === name))
        boot.registry.health.recover(name);
    const topology = resolveTopology(configs, host(), [], { mayWaitFor: () => true, before });
    const { links, networks } = topology;
    // Outdated listeners close first, so that no request is decided half in the old subnet and half in the new.
    const outdated = [...this.#open.values()].filter((open) => !links.some((link) => sameSockets(link, open.link)));
    await Promise.all(outdated.map((listeners) => this.#retire(listeners)));
    this.#topology = topology;
    Object.assign(boot.registry.settings, settingsOf(topology));
    for (const link of links) this.#open.get(link.name)?.update(link);
    // A claimed machine's address and values may have waited for a subnet.
    if (networks.some(({ subnet }, index) => subnet.cidr !== before[index]?.subnet.cidr)) claims.start();

    const faults = new Map(topology.faults);
    for (const link of links.filter(({ name }) => !this.#open.has(name))) {
      try {
        (await this.#openOn(link)).serve();
      } catch (error) {
        faults.set(link.name, (error as Error).message);
      }
    }
    this.#list();
    this.#report(faults);
  }

  async #openOn(link: Link): Promise<Listeners> {
    const listeners = await openListeners(this.#services, link, this.ports);
    this.#open.set(link.name, listeners);
    return listeners;
  }

  async #retire(listeners: Listeners): Promise<void> {
    this.#open.delete(listeners.link.name);
    const { finished } = await listeners.close();
    this.#finishing.add(finished);
    void finished.then(() => this.#finishing.delete(finished));
  }

  #list(): void {
    const served = Array.from(this.#open.values(), ({ link: { name, address } }) => ({ name, address }));
    this.served.splice(0, Infinity, ...served);
  }

  #report(faults: ReadonlyMap<string, string>): void {
    const { boot, log } = this.#services;
    const { health } = boot.registry;
    const lines = [...this.#open.values()].flatMap(({ link }) =>
      faults.has(link.name) ? [] : link.networks.map((network) => describe(network, link)),
    );
    for (const line of lines) if (!this.#announced.includes(line)) log.info("%s", line);
    this.#announced = lines;
    for (const { interface: name } of this.#topology.configs) {
      if (name === undefined) continue;
      const fault = faults.get(name);
      if (fault === undefined) health.recover(name);
      else health.fail(name, fault);
    }
  }
}
