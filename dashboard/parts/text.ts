// Small pieces of a page. Whatever is given to them stays text.
import { html, nothing, type TemplateResult } from "lit-html";
import { href } from "../frame/router.js";

export type Tone = "good" | "busy" | "warn" | "bad" | "";

const TONES = {
  good: ["Provisioned", "Diskless", "Succeeded", "Passed", "Ready", "Bound", "Active"],
  busy: ["Running", "Claimed", "Downloading", "Verifying", "Preparing"],
  warn: ["Pending", "Unapproved", "Held", "Occupied", "Warning", "Declined"],
  bad: ["Failed"],
};

/** In the colour of `state`. */
export function badge(state: string, text = state): TemplateResult {
  const [tone = ""] = Object.entries(TONES).find(([, states]) => states.includes(state)) ?? [];
  return html`<span class="badge ${tone}">${text}</span>`;
}

export const machineLink = (name: string): TemplateResult => html`<a href=${href("machines", name)}>${name}</a>`;
export const claimLink = (name: string): TemplateResult => html`<a href=${href("claims", name)}>${name}</a>`;

const DATE_TIME = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

/** Today's has no date. */
export function timeOf(iso: string): TemplateResult {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  return html`<time datetime=${iso}>${DATE_TIME.format(date).slice(today ? "2000-01-01 ".length : 0)}</time>`;
}

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** A command that a machine's page has a button for is given that button's name. */
function command(text: string): TemplateResult {
  const [, verb] = /^bootsmith (approve|retry|reprovision|install) [\w.-]+( \w[\w.-]*)?$/.exec(text) ?? [];
  return verb ? html`<strong>${capitalized(verb)}</strong>` : html`<code>${text}</code>`;
}

/** The daemon's messages mark commands with backticks. */
export const prose = (message: string): unknown[] =>
  message.split("`").map((part, index) => (index % 2 === 1 ? command(part) : part));

/** A message on its own. One that starts with a name or a path keeps its small letter. */
export const sentence = (message: string): unknown[] =>
  prose(
    /^(it|its|the|this|that|there|an?|no|machine|workflow|template|step|somebody) /.test(message)
      ? capitalized(message)
      : message,
  );

export const notice = (tone: Tone, message: string): TemplateResult =>
  html`<p class="notice ${tone}">${sentence(message)}</p>`;

export const count = (number: number): string => number.toLocaleString("en");

export const plural = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const andMore = (more: number): string => (more > 0 ? ` and ${count(more)} more` : "");

/** The first `limit` names, and how many more there are. */
export const someOf = (names: readonly string[], limit: number): string =>
  names.slice(0, limit).join(", ") + andMore(names.length - limit);

/** Links to the first few of `total` machines. */
export function someMachines(names: readonly string[], total: number): TemplateResult {
  const links = names.map((name, at) => [at > 0 ? ", " : "", machineLink(name)]);
  return html`<span class="some">${links}${andMore(total - names.length)}</span>`;
}

/** In powers of ten, as disks are sold. */
export function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power] ?? ""}`;
}

export const labelChips = (labels: Record<string, string>): TemplateResult[] =>
  Object.entries(labels).map(([key, value]) => html`<span class="chip">${key}=${value}</span> `);

/** Names and their values, side by side. One that is undefined or empty is left out. */
export function facts(values: Record<string, unknown>): TemplateResult {
  const fact = ([name, value]: [string, unknown]): unknown =>
    value === undefined || value === ""
      ? nothing
      : html`<div>
          <dt>${name}</dt>
          <dd>${value}</dd>
        </div>`;
  return html`<dl>${Object.entries(values).map(fact)}</dl>`;
}

/** A page's first line: its title, what stands beside that, and its buttons. */
export const heading = (title: string, beside?: unknown, buttons?: unknown): TemplateResult =>
  html`<div class="heading">
    <h1 tabindex="-1">${title}</h1>
    ${beside}
    <div class="bar">${buttons}</div>
  </div>`;

export const card = (title: string, body: unknown, beside?: unknown): TemplateResult =>
  html`<section class="card" aria-label=${title} tabindex="-1">
    <div class="heading">
      <h2>${title}</h2>
      ${beside}
    </div>
    ${body}
  </section>`;
