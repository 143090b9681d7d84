import { html, nothing, type TemplateResult } from "lit-html";
import type { MachineSummary, Stage } from "../../src/resources/status.js";
import { call, pages } from "../frame/api.js";
import { redraw, type News, type View } from "../frame/page.js";
import { badge, count, machineLink } from "../parts/text.js";

const PAGE_SIZE = 100;
/** Past this many changed machines, the whole list costs less. */
const FETCHED_BY_NAME = 500;

const STAGES: Record<Stage, [share: number, text: string]> = {
  offer: [1, "offered an address"],
  lease: [2, "has an address"],
  loader: [3, "has its loader"],
  script: [4, "has its script"],
  kernel: [5, "has its kernel"],
  config: [6, "has its config"],
  agent: [6, "in the discovery OS"],
  done: [7, "done"],
  failed: [0, "failed"],
  waiting: [0, "polling"],
  disk: [0, "sent to its disk"],
};

interface Row extends MachineSummary {
  /** All that a search looks at, in lower case. */
  readonly text: string;
}

function rowOf(machine: MachineSummary): Row {
  const { name, state, macs, ip, vendor, model, reportedHostname, arch, claim, labels, run } = machine;
  const spellings = macs.flatMap((mac) => [mac, mac.replaceAll(":", "-"), mac.replaceAll(":", "")]);
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  const words = [name, state, ip, vendor, model, reportedHostname, arch, claim, run?.workflow, ...spellings, ...pairs];
  return { ...machine, text: words.join(" ").toLowerCase() };
}

const needsAttention = ({ state, hardware, progress }: Row): boolean =>
  ["Failed", "Occupied", "Unapproved"].includes(state) || hardware === "Failed" || progress?.stall !== undefined;

function progressOf({ progress, run, name }: Row): unknown {
  const [share = 0, text = ""] = progress ? STAGES[progress.stage] : [];
  if (progress?.stall) return html`${badge("Failed", "Stalled")} <span class="quiet">${text}</span>`;
  if (!run) return html`<span class="quiet">${text}</span>`;
  const value = run.step - 1 + (share % 7) / 7;
  return html`<progress max=${run.steps} value=${value} aria-label="Progress of ${name}"></progress> ${run.workflow}
    <span class="quiet">${run.step}/${run.steps}${text && `, ${text}`}</span>`;
}

const tableRow = (row: Row): TemplateResult =>
  html`<tr>
    <th scope="row">
      ${machineLink(row.name)} <small>${row.reportedHostname === row.name ? "" : row.reportedHostname}</small>
    </th>
    <td>${badge(row.state)} ${row.claim === undefined ? nothing : html`<small>claim ${row.claim}</small>`}</td>
    <td class="mono">${row.ip} <small>${row.macs[0]}</small></td>
    <td>
      ${row.simulated ? "(pretend)" : row.vendor} <small>${[row.model, row.arch].filter(Boolean).join(", ")}</small>
    </td>
    <td>${row.hardware && badge(row.hardware, `Hardware ${row.hardware.toLowerCase()}`)}</td>
    <td>${progressOf(row)}</td>
  </tr>`;

/** The whole fleet is held here, so that searching needs no request. Only a page of it is ever drawn. */
export class FleetView implements View {
  readonly title = "Machines";
  #rows = new Map<string, Row>();
  #loaded = false;
  #search = "";
  #filter = "";
  #first = 0;

  async load({ all, macs }: News): Promise<void> {
    if (all || macs.size > FETCHED_BY_NAME) return this.#loadAll();
    if (macs.size === 0) return;
    const { items } = await call<{ items: MachineSummary[] }>("GET", `fleet?machines=${[...macs].join(",")}`);
    const isNew = items.some(({ name }) => !this.#rows.has(name));
    for (const item of items) this.#rows.set(item.name, rowOf(item));
    if (isNew) this.#rows = new Map([...this.#rows].sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  async #loadAll(): Promise<void> {
    const rows = new Map<string, Row>();
    for await (const items of pages<MachineSummary>("fleet")) {
      for (const item of items) rows.set(item.name, rowOf(item));
      if (this.#loaded) continue;
      this.#rows = rows;
      redraw();
    }
    [this.#rows, this.#loaded] = [rows, true];
  }

  #change(search: string, filter: string, first = 0): void {
    [this.#search, this.#filter, this.#first] = [search, filter, first];
    redraw();
  }

  #filters(found: readonly Row[]): TemplateResult[] {
    const counts = new Map([
      ["", found.length],
      ["Needs attention", found.filter(needsAttention).length],
    ]);
    for (const { state } of found) counts.set(state, (counts.get(state) ?? 0) + 1);
    if (!counts.has(this.#filter)) counts.set(this.#filter, 0);
    const [all, attention, ...states] = [...counts];
    return [all, attention, ...states.sort()].flatMap((entry) => {
      if (!entry) return [];
      const [filter, number] = entry;
      return html`<button aria-pressed=${filter === this.#filter} @click=${() => this.#change(this.#search, filter)}>
        ${filter || "All"} <span class="quiet">${count(number)}</span>
      </button>`;
    });
  }

  #pager(first: number, total: number): TemplateResult {
    const last = Math.min(first + PAGE_SIZE, total);
    const turn = (text: string, to: number): TemplateResult =>
      html`<button ?disabled=${to < 0 || to >= total} @click=${() => this.#change(this.#search, this.#filter, to)}>
        ${text}
      </button>`;
    const empty = this.#rows.size > 0 ? "No machine fits." : "No machine yet. Switch one on, and it appears here.";
    const status = total > 0 ? `${count(first + 1)} to ${count(last)} of ${count(total)}` : this.#loaded ? empty : "";
    return html`<div class="bar">
      <span class="quiet" role="status">${status}${this.#loaded ? "" : " Loading..."}</span>
      ${total > PAGE_SIZE ? [turn("Previous", first - PAGE_SIZE), turn("Next", first + PAGE_SIZE)] : nothing}
    </div>`;
  }

  render(): TemplateResult {
    const words = this.#search.toLowerCase().split(/\s+/).filter(Boolean);
    const found = [...this.#rows.values()].filter(({ text }) => words.every((word) => text.includes(word)));
    const filter = this.#filter;
    const shown = found.filter(
      (row) => !filter || row.state === filter || (filter === "Needs attention" && needsAttention(row)),
    );
    const first = this.#first < shown.length ? this.#first : 0;
    return html`<h1 tabindex="-1">Machines</h1>
      <input
        type="search"
        aria-label="Search machines"
        aria-keyshortcuts="/"
        placeholder="Search by name, MAC, address, vendor, label or claim"
        .value=${this.#search}
        @input=${({ target }: InputEvent) => this.#change((target as HTMLInputElement).value, filter)}
      />
      <div class="bar" role="group" aria-label="Filter by state">${this.#filters(found)}</div>
      ${this.#pager(first, shown.length)}
      <table class="cards" ?hidden=${shown.length === 0}>
        <thead>
          <tr>
            ${["Name", "State", "Address", "Vendor", "Hardware", "Progress"].map((text) => html`<th scope="col">${text}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${shown.slice(first, first + PAGE_SIZE).map(tableRow)}
        </tbody>
      </table>`;
  }
}
