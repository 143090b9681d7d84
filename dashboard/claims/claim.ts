import { html, nothing, type TemplateResult } from "lit-html";
import { call, find, get } from "../frame/api.js";
import { may, type News, type View } from "../frame/page.js";
import { href, navigate } from "../frame/router.js";
import { button } from "../parts/action.js";
import { conditionsOf } from "../parts/conditions.js";
import { openDialog, type Dialog } from "../parts/dialog.js";
import { List } from "../parts/list.js";
import { searchable } from "../parts/search.js";
import { badge, card, count, facts, heading, machineLink, notice, prose, someOf, type Tone } from "../parts/text.js";
import { Release } from "./release.js";
import {
  stateBadge,
  STATES,
  verdictOn,
  verdictOnMember,
  type Member,
  type ShownClaim,
  type Verdict,
} from "./verdict.js";

type Row = Member & Verdict;

const TONES: Record<Verdict["state"], Tone> = { Failed: "bad", Waiting: "warn", Ready: "good", Released: "" };
const CANDIDATES_NAMED = 20;

const request = (claim: ShownClaim): TemplateResult =>
  facts({
    Machines: count(claim.count),
    "That fit": claim.match && conditionsOf(claim.match),
    "Out of": claim.candidates && someOf(claim.candidates, CANDIDATES_NAMED),
    Workflow: claim.workflow ?? "None: it only reserves",
    Config: claim.ignition,
    "After release": claim.onRelease ?? "Nothing runs",
  });

export class ClaimView implements View {
  readonly title: string;
  readonly #path: string;
  /** Null if there is no such claim. */
  #claim: ShownClaim | null | undefined;
  #rows: Row[] = [];
  readonly #list = new List<Row>({
    noun: "machines",
    key: ({ name }) => name,
    columns: [
      {
        title: "Machine",
        sortBy: ({ index }) => index,
        cell: ({ name, index }) => html`${machineLink(name)} <small>index ${index}</small>`,
      },
      { title: "Address", class: "mono whole", cell: ({ ip }) => ip, sortBy: ({ ip }) => ip },
      {
        title: "State",
        class: "wide widest",
        sortBy: ({ state }) => STATES.indexOf(state),
        cell: ({ state, why }) => html`${stateBadge(state)} <small class="sentence">${prose(why)}</small>`,
      },
      {
        title: "Providers",
        class: "wide",
        cell: ({ providers }) => providers.map(({ name, state }) => html`${badge(state, `${name}: ${state}`)} `),
      },
      ...(may("operator") ? [{ title: "Actions", class: "wide", cell: (row: Row) => this.#rowButtons(row) }] : []),
    ],
    search: {
      placeholder: "Search by machine, address or state",
      of: ({ name, ip, state, why }) => searchable({ words: [name, state, why], addresses: ip ? [ip] : [] }),
    },
    filters: Object.fromEntries(STATES.map((state) => [state, (row: Row) => row.state === state])),
    empty: () => nothing,
  });

  constructor(name: string) {
    this.title = name;
    this.#path = `claims/${encodeURIComponent(name)}`;
  }

  async load({ all, macs, types }: News): Promise<void> {
    if (!all && macs.size === 0 && !types.has("claim")) return;
    const claim = await find<ShownClaim>(this.#path);
    this.#claim = claim ?? null;
    this.#rows = claim?.status.machines.map((one) => ({ ...one, ...verdictOnMember(one, claim.workflow) })) ?? [];
  }

  #release(leaver?: { machine: string; replace: boolean }): void {
    if (this.#claim) openDialog(new Release(this.#claim, leaver));
  }

  #rowButtons({ name }: Row): TemplateResult {
    const one = (label: string, replace: boolean): TemplateResult =>
      button(html`${label}<span class="unseen"> ${name}</span>`, () => this.#release({ machine: name, replace }));
    return html`<div class="bar row-buttons">${one("Replace", true)} ${one("Release", false)}</div>`;
  }

  /** Only for a released claim, so that a release is never made unseen. */
  #deletion(): Dialog {
    return {
      title: `Delete claim ${this.title}?`,
      body: () => html`<p>It holds no machine. If a site's files still have it, their next apply claims again.</p>`,
      confirm: () => (this.#claim?.status.phase === "Released" ? { label: "Delete", danger: true } : undefined),
      run: async (_form, closed) => {
        if ((await get<ShownClaim>(this.#path)).status.phase !== "Released")
          throw new Error("It has been claimed again meanwhile, and wasn't deleted.");
        await call("DELETE", this.#path);
        if (closed.aborted) return `Deleted claim ${this.title}.`;
        navigate(href("claims"));
        return undefined;
      },
    };
  }

  #buttons({ status }: ShownClaim): unknown {
    if (!may("operator")) return nothing;
    return status.phase === "Released"
      ? button("Delete", () => openDialog(this.#deletion()), { kind: "danger" })
      : button("Release", () => this.#release(), { kind: "danger" });
  }

  render(): TemplateResult {
    const claim = this.#claim;
    const verdict = claim && verdictOn(claim);
    const head = heading(this.title, verdict && stateBadge(verdict.state), claim && this.#buttons(claim));
    return html`<a class="back" href=${href("claims")}>Claims</a> ${head}
      ${claim === null ? notice("", "There is no claim of this name.") : nothing}
      ${claim && verdict ? this.#body(claim, verdict) : nothing}`;
  }

  #body(claim: ShownClaim, { state, why }: Verdict): TemplateResult {
    const reasons = claim.status.reasons.filter((reason) => reason !== why);
    const details = html`<details class="card" ?hidden=${reasons.length === 0}>
      <summary>Why it has ${this.#rows.length > 0 ? "no more machines" : "no machines"}</summary>
      <ul class="reasons">
        ${reasons.map((reason) => html`<li>${prose(reason)}</li>`)}
      </ul>
    </details>`;
    return html`<div role="status">${notice(TONES[state], `${why}.`)}</div>
      ${card("What it asks for", request(claim))} ${details}
      ${this.#rows.length > 0 ? this.#list.render(this.#rows) : nothing}`;
  }
}
