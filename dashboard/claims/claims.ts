import { html, nothing, type TemplateResult } from "lit-html";
import type { Claim } from "../../src/resources/claim.js";
import type { ClaimStatus } from "../../src/resources/claim-status.js";
import { pages } from "../frame/api.js";
import { redraw, type News, type View } from "../frame/page.js";
import { badge, count, machineLink, prose } from "../parts/text.js";

type Shown = Claim & { status: ClaimStatus };

/** At first, and then as many more at each press. */
const CLAIMS_SHOWN = 50;
const ORDER = ["Pending", "Bound", "Released"];

function memberRow({
  name,
  index,
  ip,
  ignition,
  run,
  message,
  providers,
}: ClaimStatus["machines"][number]): TemplateResult {
  const provider = ({ name: title, state, message: why }: (typeof providers)[number]): TemplateResult =>
    html`<div>${badge(state, `${title}: ${state}`)} <span class="quiet">${why}</span></div>`;
  const explained = providers.every(({ state }) => state === "Ready");
  return html`<tr>
    <th scope="row">${machineLink(name)} <small>index ${index}</small></th>
    <td class="mono">${ip}</td>
    <td>${providers.map(provider)}</td>
    <td>
      ${badge(ignition, `Config ${ignition.toLowerCase()}`)} ${run && badge(run, `Run ${run.toLowerCase()}`)}
      <small>${explained && message ? prose(message) : ""}</small>
    </td>
  </tr>`;
}

function claimSection({ name, count: wanted, workflow, status: { phase, reasons, machines } }: Shown): TemplateResult {
  const does = workflow === undefined ? "only reserved" : `workflow "${workflow}"`;
  return html`<section class="card" aria-label="Claim ${name}">
    <h2>${name} ${badge(phase)} <small>${machines.length} of ${wanted}, ${does}</small></h2>
    ${reasons.map((reason) => html`<p class="quiet">${prose(reason)}</p>`)}
    <table class="cards" ?hidden=${machines.length === 0}>
      <thead>
        <tr>
          ${["Machine", "Address", "Providers", "Progress"].map((text) => html`<th scope="col">${text}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${machines.map(memberRow)}
      </tbody>
    </table>
  </section>`;
}

export class ClaimsView implements View {
  readonly title = "Claims";
  #claims: Shown[] | undefined;
  #shown = CLAIMS_SHOWN;

  async load({ all, macs }: News): Promise<void> {
    if (!all && macs.size === 0) return;
    const claims: Shown[] = [];
    for await (const items of pages<Shown>("claims")) claims.push(...items);
    this.#claims = claims.sort((a, b) => ORDER.indexOf(a.status.phase) - ORDER.indexOf(b.status.phase));
  }

  render(): TemplateResult {
    const claims = this.#claims ?? [];
    const more = (): void => {
      this.#shown += CLAIMS_SHOWN;
      redraw();
    };
    return html`<h1 tabindex="-1">Claims</h1>
      ${this.#claims?.length === 0 ? html`<p class="quiet">There are none. <code>bootsmith claim</code> makes one.</p>` : nothing}
      ${claims.slice(0, this.#shown).map(claimSection)}
      <button ?hidden=${claims.length <= this.#shown} @click=${more}>Show more of ${count(claims.length)}</button>`;
  }
}
