import { html, type TemplateResult } from "lit-html";
import type { Explanation } from "../../src/resources/explanation.js";
import { card, prose, timeOf } from "../parts/text.js";
import type { Problems } from "./problems.js";

export function timelineCard(events: Explanation["events"], problems: Problems): TemplateResult {
  const item = ({ time, level, message }: Explanation["events"][number]): TemplateResult =>
    html`<li class=${level}>${timeOf(time)} <span>${prose(problems.shorten(message))}</span></li>`;
  return card(
    "Timeline",
    events.length > 0
      ? html`<ol class="timeline" reversed>
          ${events.toReversed().map(item)}
        </ol>`
      : html`<p class="quiet">Nothing has come from it yet.</p>`,
    html`<small>newest first</small>`,
  );
}
