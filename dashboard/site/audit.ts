import { html, nothing, type TemplateResult } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import type { AuditChange, AuditEntry, FieldChange } from "../../src/resources/team.js";
import { get } from "../frame/api.js";
import { may, redraw, type News, type View } from "../frame/page.js";
import { param, setParams } from "../frame/router.js";
import { button } from "../parts/action.js";
import { Question } from "../parts/question.js";
import { badge, claimLink, machineLink, notice, plural, timeOf } from "../parts/text.js";
import { ruleHref } from "./rule.js";
import { siteHeading } from "./tabs.js";

const PAGE_SIZE = 50;

/** The trail is too long to hold in the page, so the daemon searches it. */
const query = (): string =>
  new URLSearchParams({ newest: "true", limit: `${PAGE_SIZE}`, search: param("q"), after: param("before") }).toString();

const valueOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

function fieldLine({ path, before, after }: FieldChange): TemplateResult {
  const [was, now] = [before, after].map((value) => (value === undefined ? undefined : valueOf(value)));
  const change = now === undefined ? `removed, was ${was ?? ""}` : was === undefined ? now : `${was} → ${now}`;
  return html`<small class="mono">${path.join(".")}: ${change}</small>`;
}

function subjectOf({ kind, name, result = "" }: AuditChange, action: string): TemplateResult {
  const isGone = action === "delete" || ["deleted", "pruned"].includes(result);
  const links: Record<string, TemplateResult | undefined> = {
    Machine: machineLink(name),
    Claim: claimLink(name),
    Rule: html`<a href=${ruleHref(name)}>${name}</a>`,
  };
  return html`<span class="quiet">${kind}</span> ${isGone ? name : (links[kind] ?? name)}
    <span class="quiet">${result}</span>`;
}

function changesOf({ changes, action }: AuditEntry): unknown {
  const lines = changes.map((change) => html`<div>${subjectOf(change, action)} ${change.fields?.map(fieldLine)}</div>`);
  const [first] = changes;
  if (!first || (changes.length === 1 && (first.fields?.length ?? 0) <= 2)) return lines;
  const summary = changes.length === 1 ? `${first.kind} ${first.name} ${first.result ?? ""}` : undefined;
  return html`<details>
    <summary>${summary ?? plural(changes.length, "resource")}</summary>
    ${lines}
  </details>`;
}

function entryRow(entry: AuditEntry): TemplateResult {
  const { time, caller, role, address, action, detail } = entry;
  return html`<tr>
    <th scope="row">${timeOf(time)}</th>
    <td>${caller} <small>${[role, address].filter(Boolean).join(", ")}</small></td>
    <td class="wide">${action === "refused" ? badge("Failed", action) : action} <small>${detail}</small></td>
    <td class="wide changes">${changesOf(entry)}</td>
  </tr>`;
}

export class AuditView implements View {
  readonly title = "Audit trail";
  readonly #page = new Question(query(), (asked) => get<{ items: AuditEntry[]; next?: string }>(`audit?${asked}`));

  /** An entry has no event. The latest page is cheap to read, and a search may go through the whole trail. */
  async load({ all }: News): Promise<void> {
    if (may("operator") && (all || (!param("q") && !param("before")))) await this.#page.refresh();
  }

  #change(params: Record<string, string>): void {
    setParams({ before: "", ...params });
    void this.#page.ask(query()).then(redraw);
    redraw();
  }

  #pager(next: string | undefined): unknown {
    const turn = (label: string, before: string, disabled: boolean): TemplateResult => {
      const press = (): void => {
        this.#change({ before });
        scrollTo(0, 0);
      };
      return button(label, press, { disabled });
    };
    const isFirst = !param("before");
    return isFirst && next === undefined
      ? nothing
      : html`<div class="bar pager">${turn("Newest", "", isFirst)} ${turn("Older", next ?? "", !next)}</div>`;
  }

  #trail(): TemplateResult {
    const { answer, error } = this.#page.latest ?? {};
    const { items = [], next } = answer ?? {};
    const none = param("q") ? "No entry fits." : "Nobody has changed anything yet.";
    return html`<p class="lead">Who changed what, when and from where. The latest is first.</p>
      <div class="list" tabindex="-1">
        <div class="controls">
          <input
            type="search"
            aria-label="Search the audit trail"
            aria-keyshortcuts="/"
            placeholder="Search by token, action or name"
            maxlength="512"
            .value=${param("q")}
            @input=${({ target }: InputEvent) => this.#change({ q: (target as HTMLInputElement).value })}
          />
          ${this.#pager(next)}
        </div>
        <div role="status">
          ${error === undefined ? nothing : notice("bad", error)}
          ${answer?.items.length === 0 ? html`<div class="empty">${none}</div>` : nothing}
        </div>
        <table class="cards" aria-label="Audit trail" ?hidden=${items.length === 0}>
          <thead>
            <tr>
              ${["When", "Who", "Action", "Changes"].map((title) => html`<th scope="col">${title}</th>`)}
            </tr>
          </thead>
          <tbody>
            ${repeat(items, ({ id }) => id, entryRow)}
          </tbody>
        </table>
        ${this.#pager(next)}
      </div>`;
  }

  render(): TemplateResult {
    return html`${siteHeading("audit")}
    ${may("operator") ? this.#trail() : notice("", "The audit trail is for operators and admins.")}`;
  }
}
