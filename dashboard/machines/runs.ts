// A machine's Runs, with what their steps print.
import { html, nothing, type TemplateResult } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import type { Logs, Run } from "../../src/resources/run-status.js";
import { get } from "../frame/api.js";
import { may } from "../frame/page.js";
import { badge, card, timeOf } from "../parts/text.js";
import type { Problems } from "./problems.js";

/** Of one attempt. A step may print for hours. */
const MAX_OUTPUT = 2 ** 20;

export class RunHistory {
  #runs: Run[] = [];
  readonly #logs: Logs = { items: [] };
  /** Each Run that was the latest when it was first shown. From then on only the reader opens and closes it. */
  readonly #opened = new Set<string>();

  get latest(): Run | undefined {
    return this.#runs.at(-1);
  }

  /** `key` is the machine's MAC or name, fit for a URL. */
  async load(key: string): Promise<void> {
    const { items } = await get<{ items: Run[] }>(`runs?machine=${key}`);
    if (may("operator")) await this.#loadLogs(key);
    this.#runs = items;
    if (this.latest) this.#opened.add(this.latest.name);
  }

  async #loadLogs(key: string): Promise<void> {
    const logs = this.#logs;
    for (;;) {
      const after = logs.next === undefined ? "" : `?after=${encodeURIComponent(logs.next)}`;
      const { items, next } = await get<Logs>(`machines/${key}/logs${after}`);
      if (items.length === 0) return;
      logs.next = next;
      for (const item of items) {
        const text = (item.dropped > 0 ? `[${item.dropped} bytes weren't kept]\n` : "") + item.text;
        const last = logs.items.at(-1);
        if (last?.run === item.run && last.step === item.step && last.attempt === item.attempt)
          last.text = (last.text + text).slice(-MAX_OUTPUT);
        else logs.items.push({ ...item, text });
      }
    }
  }

  #item({ name, workflow, status }: Run, problems: Problems): TemplateResult {
    const step = (
      { name: title, state, message = "" }: Run["status"]["steps"][number],
      index: number,
    ): TemplateResult => {
      const attempts = this.#logs.items.filter((log) => log.run === name && log.step === index + 1 && log.text !== "");
      const output = ({ text, attempt }: Logs["items"][number]): TemplateResult =>
        html`<div
          class="log"
          role="log"
          aria-live="off"
          tabindex="0"
          aria-label="Output of ${title}, attempt ${attempt}"
        >
          <pre>${text}</pre>
        </div>`;
      return html`<li>
        ${title} ${badge(state)} <span class="quiet">${problems.rest(message)}</span> ${attempts.map(output)}
      </li>`;
    };
    return html`<details class="run" ?open=${this.#opened.has(name)}>
      <summary>${workflow} ${badge(status.state)} ${timeOf(status.opened)}</summary>
      ${status.state === "Cancelled" ? html`<p class="quiet sentence">${problems.rest(status.message ?? "")}</p>` : nothing}
      <ol>
        ${status.steps.map(step)}
      </ol>
    </details>`;
  }

  render(problems: Problems): TemplateResult {
    const runs = this.#runs;
    const note =
      runs.length === 0 ? "It has had none." : may("operator") ? "" : "A viewer isn't shown what steps print.";
    return card(
      "Runs",
      html`${repeat(
        runs.toReversed(),
        ({ name }) => name,
        (run) => this.#item(run, problems),
      )}
      ${note && html`<p class="quiet">${note}</p>`}`,
    );
  }
}
