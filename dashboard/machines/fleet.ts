import { html, type TemplateResult } from "lit-html";
import type { MachineSummary } from "../../src/resources/status.js";
import { get, pages } from "../frame/api.js";
import { may, redraw, type News, type View } from "../frame/page.js";
import { List } from "../parts/list.js";
import { heading } from "../parts/text.js";
import { firstSteps } from "../site/first-steps.js";
import { actionsForMany } from "./actions.js";
import { COLUMNS, searchableOf, STATE_FILTERS } from "./columns.js";
import { keyOf } from "./requests.js";

/** Past this many changed machines, the whole list costs less. */
const FETCHED_BY_NAME = 500;

/** The whole fleet is held here, so that searching needs no request. Only a page of it is ever drawn. */
export class FleetView implements View {
  readonly title = "Machines";
  #rows: readonly MachineSummary[] | undefined;
  #loaded = false;
  readonly #list = new List<MachineSummary>({
    noun: "machines",
    key: keyOf,
    columns: COLUMNS,
    search: { placeholder: "Search by name, MAC, address or label", of: searchableOf },
    filters: STATE_FILTERS,
    empty: firstSteps,
  });

  async load({ all, macs }: News): Promise<void> {
    if (all || macs.size > FETCHED_BY_NAME) return this.#loadAll();
    if (macs.size === 0) return;
    const { items } = await get<{ items: MachineSummary[] }>(`fleet?machines=${[...macs].join(",")}`);
    const fresh = new Map(items.map((item) => [keyOf(item), item]));
    const replaced = new Set(items.flatMap((item) => [item.name, ...item.macs]));
    const kept = this.#rows?.filter((row) => !replaced.has(keyOf(row))) ?? [];
    this.#rows = [...kept, ...fresh.values()];
  }

  async #loadAll(): Promise<void> {
    // By key, since a machine that is renamed between two pages can be on both.
    const rows = new Map<string, MachineSummary>();
    for await (const items of pages<MachineSummary>("fleet")) {
      for (const item of items) rows.set(keyOf(item), item);
      if (this.#rows) continue;
      this.#rows = [...rows.values()];
      redraw();
    }
    [this.#rows, this.#loaded] = [[...rows.values()], true];
  }

  render(): TemplateResult {
    const selecting = may("operator")
      ? { nameOf: ({ name }: MachineSummary) => name, actions: actionsForMany }
      : undefined;
    return html`${heading("Machines")}
      <div class="fleet">${this.#list.render(this.#rows, { loading: !this.#loaded, selecting })}</div>`;
  }
}
