import { html, nothing, type TemplateResult } from "lit-html";
import type { Rule } from "../../src/resources/kinds.js";
import type { RuleSurvey } from "../../src/resources/surveys.js";
import { find } from "../frame/api.js";
import type { News, View } from "../frame/page.js";
import { href } from "../frame/router.js";
import { conditionsOf } from "../parts/conditions.js";
import { List } from "../parts/list.js";
import { searchable } from "../parts/search.js";
import { badge, card, facts, heading, labelChips, machineLink, notice } from "../parts/text.js";

export const ruleHref = (name: string): string => `${href("site", "rules")}/${encodeURIComponent(name)}`;

/** One line for each thing that a rule gives its machines. */
export function effectsOf({ workflow, hardwareProfile, labels, menu, loader, power, vars }: Rule): unknown[] {
  const effects = {
    workflow,
    "hardware profile": hardwareProfile,
    labels: labels && labelChips(labels),
    menu: menu?.join(", "),
    loader,
    "power by": power?.via,
    vars: vars && Object.keys(vars).join(", "),
  };
  return Object.entries(effects).map(([what, value]) =>
    value === undefined ? nothing : html`<div><span class="quiet">${what}</span> ${value}</div>`,
  );
}

/** One rule, and every machine that it matches. */
export class RuleView implements View {
  /** Null if there is no such rule. */
  #rule: Rule | null | undefined;
  #rows: { name: string }[] | undefined;
  readonly #list = new List<{ name: string }>({
    noun: "machines",
    key: ({ name }) => name,
    columns: [{ title: "Machine", class: "wide", cell: ({ name }) => machineLink(name), sortBy: ({ name }) => name }],
    search: { placeholder: "Search by name", of: ({ name }) => searchable({ words: [name] }) },
    empty: () => "It matches no machine.",
  });

  constructor(readonly title: string) {}

  async load({ all, macs }: News): Promise<void> {
    if (!all && macs.size === 0) return;
    const name = encodeURIComponent(this.title);
    const [rule, survey] = await Promise.all([find<Rule>(`rules/${name}`), find<RuleSurvey>(`matches?rule=${name}`)]);
    this.#rule = rule ?? null;
    this.#rows = survey?.items[0]?.machines.map((machine) => ({ name: machine }));
  }

  render(): TemplateResult {
    const rule = this.#rule;
    const about = rule && facts({ Matches: conditionsOf(rule.match), Gives: effectsOf(rule), Priority: rule.priority });
    return html`<a class="back" href=${href("site", "rules")}>Rules</a>
      ${heading(this.title, rule?.enabled === false ? badge("Disabled") : nothing)}
      ${rule === null ? notice("", "There is no rule of this name.") : nothing}
      ${rule ? [card("The rule", about), this.#list.render(this.#rows)] : nothing}`;
  }
}
