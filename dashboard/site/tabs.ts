import { html, type TemplateResult } from "lit-html";
import { may } from "../frame/page.js";
import { href } from "../frame/router.js";
import { heading } from "../parts/text.js";

const TABS = { rules: "Rules", systems: "Systems", audit: "Audit trail" };

export function siteHeading(current: keyof typeof TABS): TemplateResult {
  const offered = Object.entries(TABS).filter(([path]) => path !== "audit" || may("operator"));
  const tabs = html`<nav class="tabs" aria-label="The site">
    ${offered.map(
      ([path, title]) =>
        html`<a href=${href("site", path)} aria-current=${path === current ? "page" : "false"}>${title}</a>`,
    )}
  </nav>`;
  return heading("Site", tabs);
}
