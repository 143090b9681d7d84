import { html, nothing, type TemplateResult } from "lit-html";
import type { Event } from "../../src/resources/event-types.js";
import type { Logs, Run } from "../../src/resources/run-status.js";
import { badge, prose, timeOf } from "../parts/text.js";

export function timelineSection(events: readonly Event[]): TemplateResult {
  const item = ({ time, level, message }: Event): TemplateResult =>
    html`<li class=${level}>${timeOf(time)} <span>${prose(message)}</span></li>`;
  return html`<section class="card" aria-labelledby="timeline">
    <h2 id="timeline">Timeline <small>newest first</small></h2>
    ${
      events.length > 0
        ? html`<ol class="timeline" reversed>
            ${events.toReversed().map(item)}
          </ol>`
        : html`<p class="quiet">Nothing has come from it since the daemon started.</p>`
    }
  </section>`;
}

function runItem({ name, workflow, status }: Run, logs: Logs["items"], latest: boolean): TemplateResult {
  const step = ({ name: title, state, message }: Run["status"]["steps"][number], index: number): TemplateResult => {
    const attempts = logs.filter((log) => log.run === name && log.step === index + 1 && log.text !== "");
    return html`<li>
      ${title} ${badge(state)} <span class="quiet">${message}</span>
      ${attempts.map(({ text, attempt }) => html`<pre tabindex="0" aria-label="Output of ${title}, attempt ${attempt}">${text}</pre>`)}
    </li>`;
  };
  return html`<details ?open=${latest}>
    <summary>${workflow} ${badge(status.state)} <span class="quiet">${timeOf(status.opened)}</span></summary>
    <ol>
      ${status.steps.map(step)}
    </ol>
  </details>`;
}

/** `logs` is absent for a viewer, who may not read them. */
export function runsSection(runs: readonly Run[], logs: Logs["items"] | undefined): TemplateResult {
  return html`<section class="card" aria-labelledby="runs">
    <h2 id="runs">Runs</h2>
    ${runs.toReversed().map((run, index) => runItem(run, logs ?? [], index === 0))}
    ${runs.length === 0 ? html`<p class="quiet">It has had none.</p>` : nothing}
    ${runs.length > 0 && !logs ? html`<p class="quiet">What steps print is shown only with the admin token.</p>` : nothing}
  </section>`;
}
