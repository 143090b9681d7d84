import { html, nothing, type TemplateResult } from "lit-html";
import { outcomeToast } from "../parts/action.js";
import { dialogElement } from "../parts/dialog.js";
import { notice } from "../parts/text.js";
import { status, type Section, type View } from "./page.js";
import { href } from "./router.js";
import { signOut } from "./session.js";

const OFFLINE = "The daemon doesn't answer. What is shown may be out of date.";
const ROLE_NOTES = { viewer: ", read-only", operator: ", as operator", admin: "" };

export const brand = html`<span class="brand">
  <img src="dashboard/icon.svg" alt="" width="20" height="20" />Bootsmith
</span>`;

/** `error` is why the view couldn't be loaded. */
export function shell(sections: readonly Section[], current: Section, view: View, error?: string): TemplateResult {
  const { server, live } = status;
  const tab = (section: Section): TemplateResult =>
    html`<a href=${href(section.path)} aria-current=${section === current ? "page" : "false"}>${section.title}</a>`;
  const stale = live ? error : OFFLINE;
  return html`<header>
      <div class="top">
        ${brand}
        <nav aria-label="Sections">${sections.map(tab)}</nav>
        <span class="live ${live ? "good" : "bad"}"
          >${live ? "Live" : "Offline"}${ROLE_NOTES[server?.access ?? "admin"]}</span
        >
        <button class="plain" @click=${signOut}>Sign out</button>
      </div>
    </header>
    <div class="stale" role="alert">${stale === undefined ? nothing : notice("bad", stale)}</div>
    <main tabindex="-1">
      <div role="alert">${server?.faults.map(({ message }) => notice("bad", message))}</div>
      ${view.render()}
    </main>
    ${dialogElement()} ${outcomeToast()}`;
}
