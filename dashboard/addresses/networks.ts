import { html, nothing, type TemplateResult } from "lit-html";
import type { PoolUse } from "../../src/resources/address-status.js";
import { badge, card, count, facts } from "../parts/text.js";

const WITHOUT_RANGE = {
  authoritative: "It has no range, so only fixed addresses are given out.",
  proxy: "Another DHCP server gives out the addresses.",
  waiting: "The daemon waits for this interface.",
};

function usage({ subnet, range, mode, addresses }: PoolUse): TemplateResult {
  if (!addresses) return html`<p class="quiet">${WITHOUT_RANGE[mode]}</p>`;
  const { leased, offered, reserved, free } = addresses;
  const size = leased + offered + reserved + free;
  const tone = free === 0 ? "bad" : free < size / 10 ? "warn" : "";
  return html`<p class="mono">${range?.replace("-", " to ")}</p>
    <progress class=${tone} max=${size} value=${size - free} aria-label="Use of ${subnet}"></progress>
    ${facts({ Leased: count(leased), "On offer": count(offered), "Fixed or reserved": count(reserved), Free: count(free) })}`;
}

/** A network, and how much of its range is in use. */
export function networkCard(pool: PoolUse): TemplateResult {
  const way = pool.interface ?? "through a relay";
  if (pool.mode === "waiting") return card(way, usage(pool));
  const full = pool.addresses?.free === 0 ? badge("Failed", "Full") : nothing;
  return card(pool.subnet, usage(pool), html`${full} <small>${way}</small>`);
}
