import { html, nothing, type TemplateResult } from "lit-html";
import type { ClaimPreview } from "../../src/resources/surveys.js";
import { ApiError, call, getAll } from "../frame/api.js";
import { redraw, type News } from "../frame/page.js";
import { href, navigate } from "../frame/router.js";
import { textOf, type Dialog } from "../parts/dialog.js";
import { count, notice, plural, prose } from "../parts/text.js";
import { claimFields, claimIn, wantedIn, type Wanted } from "./claim-form.js";
import { diskList } from "./disks.js";
import { Question } from "../parts/question.js";

const NAMED = 5;

const namesOf = async (path: string): Promise<string[]> =>
  (await getAll<{ name: string }>(path)).map(({ name }) => name);

function outlook({ count: wanted }: Wanted, { available, takes }: ClaimPreview): string {
  if (available < wanted)
    return `The claim would wait for ${count(wanted - available)} more, and take none until then.`;
  const names = takes.slice(0, NAMED).map(({ name }) => name);
  return `It would take ${names.join(", ")}${wanted > NAMED ? ` and ${count(wanted - NAMED)} more` : ""}.`;
}

function tally(wanted: Wanted, preview: ClaimPreview): TemplateResult {
  const { machines, fit, available, undecided, unknown } = preview;
  return html`<div class="notice ${available < wanted.count ? "warn" : "good"}">
    <strong>${count(available)} available</strong>, of ${count(fit)} that ${fit === 1 ? "fits" : "fit"} among
    ${plural(machines, "machine")}. ${outlook(wanted, preview)}
    ${undecided > 0 ? `${count(undecided)} more may fit, once their hardware is known.` : nothing}
    ${unknown.length > 0 ? `No machine is named ${unknown.slice(0, NAMED).join(" or ")}.` : nothing}
  </div>`;
}

function consequences({ workflow, count: wanted }: Wanted, preview: ClaimPreview): TemplateResult {
  const { takes, unavailable, fit, available } = preview;
  const erased = takes.filter((machine) => machine.erased);
  const later = "If the workflow writes disks, it overwrites what an earlier claim left on a machine that comes later.";
  return html`${erased.length > 0 ? diskList("bad", `Workflow "${workflow ?? ""}" overwrites these machines without a look.`, erased) : nothing}
    <p class="quiet" ?hidden=${workflow === undefined || available >= wanted}>${later}</p>
    <details ?hidden=${unavailable.length === 0}>
      <summary>${plural(fit - available, "machine")} would fit, but can't be had</summary>
      <ul class="reasons">
        ${unavailable.map(({ name, reasons }) => html`<li>${name} ${prose(reasons.join("; "))}</li>`)}
      </ul>
    </details>`;
}

export class NewClaim implements Dialog {
  readonly title = "New claim";
  readonly wide = true;
  #choices: [workflows: string[], templates: string[]] | undefined;
  /** Why the fields can't be read. */
  #unreadable: string | undefined;
  readonly #preview = new Question<Wanted, ClaimPreview>({ count: 1, match: {} }, (wanted) =>
    call("POST", "claims/preview", wanted),
  );

  async load({ all, macs }: News): Promise<void> {
    this.#choices ??= await Promise.all([namesOf("workflows"), namesOf("templates")]);
    if (all || macs.size > 0) await this.#preview.refresh();
  }

  changed(form: FormData): void {
    try {
      void this.#preview.ask(wantedIn(form)).then(redraw);
      this.#unreadable = undefined;
    } catch (error) {
      this.#unreadable = (error as Error).message;
    }
  }

  get #problem(): string | undefined {
    return this.#unreadable ?? this.#preview.latest?.error?.replaceAll(/^line \d+: /gm, "");
  }

  body(): TemplateResult {
    const [workflows = [], templates = []] = this.#choices ?? [];
    const { latest, isCurrent } = this.#preview;
    const problem = this.#problem;
    const answer = problem === undefined ? latest?.answer : undefined;
    const waiting = notice(problem === undefined ? "" : "warn", problem ?? "Counting the machines...");
    return html`${claimFields(workflows, templates)}
      <div class="tally" role="status" aria-busy=${!isCurrent}>
        ${latest && answer ? tally(latest.question, answer) : waiting}
      </div>
      ${latest && answer ? consequences(latest.question, answer) : nothing}`;
  }

  /** Not before the page has shown what these very fields would erase. */
  confirm(): ReturnType<Dialog["confirm"]> {
    const { latest, isCurrent } = this.#preview;
    const danger = latest?.answer?.takes.some(({ erased }) => erased);
    return { label: danger ? "Claim and erase" : "Claim", danger, disabled: !isCurrent || this.#problem !== undefined };
  }

  async run(form: FormData): Promise<undefined> {
    const name = textOf(form, "name");
    const headers = { "if-none-match": "*" };
    await call("PUT", `claims/${encodeURIComponent(name)}`, claimIn(form), { headers }).catch((error: unknown) => {
      if (error instanceof ApiError && error.status === 412) throw new Error(`There is a claim named ${name} already.`);
      throw new Error((error as Error).message.replaceAll(/^line \d+: /gm, ""));
    });
    navigate(href("claims", name));
  }
}
