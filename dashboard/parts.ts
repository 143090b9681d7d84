import { html, type TemplateResult } from "lit-html";

/** What happened since a view last loaded. `all` if that isn't known, or isn't about single machines. */
export interface News {
  readonly all: boolean;
  readonly macs: ReadonlySet<string>;
}

export interface View {
  readonly title: string;
  /** Never called again before it has ended. */
  load(news: News): Promise<void>;
  render(): TemplateResult;
}

/** What a view may ask of the page around it. */
export interface Page {
  readonly mayAct: boolean;
  redraw(): void;
  reload(): void;
}

const TONES = {
  good: ["Provisioned", "Diskless", "Succeeded", "Passed", "Ready", "Bound"],
  busy: ["Running", "Claimed"],
  warn: ["Pending", "Unapproved", "Held", "Occupied", "Warning"],
  bad: ["Failed"],
};

export function badge(state: string, text = state): TemplateResult {
  const [tone = ""] = Object.entries(TONES).find(([, states]) => states.includes(state)) ?? [];
  return html`<span class="badge ${tone}">${text}</span>`;
}

export const machineLink = (name: string): TemplateResult =>
  html`<a href="#/machines/${encodeURIComponent(name)}">${name}</a>`;

export function timeOf(iso: string): TemplateResult {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString("sv").slice(today ? "2000-01-01 ".length : 0);
  return html`<time datetime=${iso}>${text}</time>`;
}

/** The daemon's messages mark commands with backticks. */
export const prose = (message: string): unknown[] =>
  message.split("`").map((part, index) => (index % 2 === 1 ? html`<code>${part}</code>` : part));

export const count = (number: number): string => number.toLocaleString("en");
