import { html, nothing, type TemplateResult } from "lit-html";
import type { Lease, PoolUse } from "../../src/resources/address-status.js";
import { get, getAll, pages } from "../frame/api.js";
import { redraw, type News, type View } from "../frame/page.js";
import { List } from "../parts/list.js";
import { searchable } from "../parts/search.js";
import { badge, heading, machineLink, timeOf } from "../parts/text.js";
import { Lookup } from "./lookup.js";
import { networkCard } from "./networks.js";

const STATES = ["Active", "Expired", "Released", "Declined"];
/** Past this many changed MACs, the whole list is fetched. */
const FETCHED_BY_MAC = 300;

/** Whoever declined an address never had it. */
const holderOf = ({ status: { state, machine, hostname } }: Lease): unknown =>
  state === "Declined"
    ? html`An unknown host <small>found by ${machine ? machineLink(machine) : "this MAC"}</small>`
    : html`${machine && machineLink(machine)} <small>${hostname === machine ? nothing : hostname}</small>`;

const expiryOf = ({ status: { state, expires } }: Lease): TemplateResult =>
  html`<span class="quiet">${state === "Active" || state === "Declined" ? "until" : "ended"}</span> ${timeOf(expires)}`;

export class AddressesView implements View {
  readonly title = "Addresses";
  #pools: PoolUse[] = [];
  #leases: Lease[] | undefined;
  #loaded = false;
  readonly #lookup = new Lookup();
  readonly #list = new List<Lease>({
    noun: "leases",
    key: ({ ip }) => ip,
    columns: [
      { title: "Address", class: "mono whole", cell: ({ ip }) => ip, sortBy: ({ ip }) => ip },
      { title: "State", cell: ({ status }) => badge(status.state), sortBy: ({ status }) => status.state },
      { title: "Machine", cell: holderOf, sortBy: ({ status }) => status.machine },
      { title: "MAC", class: "mono whole", cell: ({ mac }) => mac, sortBy: ({ mac }) => mac },
      { title: "Expiry", class: "wide", cell: expiryOf, sortBy: ({ status }) => Date.parse(status.expires) },
    ],
    search: {
      placeholder: "Search by address, MAC or name",
      of: ({ ip, mac, status }) =>
        searchable({ words: [status.machine, status.hostname, status.state], macs: [mac], addresses: [ip] }),
    },
    filters: Object.fromEntries(STATES.map((state) => [state, ({ status }: Lease) => status.state === state])),
    empty: () => "No address has been leased.",
  });

  /** Offers come and go, and leases run out, with no change in the store. */
  async load(news: News): Promise<void> {
    const pools = async (): Promise<unknown> => (this.#pools = (await get<{ items: PoolUse[] }>("pools")).items);
    await Promise.all([pools(), this.#lookup.refresh(), this.#loadLeases(news)]);
  }

  async #loadLeases({ all, macs, types }: News): Promise<void> {
    const leases = this.#leases;
    if (!leases || all || macs.size > FETCHED_BY_MAC || types.has("declined") || types.has("edited"))
      return this.#loadAll();
    const now = new Date().toISOString();
    const lapsed = leases.filter(({ status }) => status.state === "Active" && status.expires <= now);
    const changed = new Set([...macs, ...lapsed.map(({ mac }) => mac)].slice(0, FETCHED_BY_MAC));
    if (changed.size === 0) return;
    const fresh = await getAll<Lease>(`leases?macs=${[...changed].join(",")}`);
    const taken = new Set(fresh.map(({ ip }) => ip));
    const stays = ({ ip, mac, status }: Lease): boolean =>
      !taken.has(ip) && (!changed.has(mac) || status.state === "Declined");
    this.#leases = [...leases.filter(stays), ...fresh];
  }

  async #loadAll(): Promise<void> {
    let leases: Lease[] = [];
    for await (const items of pages<Lease>("leases")) {
      leases = leases.concat(items);
      if (this.#loaded) continue;
      this.#leases = leases;
      redraw();
    }
    [this.#leases, this.#loaded] = [leases, true];
  }

  render(): TemplateResult {
    const example = this.#pools.find(({ range }) => range)?.range?.split("-")[0];
    return html`${heading("Addresses")}
      <div class="columns networks">
        ${this.#lookup.render(example && `Such as ${example}`)} ${this.#pools.map(networkCard)}
      </div>
      <h2 class="over-list">Leases</h2>
      ${this.#list.render(this.#leases, { loading: !this.#loaded })}`;
  }
}
