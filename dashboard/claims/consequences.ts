// What making or releasing a claim does to its machines' disks.
import { html, nothing, type TemplateResult } from "lit-html";
import type { ClaimPreview } from "../../src/resources/surveys.js";
import { call } from "../frame/api.js";
import type { Tone } from "../parts/text.js";
import type { Wanted } from "./claim-form.js";

interface Holder {
  readonly name: string;
  readonly holds?: string;
  readonly disk: string;
}

export const CHANGED = "Nothing was done, since its machines changed while this was open. Look again above.";

export const LATER_MACHINES =
  "Machines that it takes later aren't shown here. If the workflow writes disks, it overwrites what an earlier claim left on them, and with `overwrite: true` anything else.";

export const previewClaim = (wanted: Wanted): Promise<ClaimPreview> => call("POST", "claims/preview", wanted);

/** Those that the claim's workflow would write without a look. */
export const erasedBy = (preview: ClaimPreview | undefined): Holder[] =>
  preview?.takes.filter(({ erased }) => erased) ?? [];

function contents({ holds, disk }: Holder): string {
  if (holds !== undefined) return `holds ${holds}`;
  return disk === "blank" ? "was blank when it was looked at" : "may hold anything";
}

/** What becomes of these machines' disks, and what each holds. A long list scrolls, so none is left out. */
export function fateNotice(tone: Tone, fate: string, machines: readonly Holder[]): TemplateResult | typeof nothing {
  if (machines.length === 0) return nothing;
  return html`<div class="notice ${tone}">
    ${fate}
    <ul class="names" tabindex="0" aria-label="Machines, and what their disks hold">
      ${machines.map((machine) => html`<li><strong>${machine.name}</strong> ${contents(machine)}</li>`)}
    </ul>
  </div>`;
}
