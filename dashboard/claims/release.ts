import { html, nothing, type TemplateResult } from "lit-html";
import type { ReleasePreview } from "../../src/resources/surveys.js";
import { call, get } from "../frame/api.js";
import type { News } from "../frame/page.js";
import type { Dialog } from "../parts/dialog.js";
import { plural } from "../parts/text.js";
import { diskList } from "./disks.js";

type Item = ReleasePreview["items"][number];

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
    const [first] = these;
    return first ? diskList(disk === "erased" ? "bad" : "", describe(first.runs ?? ""), these) : nothing;
  });
}

/** Of a whole claim, or of one of its machines. */
export class Release implements Dialog {
  readonly title: string;
  readonly #path: string;
  #items: Item[] | undefined;

  constructor(
    claim: string,
    private readonly leaver?: { machine: string; replace: boolean },
  ) {
    this.#path = `claims/${encodeURIComponent(claim)}/release`;
    this.title = leaver ? `${this.#verb} ${leaver.machine}?` : `Release claim ${claim}?`;
  }

  get #verb(): string {
    return this.leaver?.replace ? "Replace" : "Release";
  }

  async load({ all, macs }: News): Promise<void> {
    if (!all && macs.size === 0) return;
    const only = this.leaver ? `?machine=${encodeURIComponent(this.leaver.machine)}` : "";
    this.#items = (await get<ReleasePreview>(this.#path + only)).items;
  }

  #summary(items: readonly Item[]): string {
    if (this.leaver?.replace) return "The claim gives it up, and takes another machine in its place.";
    if (this.leaver) return "The claim gives it up, and takes no other in its place.";
    const held = items.length > 0 ? `gives up ${plural(items.length, "machine")}` : "stops waiting for machines";
    return `The claim ${held}. That can't be undone.`;
  }

  body(): TemplateResult {
    const items = this.#items;
    if (!items) return html`<p class="quiet">Looking at its machines...</p>`;
    const open = items.filter(({ cancels }) => cancels !== undefined).length;
    const [harmless] = items.filter(({ runs, disk }) => runs !== undefined && !disk.startsWith("erased"));
    return html`<p>
        ${this.#summary(items)} ${open > 0 ? `It cancels ${plural(open, "open Run")}.` : nothing}
        ${harmless ? `Workflow "${harmless.runs ?? ""}" runs at the next netboot.` : nothing}
      </p>
      ${fates(items)}`;
  }

  confirm(): ReturnType<Dialog["confirm"]> {
    const erases = this.#items?.some(({ disk }) => disk === "erased");
    return { label: `${this.#verb}${erases ? " and erase" : ""}`, danger: true, disabled: !this.#items };
  }

  async run(): Promise<string> {
    await call("POST", this.#path, this.leaver);
    return this.leaver ? `Released ${this.leaver.machine}.` : "Released the claim.";
  }
}
