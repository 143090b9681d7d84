// What `explain` says: what the machine would do at a netboot, and why.
import { html, nothing, type TemplateResult } from "lit-html";
import type { Explanation } from "../../src/resources/explanation.js";
import { badge, card, prose } from "../parts/text.js";
import type { Problems } from "./problems.js";

const NEXT = { run: "It runs", wait: "It waits:", disk: "It boots its disk:" };

function ruleRow({ name, enabled, mismatches }: Explanation["rules"][number]): TemplateResult {
  const failed = mismatches.map(
    ({ fact, expected, found = "unknown" }) => html`<div class="quiet">${fact} is ${found}, expected ${expected}</div>`,
  );
  return html`<tr>
    <th scope="row">${name}</th>
    <td>${!enabled ? badge("", "Off") : failed.length > 0 ? failed : badge("Passed", "Matches")}</td>
  </tr>`;
}

export function nextBootCard(explanation: Explanation, problems: Problems): TemplateResult {
  const { running, nextBoot, plan, assumed, rules, available, reasons } = explanation;
  const why = nextBoot.action === "run" ? nextBoot.reason : problems.rest(nextBoot.reason) || "see above";
  const forecast = html`<p>${NEXT[nextBoot.action]} ${prose(why)}.</p>
    ${plan ? html`<p class="quiet">Steps: ${plan.steps.join(", ")}.</p>` : nothing}
    ${assumed === undefined ? nothing : html`<p class="quiet">This supposes ${assumed}.</p>`}`;
  // During a Run the forecast is often of a failure, which would be read as one that has happened.
  const folded = html`<details>
    <summary>If it restarts before its Run has ended</summary>
    ${forecast}
  </details>`;
  return card(
    "At its next netboot",
    html`${running ? folded : forecast}
      <h3 ?hidden=${rules.length === 0}>Rules</h3>
      <table ?hidden=${rules.length === 0}>
        <tbody>
          ${rules.map(ruleRow)}
        </tbody>
      </table>
      ${available ? html`<p class="quiet">It is available to claims.</p>` : html`<h3>Not available to claims</h3>`}
      ${reasons.map((reason) => html`<p class="quiet">It ${prose(problems.shorten(reason))}.</p>`)}`,
  );
}
