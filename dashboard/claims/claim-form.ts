// The fields of a new claim, and the claim that they stand for.
import { html, type TemplateResult } from "lit-html";
import { field, textOf } from "../parts/dialog.js";

/** What decides which machines it takes, and what becomes of them. */
export interface Wanted {
  readonly count: number;
  readonly match?: Record<string, unknown>;
  readonly candidates?: string[];
  readonly workflow?: string;
}

const listIn = (text: string): string[] | undefined => text.match(/[^\s,]+/g) ?? undefined;

/** A value may have spaces in it. */
function pairsIn(text: string, what: string): [string, string][] {
  const pairs = (text ? text.split(/[\s,]+(?=[\w./-]+\s*=)/) : []).map((pair): [string, string] => {
    const [, key, value] = /^([\w./-]+)\s*=\s*(.*[^\s,])/.exec(pair) ?? [];
    if (key === undefined || value === undefined) throw new Error(`${what}: write "${pair}" as name=value`);
    return [key, value];
  });
  const twice = pairs.find(([key], at) => pairs.findIndex(([other]) => other === key) < at);
  if (twice) throw new Error(`${what}: ${twice[0]} is given twice`);
  return pairs;
}

/** Throws if a field can't be read. */
export function wantedIn(form: FormData): Wanted {
  const text = (name: string): string => textOf(form, name);
  const conditions: [string, unknown][] = [
    ...pairsIn(text("facts"), "Other facts"),
    ...pairsIn(text("labels"), "Labels").map(([key, value]): [string, unknown] => [`labels.${key}`, value]),
    ["arch", text("arch")],
    ["cpu.cores", text("cores") && { min: Number(text("cores")) }],
    ["memory", text("memory") && { min: `${text("memory")}GiB` }],
    ["disks", text("disk") && { where: { size: { min: `${text("disk")}GB` } } }],
  ];
  const match = Object.fromEntries(conditions.filter(([, condition]) => condition !== ""));
  const candidates = listIn(text("candidates"));
  return {
    count: Number(text("count") || 1),
    match: candidates && Object.keys(match).length === 0 ? undefined : match,
    candidates,
    workflow: text("workflow") || undefined,
  };
}

export const claimIn = (form: FormData): object => ({
  ...wantedIn(form),
  onRelease: textOf(form, "onRelease") || undefined,
  ignition: textOf(form, "ignition") || undefined,
  providers: listIn(textOf(form, "providers")),
});

const choice = (name: string, none: string, options: readonly string[]): TemplateResult =>
  html`<select name=${name}>
    <option value="">${none}</option>
    ${options.map((option) => html`<option>${option}</option>`)}
  </select>`;

const words = (name: string, placeholder: string): TemplateResult =>
  html`<input name=${name} placeholder=${placeholder} autocomplete="off" autocapitalize="none" spellcheck="false" />`;

const least = (name: string): TemplateResult => html`<input name=${name} type="number" min="1" placeholder="Any" />`;

export const claimFields = (workflows: readonly string[], templates: readonly string[]): TemplateResult =>
  html`<div class="fields">
      ${field("Name", html`<input name="name" required autocomplete="off" autocapitalize="none" spellcheck="false" />`)}
      ${field("How many machines", html`<input name="count" type="number" min="1" max="1000" value="1" required />`)}
    </div>
    <div class="fields">
      ${field("Workflow", choice("workflow", "None: only reserve them", workflows))}
      ${field("After release", choice("onRelease", "Nothing runs", workflows))}
    </div>
    ${field("Labels", words("labels", "Any, or such as rack=r1 pool=ci"))}
    <div class="fields minimums">
      ${field("Architecture", choice("arch", "Any", ["x86_64", "arm64"]))} ${field("Min. cores", least("cores"))}
      ${field("Min. memory, GiB", least("memory"))} ${field("Min. disk, GB", least("disk"))}
    </div>
    <details class="more">
      <summary>More</summary>
      ${field("Only these machines", words("candidates", "Names or MACs, the first preferred"))}
      ${field("Other facts", words("facts", "Such as firmware=uefi tpm=true"))}
      <div class="fields">
        ${field("Config", choice("ignition", "The workflow's own", templates))}
        ${field("Providers", words("providers", "Such as networking, storage"))}
      </div>
    </details>`;
