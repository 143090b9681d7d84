import { html, nothing, type TemplateResult } from "lit-html";
import type { ClaimPreview } from "../../src/resources/surveys.js";
import { ApiError, call, getAll } from "../frame/api.js";
import { redraw, type News } from "../frame/page.js";
import { href, navigate } from "../frame/router.js";
import { textOf, type Dialog } from "../parts/dialog.js";
import { Question } from "../parts/question.js";
import { count, notice, plural, prose, someOf } from "../parts/text.js";
import { claimFields, claimIn, wantedIn, type Wanted } from "./claim-form.js";
import { CHANGED, erasedBy, fateNotice, LATER_MACHINES, previewClaim } from "./consequences.js";

const NAMED = 5;

const namesOf = async (path: string): Promise<string[]> =>
  (await getAll<{ name: string }>(path)).map(({ name }) => name);

/** The request is one line of JSON, so its line number says nothing. */
const withoutLines = (message: string): string => message.replaceAll(/^line \d+: /gm, "");

function outlook({ count: wanted }: Wanted, { available, takes }: ClaimPreview): string {
  if (available < wanted)
    return `The claim would wait for ${count(wanted - available)} more, and take none until then.`;
  const names = takes.map(({ name }) => name);
  return `It would take ${someOf(names, NAMED)}.`;
}

function tally(wanted: Wanted, preview: ClaimPreview): TemplateResult {
  const fate = `Workflow "${wanted.workflow ?? ""}" overwrites these machines without a look.`;
  const { machines, fit, available, undecided, unknown } = preview;
  return html`<div class="notice ${available < wanted.count ? "warn" : "good"}">
      <strong>${count(available)} available</strong>, of ${count(fit)} that ${fit === 1 ? "fits" : "fit"} among
      ${plural(machines, "machine")}. ${outlook(wanted, preview)}
      ${undecided > 0 ? `${count(undecided)} more may fit, once their hardware is known.` : nothing}
      ${unknown.length > 0 ? `No machine is named ${unknown.slice(0, NAMED).join(" or ")}.` : nothing}
    </div>
    ${fateNotice("bad", fate, erasedBy(preview))}`;
}

function caveats({ workflow, count: wanted }: Wanted, preview: ClaimPreview): TemplateResult {
  const { unavailable, fit, available } = preview;
  return html`<p class="quiet" ?hidden=${workflow === undefined || available >= wanted}>${prose(LATER_MACHINES)}</p>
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
  readonly #preview = new Question<Wanted, ClaimPreview>({ count: 1, match: {} }, async (wanted) => {
    const preview = await previewClaim(wanted);
    if (this.#agreed?.wanted !== wanted) this.#agreed = { wanted, preview };
    return preview;
  });
  /** The first answer for the fields as they are. A later one may change the list just before the button is pressed. */
  #agreed: { readonly wanted: Wanted; preview: ClaimPreview } | undefined;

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
    const error = this.#preview.latest?.error;
    return this.#unreadable ?? (error && withoutLines(error));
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
      ${latest && answer ? caveats(latest.question, answer) : nothing}`;
  }

  /** Not before the page has shown what these very fields would erase. */
  confirm(): ReturnType<Dialog["confirm"]> {
    const { latest, isCurrent } = this.#preview;
    const danger = erasedBy(latest?.answer).length > 0;
    return { label: danger ? "Claim and erase" : "Claim", danger, disabled: !isCurrent || this.#problem !== undefined };
  }

  async #requireAgreed(wanted: Wanted): Promise<void> {
    const agreed = this.#agreed;
    const preview = await previewClaim(wanted);
    const shown = new Set(erasedBy(agreed?.preview).map((machine) => JSON.stringify(machine)));
    if (erasedBy(preview).every((machine) => shown.has(JSON.stringify(machine)))) return;
    if (agreed) agreed.preview = preview;
    throw new Error(CHANGED);
  }

  async run(form: FormData, closed: AbortSignal): Promise<string | undefined> {
    await this.#requireAgreed(wantedIn(form));
    return closed.aborted ? undefined : this.#create(form, closed);
  }

  async #create(form: FormData, closed: AbortSignal): Promise<string | undefined> {
    const name = textOf(form, "name");
    const headers = { "if-none-match": "*" };
    await call("PUT", `claims/${encodeURIComponent(name)}`, claimIn(form), { headers }).catch((error: unknown) => {
      if (error instanceof ApiError && error.status === 412) throw new Error(`There is a claim named ${name} already.`);
      throw new Error(withoutLines((error as Error).message));
    });
    if (closed.aborted) return `Made claim ${name}.`;
    navigate(href("claims", name));
    return undefined;
  }
}
