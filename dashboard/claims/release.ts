import { html, nothing, type TemplateResult } from "lit-html";
import type { Claim } from "../../src/resources/claim.js";
import type { ReleasePreview } from "../../src/resources/surveys.js";
import { call, get } from "../frame/api.js";
import type { Dialog } from "../parts/dialog.js";
import { plural, prose } from "../parts/text.js";
import { CHANGED, erasedBy, fateNotice, LATER_MACHINES, previewClaim } from "./consequences.js";

type Item = ReleasePreview["items"][number];

interface Preview {
  readonly items: readonly Item[];
  /** Of the machines that could take a leaver's place, those that would be written without a look. */
  readonly successors: ReturnType<typeof erasedBy>;
}

/** The most that a claim can ask for. */
const MAX_COUNT = 1000;

const FATES: Record<Item["disk"], (workflow: string) => string> = {
  erased: (workflow) =>
    `Workflow "${workflow}" overwrites these machines at their next netboot. What they hold is lost.`,
  erasedIfBlank: (workflow) =>
    `Workflow "${workflow}" writes these machines' disks at their next netboot, if they are blank.`,
  reusable: () =>
    "These machines keep what they hold for now. The next claim that takes one may overwrite it without asking.",
  kept: () => "Nothing is written to these machines.",
};

function fates(items: readonly Item[]): unknown[] {
  return Object.entries(FATES).map(([disk, describe]) => {
    const these = items.filter((item) => item.disk === disk);
    return fateNotice(disk === "erased" ? "bad" : "", describe(these[0]?.runs ?? ""), these);
  });
}

/** Releases a whole claim or one of its machines, unless that would no longer do what was shown. */
export class Release implements Dialog {
  readonly title: string;
  readonly #path: string;
  #shown: Preview | undefined;

  constructor(
    private readonly claim: Claim,
    private readonly leaver?: { machine: string; replace: boolean },
  ) {
    this.#path = `claims/${encodeURIComponent(claim.name)}/release`;
    this.title = leaver ? `${this.#verb} ${leaver.machine}?` : `Release claim ${claim.name}?`;
  }

  get #verb(): string {
    return this.leaver?.replace ? "Replace" : "Release";
  }

  async #preview(): Promise<Preview> {
    const { leaver } = this;
    const { candidates, match, workflow } = this.claim;
    const only = leaver ? `?machine=${encodeURIComponent(leaver.machine)}` : "";
    const [{ items }, free] = await Promise.all([
      get<ReleasePreview>(this.#path + only),
      leaver?.replace && workflow ? previewClaim({ count: MAX_COUNT, candidates, match, workflow }) : undefined,
    ]);
    return { items, successors: erasedBy(free) };
  }

  /** Only once, so that nothing changes under the reader's eyes. */
  async load(): Promise<void> {
    const preview = this.#shown ?? (await this.#preview());
    // Another load may have ended meanwhile.
    this.#shown ??= preview;
  }

  #summary(items: readonly Item[]): string {
    if (this.leaver?.replace) return "The claim gives it up, and takes another machine in its place.";
    if (this.leaver) return "The claim gives it up, and takes no other in its place.";
    const held = items.length > 0 ? `gives up ${plural(items.length, "machine")}` : "stops waiting for machines";
    return `The claim ${held}. That can't be undone.`;
  }

  body(): TemplateResult {
    if (!this.#shown) return html`<p class="quiet">Looking at its machines...</p>`;
    const { items, successors } = this.#shown;
    const { workflow = "" } = this.claim;
    const open = items.filter(({ cancels }) => cancels !== undefined).length;
    const [harmless] = items.filter(({ runs, disk }) => runs !== undefined && !disk.startsWith("erased"));
    return html`<p>
        ${this.#summary(items)} ${open > 0 ? `It cancels ${plural(open, "open Run")}.` : nothing}
        ${harmless ? `Workflow "${harmless.runs ?? ""}" runs at the next netboot.` : nothing}
      </p>
      ${fates(items)}
      ${fateNotice("bad", `Workflow "${workflow}" overwrites whichever of these takes its place, without a look.`, successors)}
      <p class="quiet" ?hidden=${!this.leaver?.replace || !workflow || successors.length > 0}>
        ${prose(LATER_MACHINES)}
      </p>`;
  }

  confirm(): ReturnType<Dialog["confirm"]> {
    const { items, successors = [] } = this.#shown ?? {};
    const erases = successors.length > 0 || items?.some(({ disk }) => disk === "erased");
    return { label: `${this.#verb}${erases ? " and erase" : ""}`, danger: true, disabled: !items };
  }

  async run(_form: FormData, closed: AbortSignal): Promise<string | undefined> {
    const before = this.#shown;
    this.#shown = await this.#preview();
    if (JSON.stringify(this.#shown) !== JSON.stringify(before)) throw new Error(CHANGED);
    if (closed.aborted) return undefined;
    await call("POST", this.#path, this.leaver);
    return this.leaver ? `Released ${this.leaver.machine}.` : "Released the claim.";
  }
}
