import { html, nothing, type TemplateResult } from "lit-html";
import { getAll } from "../frame/api.js";
import { may, type News, type View } from "../frame/page.js";
import { button } from "../parts/action.js";
import { openDialog } from "../parts/dialog.js";
import { List } from "../parts/list.js";
import { searchable } from "../parts/search.js";
import { claimLink, count, heading, prose, someMachines } from "../parts/text.js";
import { NewClaim } from "./new-claim.js";
import { stateBadge, STATES, verdictOn, type ShownClaim, type Verdict } from "./verdict.js";

type Row = ShownClaim & Verdict;

/** The daemon draws up a page of claims in one go, so pages are kept short. */
const CLAIMS = "claims?limit=100";
const NAMED = 3;

const namesIn = ({ status }: Row): string[] => status.machines.map(({ name }) => name);

export class ClaimsView implements View {
  readonly title = "Claims";
  #rows: Row[] | undefined;
  readonly #list = new List<Row>({
    noun: "claims",
    key: ({ name }) => name,
    columns: [
      { title: "Claim", cell: ({ name }) => claimLink(name), sortBy: ({ name }) => name },
      { title: "State", cell: ({ state }) => stateBadge(state), sortBy: ({ state }) => STATES.indexOf(state) },
      {
        title: "Progress",
        class: "wide widest",
        cell: ({ state, why, cause = "" }) =>
          state === "Released"
            ? nothing
            : html`<div class="sentence">${prose(why)}</div>
                <small class="sentence">${prose(cause)}</small>`,
      },
      {
        title: "Machines",
        sortBy: ({ status }) => status.machines.length,
        cell: (row) =>
          row.state === "Released"
            ? nothing
            : html`${count(row.status.machines.length)} of ${count(row.count)}
                <small>${someMachines(namesIn(row).slice(0, NAMED), row.status.machines.length)}</small>`,
      },
      {
        title: "Workflow",
        sortBy: ({ workflow }) => workflow,
        cell: ({ workflow }) => workflow ?? html`<span class="quiet">only reserves</span>`,
      },
    ],
    search: {
      placeholder: "Search by claim, machine, address or workflow",
      of: (row) =>
        searchable({
          words: [row.name, row.state, row.workflow, ...namesIn(row)],
          addresses: row.status.machines.flatMap(({ ip }) => ip ?? []),
        }),
    },
    filters: Object.fromEntries(STATES.map((state) => [state, (row: Row) => row.state === state])),
    empty: () => "There is no claim yet. A claim takes free machines for one owner, and can install them.",
  });

  async load({ all, macs, types }: News): Promise<void> {
    if (!all && macs.size === 0 && !types.has("claim")) return;
    this.#rows = (await getAll<ShownClaim>(CLAIMS)).map((claim) => ({ ...claim, ...verdictOn(claim) }));
  }

  render(): TemplateResult {
    const make = button("New claim", () => openDialog(new NewClaim()), { kind: "primary" });
    return html`${heading("Claims", nothing, may("operator") ? make : nothing)} ${this.#list.render(this.#rows)}`;
  }
}
