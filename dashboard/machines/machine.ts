import { html, nothing, type TemplateResult } from "lit-html";
import type { SystemDownload, SystemStatus } from "../../src/resources/catalogue.js";
import type { Explanation } from "../../src/resources/explanation.js";
import type { MachineSummary } from "../../src/resources/status.js";
import { find, get } from "../frame/api.js";
import { may, type News, type View } from "../frame/page.js";
import { currentRoute, href, replaceAddress } from "../frame/router.js";
import { card, claimLink, facts, heading, labelChips, notice, timeOf } from "../parts/text.js";
import { actionsForOne } from "./actions.js";
import { stateBadges } from "./columns.js";
import { diskList } from "./disks.js";
import { hardwareCard } from "./hardware.js";
import { installCard, loginCard, systemInstalledBy } from "./install-progress.js";
import { nextBootCard } from "./next-boot.js";
import { powerFact } from "./power.js";
import { Problems } from "./problems.js";
import { addressesInUse, keyOf, type ShownMachine } from "./requests.js";
import { RunHistory } from "./runs.js";
import { timelineCard } from "./timeline.js";

interface Loaded {
  readonly machine: ShownMachine;
  readonly summary: MachineSummary;
  readonly explanation: Explanation;
  readonly download?: SystemDownload;
}

function nicList({ macs, addresses }: MachineSummary): TemplateResult[] {
  const address = ({ ip, state, expires }: MachineSummary["addresses"][number]): TemplateResult => {
    const until = expires && timeOf(expires);
    if (state === "ended") return html`<span class="quiet">had ${ip} until ${until}</span>`;
    const how = { leased: html`leased until ${until}`, fixed: "fixed", observed: "from another server" }[state];
    return html`<span><span class="mono">${ip}</span> <small>${how}</small></span>`;
  };
  return macs.map(
    (mac) =>
      html`<div class="nic">
        <span class="mono quiet">${mac}</span> ${addresses.filter((one) => one.mac === mac).map(address)}
      </div>`,
  );
}

function overview({ machine: { name, hostname, status }, summary }: Loaded): TemplateResult {
  return facts({
    Network: summary.macs.length > 0 ? nicList(summary) : undefined,
    Power: status.power && powerFact(status.power),
    Hostname: hostname,
    "Calls itself": status.reportedHostname === (hostname ?? name) ? undefined : status.reportedHostname,
    Vendor: status.vendor,
    Firmware: [status.firmware, status.arch].filter(Boolean).join(" "),
    Labels: Object.keys(status.labels).length > 0 ? labelChips(status.labels) : undefined,
    Claim: status.claim && claimLink(status.claim),
    "Declared by site": summary.site,
    "Last seen": status.lastSeen ? timeOf(status.lastSeen) : "Never",
  });
}

export class MachineView implements View {
  /** Null if there is no such machine. */
  #loaded: Loaded | null | undefined;
  #history = new RunHistory();
  #key: string;

  constructor(public title: string) {
    this.#key = title;
  }

  async load({ all, macs }: News): Promise<void> {
    const before = this.#loaded?.summary;
    const isTouched = before ? before.macs.some((mac) => macs.has(mac)) : macs.size > 0;
    // Neither a step's output nor a download's progress is a change of the machine.
    if (!all && !isTouched && !before?.run) return;
    const key = encodeURIComponent(this.#key);
    const machine = await find<ShownMachine>(`machines/${key}`);
    if (!machine) {
      [this.#loaded, this.#history] = [null, new RunHistory()];
      return;
    }
    const [explanation, { items }] = await Promise.all([
      get<Explanation>(`machines/${key}/explain`),
      get<{ items: MachineSummary[] }>(`fleet?machines=${key}`),
      this.#history.load(key),
    ]);
    const download = await this.#downloadFor(machine);
    this.#loaded = items[0] ? { machine, summary: items[0], explanation, download } : null;
    if (machine.name !== this.title && currentRoute().name === this.title)
      replaceAddress(href("machines", machine.name));
    [this.#key, this.title] = [keyOf(machine), machine.name];
  }

  async #downloadFor({ status }: ShownMachine): Promise<SystemDownload | undefined> {
    const { latest } = this.#history;
    const os = latest && !latest.status.system ? systemInstalledBy(latest) : undefined;
    const system = os === undefined ? undefined : await find<{ status: SystemStatus }>(`operatingsystems/${os}`);
    const downloads = system?.status.downloads.filter(({ arch }) => arch === (status.arch ?? arch));
    return downloads?.find(({ state }) => state === "Preparing") ?? downloads?.[0];
  }

  #systemCard({ machine: { name, status }, summary, download }: Loaded): unknown {
    const { latest } = this.#history;
    const os = latest && systemInstalledBy(latest);
    if (latest && os !== undefined) return installCard(os, latest, download, status);
    const inUse = addressesInUse(summary).map(({ ip }) => ip);
    const called = status.system?.address;
    return loginCard(status, inUse.find((ip) => ip === called) ?? inUse[0] ?? called ?? name);
  }

  render(): TemplateResult {
    const loaded = this.#loaded;
    if (!loaded) {
      const gone = html`<p class="empty">
        There is no such machine. It may have been deleted or renamed. <a href=${href("machines")}>See all machines</a>.
      </p>`;
      return html`${heading(this.title)} ${loaded === null ? gone : nothing}`;
    }
    const { machine, summary, explanation } = loaded;
    const problems = new Problems([summary.problem, ...explanation.problems]);
    return html`${heading(machine.name, stateBadges(summary), may("operator") ? actionsForOne(machine, summary, explanation, this.#history.latest) : nothing)}
      ${overview(loaded)}
      <div role="status">
        ${problems.messages.map((problem) => notice(summary.state === "Failed" ? "bad" : "warn", problem))}
      </div>
      ${this.#systemCard(loaded)}
      <div class="columns machine">
        <div>
          ${nextBootCard(explanation, problems)} ${card("Disks", diskList(machine.status))}
          ${hardwareCard(machine.status, explanation.checks)}
        </div>
        <div>${this.#history.render(problems)} ${timelineCard(explanation.events, problems)}</div>
      </div>`;
  }
}
