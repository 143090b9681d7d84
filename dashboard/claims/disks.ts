import { html, type TemplateResult } from "lit-html";
import type { Tone } from "../parts/text.js";

/** What becomes of these machines' disks, and what each holds. A long list scrolls, so none is left out. */
export const diskList = (
  tone: Tone,
  fate: string,
  machines: readonly { name: string; holds?: string }[],
): TemplateResult =>
  html`<div class="notice ${tone}">
    ${fate}
    <ul class="disk-list" tabindex="0" aria-label="Machines, and what their disks hold">
      ${machines.map(({ name, holds }) => html`<li><strong>${name}</strong> holds ${holds ?? "no known data"}</li>`)}
    </ul>
  </div>`;
