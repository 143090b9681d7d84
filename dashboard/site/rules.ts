import { html, nothing, type TemplateResult } from "lit-html";
import type { Rule } from "../../src/resources/kinds.js";
import type { Matched, RuleSurvey } from "../../src/resources/surveys.js";
import { find, get, getAll } from "../frame/api.js";
import type { News, View } from "../frame/page.js";
import { conditionsOf } from "../parts/conditions.js";
import { List } from "../parts/list.js";
import { searchable } from "../parts/search.js";
import { badge, card, count, plural, someMachines } from "../parts/text.js";
import { effectsOf, ruleHref } from "./rule.js";
import { siteHeading } from "./tabs.js";

type Row = Rule & Matched & { place: number };

const matchedCell = ({ enabled, count: total, machines }: Row): TemplateResult =>
  enabled ? html`${plural(total, "machine")} <small>${someMachines(machines, total)}</small>` : badge("Disabled");

export class RulesView implements View {
  readonly title = "Rules";
  #rules = new Map<string, Rule>();
  #rows: Row[] | undefined;
  #rest: Matched | undefined;
  #hasDefault = false;
  readonly #list = new List<Row>({
    noun: "rules",
    key: ({ name }) => name,
    columns: [
      {
        title: "Order",
        class: "wide",
        sortBy: ({ place }) => place,
        cell: ({ name, place, priority }) =>
          html`<span class="place">${count(place)}</span> <a href=${ruleHref(name)}>${name}</a>
            <small class="under-place">priority ${priority}</small>`,
      },
      { title: "Matches", class: "wide quarter matches", cell: ({ match }) => conditionsOf(match) },
      { title: "Gives", class: "wide quarter gives", cell: effectsOf },
      { title: "Machines", class: "wide quarter", cell: matchedCell, sortBy: (row) => row.count },
    ],
    search: {
      placeholder: "Search by rule, fact, workflow or label",
      of: ({ name, match, workflow, hardwareProfile, labels }) =>
        searchable({ words: [name, JSON.stringify(match), workflow, hardwareProfile], labels }),
    },
    empty: () =>
      html`There is no rule. None is needed to install machines one by one. To have it done by itself, write rules in a
        site's files and run <code>bootsmith apply</code>.`,
  });

  async load({ all, macs }: News): Promise<void> {
    if (!all && macs.size === 0) return;
    if (all) {
      this.#rules = new Map((await getAll<Rule>("rules")).map((rule) => [rule.name, rule]));
      this.#hasDefault = (await find("workflows/default")) !== undefined;
    }
    const { items, rest } = await get<RuleSurvey>("matches?limit=3");
    this.#rest = rest;
    this.#rows = items.flatMap((matched, at) => {
      const rule = this.#rules.get(matched.name);
      return rule ? { ...rule, ...matched, place: at + 1 } : [];
    });
  }

  render(): TemplateResult {
    const rest = this.#rest;
    const fate = this.#hasDefault ? 'They get the workflow "default".' : "Nothing runs on them until somebody asks.";
    const others =
      rest?.count &&
      html`<p>No rule gives a workflow to ${someMachines(rest.machines, rest.count)}.</p>
        <p class="quiet">${fate}</p>`;
    return html`${siteHeading("rules")}
      <p class="lead">Every rule that matches a machine applies to it. Their workflows run in this order.</p>
      <div class="spaced">${this.#list.render(this.#rows)}</div>
      ${others ? card("Other machines", others) : nothing}`;
  }
}
