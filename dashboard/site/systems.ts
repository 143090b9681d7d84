import { html, nothing, type TemplateResult } from "lit-html";
import type { SystemDownload, SystemStatus } from "../../src/resources/catalogue.js";
import type { AssetStatus } from "../../src/resources/server-status.js";
import { call, getAll } from "../frame/api.js";
import { may, type News, type View } from "../frame/page.js";
import { action } from "../parts/action.js";
import { List } from "../parts/list.js";
import { searchable } from "../parts/search.js";
import { badge, card, prose, size } from "../parts/text.js";
import { siteHeading } from "./tabs.js";

interface ShownAsset {
  readonly name: string;
  readonly path: string;
  readonly status?: AssetStatus;
}

const INSTALLS = { image: "From an image", installer: "By its installer", nothing: "Runs from memory" };
const VERIFIED = { signature: "checked by signature", checksum: "checked by checksum", nothing: "not checked" };

const has = (system: SystemStatus, state: SystemDownload["state"]): boolean =>
  system.downloads.some((download) => download.state === state);

function progress(what: string, bytes: number | undefined, total: number | undefined): TemplateResult {
  if (bytes === undefined || !total) return html`${bytes ? size(bytes) : nothing}`;
  return html`<span class="quiet">${size(bytes)} of ${size(total)}</span>
    <progress max=${total} value=${bytes} aria-label="Progress of ${what}"></progress>`;
}

function downloadLine(what: string, { state, version, message = "", bytes, size: total }: SystemDownload): unknown {
  if (state === "Ready") return html`<div>${badge(state)} ${version}</div>`;
  // The row says which system it is.
  const doing = message.replace(/^\S+( \S+)? for \w+: /, "");
  return html`<div>
    ${badge(state)} ${progress(what, bytes, total)} <small class="sentence">${prose(doing)}</small>
  </div>`;
}

function downloadsFor({ name, architectures, downloads }: SystemStatus, arch: SystemDownload["arch"]): unknown {
  if (!architectures.includes(arch)) return nothing;
  const own = downloads.filter((download) => download.arch === arch);
  const failed = own.find(({ state }) => state === "Failed");
  const start = async (): Promise<undefined> => {
    await call("POST", `operatingsystems/${encodeURIComponent(name)}/download`, { arch, version: failed?.version });
  };
  const offered = may("operator") && (own.length === 0 || failed);
  return html`<div class="download" role="group" aria-label="${name} for ${arch}" tabindex="-1">
    <span class="quiet">${arch}</span>
    <div>
      ${own.map((download) => downloadLine(`${name} for ${arch}`, download))}
      ${offered ? action(failed ? "Try again" : "Download", start, { key: `${name} ${arch}` }) : nothing}
      ${own.length === 0 && !offered ? html`<span class="quiet">Not downloaded</span>` : nothing}
    </div>
  </div>`;
}

function assetRow({ name, path, status }: ShownAsset): TemplateResult {
  const { state = "Pending", bytes = 0, size: total, message = "" } = status ?? {};
  return html`<tr>
    <th scope="row" class="wide">${name} <small class="mono">${path}</small></th>
    <td class="wide">
      ${badge(state)} ${state === "Ready" ? size(bytes) : progress(name, bytes, total)} <small>${prose(message)}</small>
    </td>
  </tr>`;
}

export class SystemsView implements View {
  readonly title = "Systems";
  #systems: SystemStatus[] | undefined;
  #assets: ShownAsset[] = [];
  readonly #list = new List<SystemStatus>({
    noun: "systems",
    key: ({ name }) => name,
    columns: [
      {
        title: "System",
        class: "wide",
        sortBy: ({ name }) => name,
        cell: ({ name, description, builtIn }) =>
          html`<strong>${name}</strong> ${builtIn ? nothing : html`<span class="chip">this site's</span>`}
            <small>${description}</small>`,
      },
      {
        title: "Installed",
        class: "wide whole",
        cell: ({ installs, verifiedBy }) => html`${INSTALLS[installs]} <small>${VERIFIED[verifiedBy]}</small>`,
      },
      {
        title: "Downloads",
        class: "wide downloads",
        cell: (system) => html`<div>${system.architectures.map((arch) => downloadsFor(system, arch))}</div>`,
      },
    ],
    search: {
      placeholder: "Search by name or architecture",
      of: ({ name, description, architectures }) => searchable({ words: [name, description, ...architectures] }),
    },
    filters: {
      Ready: (system) => has(system, "Ready"),
      Preparing: (system) => has(system, "Preparing"),
      Failed: (system) => has(system, "Failed"),
    },
    empty: () => "There is no system.",
  });

  /** A download's progress has no event. */
  async load({ all, types }: News): Promise<void> {
    const isBusy =
      this.#systems?.some((system) => has(system, "Preparing")) ||
      this.#assets.some(({ status }) => status?.state !== "Ready" && status?.state !== "Failed");
    if (!all && !isBusy && ![...types].some((type) => /^(system|asset)-/.test(type))) return;
    this.#systems = (await getAll<{ status: SystemStatus }>("operatingsystems")).map(({ status }) => status);
    this.#assets = await getAll<ShownAsset>("assets");
  }

  render(): TemplateResult {
    const assets = html`<table class="cards" aria-label="Assets">
      <tbody>
        ${this.#assets.map(assetRow)}
      </tbody>
    </table>`;
    return html`${siteHeading("systems")}
      <p class="lead">A system is downloaded and verified when it is first needed, or ahead of that from here.</p>
      <div class="spaced">${this.#list.render(this.#systems)}</div>
      ${this.#assets.length > 0 ? card("Other downloads", assets) : nothing}`;
  }
}
