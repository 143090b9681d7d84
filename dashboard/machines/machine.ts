import { html, nothing, type TemplateResult } from "lit-html";
import type { HardwareProfile, Machine } from "../../src/resources/kinds.js";
import type { Explanation } from "../../src/resources/explanation.js";
import type { Logs, Run } from "../../src/resources/run-status.js";
import type { MachineStatus } from "../../src/resources/status.js";
import { call } from "../frame/api.js";
import { hardwareSection } from "./hardware.js";
import { runsSection, timelineSection } from "./history.js";
import { may, reload, type News, type View } from "../frame/page.js";
import { badge, prose, timeOf } from "../parts/text.js";

const NEXT = { run: "It runs", wait: "It waits:", disk: "It boots its disk:" };
const LABELS = { approve: "Approve", retry: "Retry" };

const dialogFor = (action: string): HTMLDialogElement | null => document.querySelector(`dialog#confirm-${action}`);

interface Loaded {
  readonly machine: Machine & { status: MachineStatus };
  readonly explanation: Explanation;
  readonly runs: Run[];
  readonly profile?: HardwareProfile;
}

function explanationSection(explanation: Explanation): TemplateResult {
  const { running, nextBoot, plan, assumed, rules, available, reasons } = explanation;
  const ruleRow = ({ name, enabled, mismatches }: Explanation["rules"][number]): TemplateResult => {
    const failed = mismatches.map(
      ({ fact, expected, found = "unknown" }) => html`<div>${fact} is ${found}, expected ${expected}</div>`,
    );
    return html`<tr>
      <th scope="row">${name}</th>
      <td>
        ${!enabled ? badge("", "Off") : failed.length > 0 ? html`<span class="quiet">${failed}</span>` : badge("Passed", "Matches")}
      </td>
    </tr>`;
  };
  return html`<section class="card" aria-labelledby="why">
    <h2 id="why">At its next netboot</h2>
    ${running ? html`<p>It is running workflow "${running.workflow}". If it netboots before that has ended:</p>` : nothing}
    <p>${NEXT[nextBoot.action]} ${prose(nextBoot.reason)}.</p>
    ${plan ? html`<p class="quiet">Steps: ${plan.steps.join(", ")}.</p>` : nothing}
    ${assumed === undefined ? nothing : html`<p class="quiet">This supposes ${assumed}.</p>`}
    <h3>Rules</h3>
    ${
      rules.length > 0
        ? html`<table>
            <tbody>
              ${rules.map(ruleRow)}
            </tbody>
          </table>`
        : html`<p class="quiet">There are none.</p>`
    }
    <h3>${available ? "Available to claims" : "Not available to claims"}</h3>
    ${reasons.map((reason) => html`<p class="quiet">It ${prose(reason)}.</p>`)}
  </section>`;
}

function factsList(status: MachineStatus): TemplateResult {
  const facts = {
    MAC: status.macs.join(", "),
    Address: status.ip,
    Vendor: status.vendor,
    "Calls itself": status.reportedHostname,
    Firmware: [status.firmware, status.arch].filter(Boolean).join(" "),
    Labels: Object.entries(status.labels)
      .map((pair) => pair.join("="))
      .join(", "),
    Claim: status.claim && html`<a href="#/claims">${status.claim}</a>`,
    "Last seen": status.lastSeen && timeOf(status.lastSeen),
  };
  return html`<dl>
    ${Object.entries(facts).map(([name, value]) =>
      value
        ? html`<div>
            <dt>${name}</dt>
            <dd>${value}</dd>
          </div>`
        : nothing,
    )}
  </dl>`;
}

export class MachineView implements View {
  #loaded: Loaded | undefined;
  readonly #logs: Logs = { items: [] };
  #outcome: { text: string; failed: boolean } | undefined;
  readonly #path: string;

  constructor(readonly title: string) {
    this.#path = `machines/${encodeURIComponent(title)}`;
  }

  async load({ all, macs }: News): Promise<void> {
    const before = this.#loaded?.machine.status;
    // A step's output is no event.
    if (!all && before && before.state !== "Running" && !before.macs.some((mac) => macs.has(mac))) return;
    const [machine, explanation, { items: runs }] = await Promise.all([
      call<Loaded["machine"]>("GET", this.#path),
      call<Explanation>("GET", `${this.#path}/explain`),
      call<{ items: Run[] }>("GET", `runs?machine=${encodeURIComponent(this.title)}`),
    ]);
    const named = machine.status.hardware?.profile;
    const profile = named === undefined ? undefined : await call<HardwareProfile>("GET", `hardwareprofiles/${named}`);
    if (may("operator")) await this.#loadLogs();
    this.#loaded = { machine, explanation, runs, profile };
  }

  async #loadLogs(): Promise<void> {
    const logs = this.#logs;
    for (;;) {
      const after = logs.next === undefined ? "" : `?after=${encodeURIComponent(logs.next)}`;
      const { items, next } = await call<Logs>("GET", `${this.#path}/logs${after}`);
      if (items.length === 0) return;
      logs.next = next;
      for (const item of items) {
        const last = logs.items.at(-1);
        if (last?.run === item.run && last.step === item.step && last.attempt === item.attempt) last.text += item.text;
        else logs.items.push(item);
      }
    }
  }

  async #act(action: string): Promise<void> {
    try {
      const { nextBoot } = (await call<Loaded["machine"]>("POST", `${this.#path}/${action}`)).status;
      this.#outcome = {
        text: `Done. At its next netboot: ${NEXT[nextBoot.action]} ${nextBoot.reason}.`,
        failed: false,
      };
    } catch (error) {
      this.#outcome = { text: (error as Error).message, failed: true };
    }
    await reload();
  }

  #confirmation(action: string, question: string, warning: TemplateResult): TemplateResult {
    const confirm = (): void => {
      dialogFor(action)?.close();
      void this.#act(action);
    };
    return html`<dialog id="confirm-${action}" aria-labelledby="question-${action}">
      <h2 id="question-${action}">${question}?</h2>
      ${warning}
      <div class="bar">
        <button @click=${() => dialogFor(action)?.close()}>Keep it as it is</button>
        <button class="danger" @click=${confirm}>${question}</button>
      </div>
    </dialog>`;
  }

  #actions({ name, status }: Loaded["machine"], { risky }: Explanation): TemplateResult {
    const { action: next, reason } = status.nextBoot;
    const button = (action: keyof typeof LABELS, enabled: boolean): TemplateResult => {
      const asks = enabled && risky.includes(action);
      const click = (): unknown => (asks ? dialogFor(action)?.showModal() : this.#act(action));
      const label = `${LABELS[action]}${asks ? "..." : ""}`;
      return html`<button class=${asks ? "danger" : ""} ?disabled=${!enabled} @click=${click}>${label}</button>`;
    };
    const lifted = html`<p>${NEXT[next]} ${prose(reason)}.</p>
      <p>If you go on, a workflow <strong>may overwrite its disks</strong> at its next netboot.</p>`;
    const handedBack = html`<p>
      It is handed back to ${status.claim === undefined ? "the rules" : `claim "${status.claim}"`}, which
      <strong>may overwrite its disks</strong> at its next netboot.
    </p>`;
    return html`<div class="bar">
        ${button("approve", !status.approved || reason.includes("bootsmith approve"))}
        ${button("retry", status.state === "Failed" || status.state === "Occupied")}
        <button class="danger" @click=${() => dialogFor("reprovision")?.showModal()}>Reprovision...</button>
      </div>
      ${risky.map((action) => this.#confirmation(action, `${LABELS[action]} ${name}`, lifted))}
      ${this.#confirmation("reprovision", `Reprovision ${name}`, handedBack)}`;
  }

  render(): TemplateResult {
    const { machine, explanation, runs, profile } = this.#loaded ?? {};
    const outcome = this.#outcome;
    return html`<div class="heading">
        <h1 tabindex="-1">${machine?.name ?? this.title}</h1>
        ${machine && badge(machine.status.state)}
        ${machine && explanation && may("operator") ? this.#actions(machine, explanation) : nothing}
      </div>
      <div role="status">
        ${outcome && html`<p class="notice ${outcome.failed ? "bad" : "good"}">${prose(outcome.text)}</p>`}
      </div>
      ${
        machine && explanation && runs
          ? html`${factsList(machine.status)}
              ${explanation.problems.map((problem) => html`<p class="notice bad">${prose(problem)}</p>`)}
              <div class="columns">
                <div>${explanationSection(explanation)} ${hardwareSection(machine.status, profile)}</div>
                <div>
                  ${runsSection(runs, may("operator") ? this.#logs.items : undefined)}
                  ${timelineSection(explanation.events)}
                </div>
              </div>`
          : nothing
      }`;
  }
}
