// One modal dialog at a time. It is a form, and is drawn with the rest of the page, so live updates leave it alone.
import { html, nothing, type TemplateResult } from "lit-html";
import { redraw, reload, status, type News } from "../frame/page.js";
import { announce, button, dismissOutcome } from "./action.js";
import { notice } from "./text.js";

export interface Dialog {
  readonly title: string;
  /** Leave the inputs to the browser (`value=`, not `.value=`), and read them in `run` or `changed`. */
  body(): unknown;
  /** The button that goes ahead. Without one, the dialog can only be closed. */
  confirm(): { label: string; danger?: boolean; disabled?: boolean } | undefined;
  /**
   * Resolves to what to announce, or to the dialog that comes next. What it throws is shown, and the dialog stays.
   * `closed` is aborted when the dialog closes, and nothing more is to be begun after that.
   */
  run(form: FormData, closed: AbortSignal): Promise<string | Dialog | undefined>;
  /** After every change of an input. The page is then drawn again. */
  changed?(form: FormData): void;
  /** As a view's, and also when the dialog opens. */
  load?(news: News): Promise<void>;
  /** Default: Cancel. */
  readonly cancel?: string;
  readonly wide?: boolean;
}

interface OpenDialog {
  readonly dialog: Dialog;
  readonly closing: AbortController;
  shown?: boolean;
  pending?: boolean;
  runError?: string;
  loadError?: string;
}

let open: OpenDialog | undefined;

const element = (): HTMLDialogElement | null => document.querySelector("dialog");

export function openDialog(dialog: Dialog): void {
  closeDialog();
  dismissOutcome();
  // Drawn empty first, so that no input is handed on from the dialog before.
  redraw();
  open = { dialog, closing: new AbortController() };
  redraw();
  void loadDialog({ all: true, macs: new Set(), types: new Set() }).then(redraw);
}

export function closeDialog(): void {
  open?.closing.abort();
  open = undefined;
  element()?.close();
}

export async function loadDialog(news: News): Promise<void> {
  const mine = open;
  if (!mine) return;
  const failure = await mine.dialog.load?.(news).catch((error: unknown) => error as Error);
  mine.loadError = failure instanceof Error ? failure.message : undefined;
}

/**
 * After each drawing. The focus starts in the first field, or else on the button that changes nothing, so that
 * an Enter too many confirms nothing.
 */
export function showDialog(): void {
  if (!open || open.shown) return;
  open.shown = true;
  element()?.showModal();
  element()
    ?.querySelector<HTMLElement>(".field :is(input:not([type=checkbox]), select, textarea), .buttons button")
    ?.focus();
}

async function submit(event: SubmitEvent): Promise<void> {
  event.preventDefault();
  const mine = open;
  const confirm = mine?.dialog.confirm();
  if (!mine || !confirm || confirm.disabled || mine.pending || !status.live) return;
  const form = new FormData(event.target as HTMLFormElement);
  [mine.pending, mine.runError] = [true, undefined];
  redraw();
  const result = await mine.dialog.run(form, mine.closing.signal).catch((error: unknown) => error as Error);
  await reload();
  mine.pending = false;
  // If the dialog was closed meanwhile, the outcome must still be told.
  if (result instanceof Error) {
    if (open === mine) mine.runError = result.message;
    else announce(result.message, true);
  } else if (typeof result === "object") {
    if (open === mine) openDialog(result);
  } else {
    if (open === mine) closeDialog();
    if (result) announce(result);
  }
  redraw();
}

function form({ dialog, pending = false, runError, loadError }: OpenDialog): TemplateResult {
  const confirm = dialog.confirm();
  const error = runError ?? (status.live ? loadError : "The daemon doesn't answer.");
  // Only its own button confirms what is dangerous, and a key that is held down confirms nothing.
  const guardEnter = (event: KeyboardEvent): void => {
    const isInField = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (event.key === "Enter" && isInField && (event.repeat || confirm?.danger)) event.preventDefault();
  };
  const changed = ({ currentTarget }: Event): void => {
    dialog.changed?.(new FormData(currentTarget as HTMLFormElement));
    redraw();
  };
  return html`<form @submit=${submit} @input=${changed} @keydown=${guardEnter}>
    <h2 id="dialog-title">${dialog.title}</h2>
    <div class="body">${dialog.body()}</div>
    <div class="bar buttons">
      <div role="alert">${error === undefined ? nothing : notice("bad", error)}</div>
      ${button(confirm ? (dialog.cancel ?? "Cancel") : "Close", closeDialog)}
      ${
        confirm &&
        html`<button
          class="primary ${confirm.danger ? "danger" : ""}"
          aria-disabled=${Boolean(confirm.disabled) || pending || !status.live}
          aria-busy=${pending}
        >
          ${confirm.label}
        </button>`
      }
    </div>
  </form>`;
}

export function dialogElement(): TemplateResult {
  // The event comes a moment later, when the next dialog may be open already.
  const closed = (): void => {
    if (!element()?.open) closeDialog();
    redraw();
  };
  return html`<dialog class=${open?.dialog.wide ? "wide" : ""} aria-labelledby="dialog-title" @close=${closed}>
    ${open && form(open)}
  </dialog>`;
}

/** A labelled input, select or textarea. */
export const field = (label: string, control: TemplateResult, hint?: unknown): TemplateResult =>
  html`<div class="field"><label>${label} ${control}</label>${hint ? html`<small>${hint}</small>` : nothing}</div>`;

/** A field's text, trimmed. */
export function textOf(form: FormData, name: string): string {
  const value = form.get(name);
  return typeof value === "string" ? value.trim() : "";
}
