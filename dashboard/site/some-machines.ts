import { html, nothing, type TemplateResult } from "lit-html";
import { count, machineLink } from "../parts/text.js";

/** Links to the first few of `total` machines. */
export const someMachines = (names: readonly string[], total: number): TemplateResult =>
  html`<span class="some"
    >${names.map((name, at) => html`${at > 0 ? ", " : ""}${machineLink(name)}`)}${
      total > names.length ? ` and ${count(total - names.length)} more` : nothing
    }</span
  >`;
