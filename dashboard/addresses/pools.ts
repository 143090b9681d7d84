import { html, type TemplateResult } from "lit-html";
import type { PoolUse } from "../../src/resources/address-status.js";
import { call } from "../frame/api.js";
import { type View } from "../frame/page.js";
import { badge, count } from "../parts/text.js";

const WITHOUT_RANGE = {
  authoritative: "It has no range, so only fixed addresses are given out.",
  proxy: "Another DHCP server gives out the addresses.",
  waiting: "The daemon waits for this interface.",
};

function usage({ subnet, range, mode, addresses }: PoolUse): TemplateResult {
  if (!addresses) return html`<p class="quiet">${WITHOUT_RANGE[mode]}</p>`;
  const { leased, offered, reserved, free } = addresses;
  const size = leased + offered + reserved + free;
  const figures = { Leased: leased, "On offer": offered, "Fixed or reserved": reserved, Free: free };
  return html`<p class="mono">${range}</p>
    <meter
      max=${size}
      value=${size - free}
      low=${0.8 * size}
      high=${0.95 * size}
      optimum="0"
      aria-label="Use of ${subnet}"
    ></meter>
    <dl>
      ${Object.entries(figures).map(
        ([name, number]) =>
          html`<div>
            <dt>${name}</dt>
            <dd>${count(number)}</dd>
          </div>`,
      )}
    </dl>`;
}

export class PoolsView implements View {
  readonly title = "Pools";
  #pools: PoolUse[] = [];

  /** Leases end without an event, so it loads at every tick. */
  async load(): Promise<void> {
    this.#pools = (await call<{ items: PoolUse[] }>("GET", "pools")).items;
  }

  render(): TemplateResult {
    const section = (pool: PoolUse): TemplateResult =>
      html`<section class="card" aria-label="Pool ${pool.subnet}">
        <h2>
          ${pool.mode === "waiting" ? "" : pool.subnet} ${pool.addresses?.free === 0 ? badge("Failed", "Full") : ""}
          <small>${pool.interface ?? "through a relay"}</small>
        </h2>
        ${usage(pool)}
      </section>`;
    return html`<h1 tabindex="-1">Pools</h1>
      ${this.#pools.map(section)}`;
  }
}
