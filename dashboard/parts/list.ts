// A table that can be searched, filtered, sorted, paged and selected from. All but the selection is in the address.
import { html, nothing, type TemplateResult } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import { redraw } from "../frame/page.js";
import { param, setParams } from "../frame/router.js";
import { button } from "./action.js";
import { sorted, type SortValue } from "./order.js";
import { searchTest, type Searchable } from "./search.js";
import { count } from "./text.js";

const PAGE_SIZE = 100;

export interface Column<Row> {
  readonly title: string;
  cell(row: Row): unknown;
  readonly sortBy?: (row: Row) => SortValue;
  readonly class?: string;
}

export interface ListOptions<Row> {
  /** Plural, such as "machines". */
  readonly noun: string;
  /** Never changes, and is no other row's. */
  key(row: Row): string;
  /** The first heads its row. If it has `sortBy`, that is the order by default, and else the rows' own is. */
  readonly columns: readonly Column<Row>[];
  /** `of` is called once for each row object. */
  readonly search?: { readonly placeholder: string; of(row: Row): Searchable };
  /** Shown after "All", in this order, each while it has rows. */
  readonly filters?: Readonly<Record<string, (row: Row) => boolean>>;
  /** What stands in place of a list with no rows at all. */
  empty(): unknown;
}

/** Ticked rows, of which `actions` draws the buttons. */
export interface Selecting<Row> {
  nameOf(row: Row): string;
  actions(rows: readonly Row[]): unknown;
}

/** Keeps the latest result, for as long as the inputs are the same. */
function memo<R>(): (inputs: readonly unknown[], work: () => R) => R {
  let last: { inputs: readonly unknown[]; result: R } | undefined;
  return (inputs, work) => {
    if (!last || last.inputs.some((input, index) => input !== inputs[index])) last = { inputs, result: work() };
    return last.result;
  };
}

function change(params: Record<string, string>): void {
  setParams({ page: "", ...params });
  redraw();
}

export class List<Row extends object> {
  readonly #searchables = new WeakMap<Row, Searchable>();
  readonly #sorted = memo<readonly Row[]>();
  readonly #found = memo<{ found: readonly Row[]; counts: [string, number][] }>();
  #selected = new Set<string>();

  constructor(private readonly options: ListOptions<Row>) {}

  #select(rows: readonly Row[]): void {
    this.#selected = new Set(rows.map((row) => this.options.key(row)));
  }

  /** A change of what is looked for drops the selection, so that nothing is acted on that is out of sight. */
  #narrow(params: Record<string, string>): void {
    this.#select([]);
    change(params);
  }

  #order(): { column?: Column<Row>; descending: boolean } {
    const { columns } = this.options;
    const [, minus, title] = /^(-?)(.*)/.exec(param("sort")) ?? [];
    return {
      column: columns.find((one) => one.title.toLowerCase() === title) ?? columns[0],
      descending: minus === "-",
    };
  }

  #sort(rows: readonly Row[]): readonly Row[] {
    const { column, descending } = this.#order();
    const [first] = this.options.columns;
    const base = first?.sortBy && first !== column ? sorted(rows, first.sortBy) : rows;
    return column?.sortBy ? sorted(base, column.sortBy, descending) : base;
  }

  #find(rows: readonly Row[]): { found: readonly Row[]; counts: [string, number][] } {
    const { search, filters = {} } = this.options;
    const test = searchTest(param("q"));
    const fits = (row: Row): boolean => {
      const searchable = this.#searchables.get(row) ?? search?.of(row);
      if (searchable) this.#searchables.set(row, searchable);
      return !searchable || test(searchable);
    };
    // Even with no search: rows are then indexed as they arrive, and not all at the first key.
    const found = rows.filter(fits);
    return { found, counts: Object.entries(filters).map(([name, has]) => [name, found.filter(has).length]) };
  }

  #controls(counts: readonly [string, number][], all: number): TemplateResult {
    const { search, noun } = this.options;
    const chosen = param("filter");
    const filter = ([name, number]: [string, number]): TemplateResult =>
      html`<button aria-pressed=${name === chosen} @click=${() => this.#narrow({ filter: name })}>
        ${name || "All"} <span>${count(number)}</span>
      </button>`;
    const offered = counts.filter(([name, number]) => number > 0 || name === chosen);
    return html`${
        search &&
        html`<input
          type="search"
          aria-label="Search ${noun}"
          aria-keyshortcuts="/"
          placeholder=${search.placeholder}
          .value=${param("q")}
          @input=${({ target }: InputEvent) => this.#narrow({ q: (target as HTMLInputElement).value })}
        />`
      }
      <div class="filters" role="group" aria-label="Filter ${noun}" tabindex="-1" ?hidden=${counts.length === 0}>
        ${repeat([["", all] satisfies [string, number], ...offered], ([name]) => name, filter)}
      </div>`;
  }

  #pager(page: number, total: number, loading: boolean, where: "top" | "bottom"): TemplateResult {
    const first = (page - 1) * PAGE_SIZE;
    const turn = (label: string, to: number): TemplateResult => {
      const press = (): void => {
        change({ page: to === 1 ? "" : String(to) });
        if (where === "bottom") scrollTo(0, 0);
      };
      return button(label, press, { disabled: to < 1 || (to - 1) * PAGE_SIZE >= total });
    };
    const range = `${count(first + 1)} to ${count(Math.min(first + PAGE_SIZE, total))} of ${count(total)}`;
    const text = loading ? "Loading..." : total > 0 ? range : `No ${this.options.noun} fit.`;
    return html`<div class="bar pager">
      <span class="quiet" role=${where === "top" ? "status" : nothing}>${text}</span>
      ${total > PAGE_SIZE ? [turn("Previous", page - 1), turn("Next", page + 1)] : nothing}
    </div>`;
  }

  #header(column: Column<Row>): TemplateResult {
    const { column: by, descending } = this.#order();
    const { title, sortBy } = column;
    const order = by !== column || !sortBy ? nothing : descending ? "descending" : "ascending";
    const sort = (): void => change({ sort: `${order === "ascending" ? "-" : ""}${title.toLowerCase()}` });
    return html`<th scope="col" aria-sort=${order} class=${sortBy ? "sortable" : ""}>
      ${sortBy ? html`<button @click=${sort}>${title}</button>` : title}
    </th>`;
  }

  #tick(label: string, rows: readonly Row[]): TemplateResult {
    const keys = rows.map((row) => this.options.key(row));
    const ticked = keys.filter((key) => this.#selected.has(key)).length;
    const toggle = (): void => {
      for (const key of keys) this.#selected[ticked === keys.length ? "delete" : "add"](key);
      redraw();
    };
    return html`<td class="tick">
      <input
        type="checkbox"
        aria-label=${label}
        .checked=${ticked === keys.length}
        .indeterminate=${ticked > 0 && ticked < keys.length}
        @change=${toggle}
      />
    </td>`;
  }

  #selectionBar(shown: readonly Row[], selecting: Selecting<Row>): unknown {
    const { options } = this;
    const rows = this.#selected.size > 0 ? shown.filter((row) => this.#selected.has(options.key(row))) : [];
    // A row that has left the list loses its tick, and doesn't have it again if it comes back.
    if (rows.length < this.#selected.size) this.#select(rows);
    if (rows.length === 0) return nothing;
    const select = (these: readonly Row[]) => (): void => {
      this.#select(these);
      redraw();
    };
    return html`<div class="bar selection" role="group" aria-label="Selected ${options.noun}">
      <strong>${count(rows.length)} selected</strong>
      ${rows.length < shown.length ? button(`Select all ${count(shown.length)}`, select(shown), { kind: "plain" }) : nothing}
      ${button("Clear", select([]), { kind: "plain" })}
      <div class="bar">${selecting.actions(rows)}</div>
    </div>`;
  }

  /** Give a new array, and new objects for the rows that changed. `rows` is undefined until the first have come. */
  render(
    rows: readonly Row[] | undefined,
    { loading = !rows, selecting }: { loading?: boolean; selecting?: Selecting<Row> } = {},
  ): TemplateResult {
    const { options } = this;
    const { columns, filters, noun } = options;
    if (rows?.length === 0 && !loading) return html`<div class="empty">${options.empty()}</div>`;
    const all = this.#sorted([rows, param("sort")], () => this.#sort(rows ?? []));
    const { found, counts } = this.#found([all, param("q")], () => this.#find(all));
    const [, filter] = Object.entries(filters ?? {}).find(([name]) => name === param("filter")) ?? [];
    const shown = filter ? found.filter(filter) : found;
    const page = Math.max(1, Math.min(parseInt(param("page")) || 1, Math.ceil(shown.length / PAGE_SIZE)));
    const drawn = shown.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
    const tableRow = (row: Row): TemplateResult =>
      html`<tr>
        ${selecting && this.#tick(`Select ${selecting.nameOf(row)}`, [row])}
        ${columns.map((column, index) =>
          index === 0
            ? html`<th scope="row" class=${column.class ?? ""}>${column.cell(row)}</th>`
            : html`<td class=${column.class ?? ""}>${column.cell(row)}</td>`,
        )}
      </tr>`;
    return html`<div class="list" tabindex="-1">
      <div class="controls">
        ${this.#controls(counts, found.length)} ${this.#pager(page, shown.length, loading, "top")}
      </div>
      <table class="cards" aria-label=${noun} ?hidden=${drawn.length === 0}>
        <thead>
          <tr>
            ${selecting && this.#tick("Select this page", drawn)} ${columns.map((column) => this.#header(column))}
          </tr>
        </thead>
        <tbody>
          ${repeat(drawn, (row) => options.key(row), tableRow)}
        </tbody>
      </table>
      ${shown.length > PAGE_SIZE ? this.#pager(page, shown.length, loading, "bottom") : nothing}
      ${selecting && this.#selectionBar(shown, selecting)}
    </div>`;
  }
}
