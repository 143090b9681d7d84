// Buttons, and the one line that says what came of pressing one.
import { html, nothing, type TemplateResult } from "lit-html";
import { redraw, reload, status } from "../frame/page.js";
import { sentence } from "./text.js";

/** A success is shown only this long, so that it never stands beside a later failure. */
const SHOWN_MS = 6000;

export type ButtonKind = "" | "primary" | "danger" | "plain";

export interface ButtonOptions {
  readonly kind?: ButtonKind;
  readonly disabled?: boolean;
  readonly pending?: boolean;
}

const underWay = new Set<string>();
let outcome: { text: string; failed: boolean } | undefined;

export function dismissOutcome(): void {
  outcome = undefined;
}

/** A failure stays until it is dismissed, or the next action or page. */
export function announce(text: string, failed = false): void {
  const mine = (outcome = { text, failed });
  redraw();
  if (failed) return;
  setTimeout(() => {
    if (outcome === mine) dismissOutcome();
    redraw();
  }, SHOWN_MS);
}

/** It is never `disabled` in HTML's sense, which would drop the keyboard's focus. */
export function button(
  label: unknown,
  press: () => void,
  { kind = "", disabled, pending }: ButtonOptions = {},
): TemplateResult {
  const off = Boolean(disabled) || Boolean(pending);
  return html`<button
    type="button"
    class=${kind}
    aria-disabled=${off}
    aria-busy=${pending ?? false}
    @click=${() => off || press()}
  >
    ${label}
  </button>`;
}

// The second half of a double click may land on a button that the first half has put there, such as a dialog's.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target as Element).closest("button") || (event.target as Element).closest(".pager"))
      return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

/**
 * A button that changes something. It is pending until `run` has ended and the view shows the result. `run` resolves to
 * what to announce. `key` tells apart buttons that have the same label.
 */
export function action(
  label: string,
  run: () => Promise<string | undefined>,
  { key = "", ...options }: ButtonOptions & { key?: string } = {},
): TemplateResult {
  const id = `${label} ${key}`;
  const press = async (): Promise<void> => {
    underWay.add(id);
    dismissOutcome();
    redraw();
    const result = await run().catch((error: unknown) => error as Error);
    await reload();
    underWay.delete(id);
    if (result instanceof Error) announce(result.message, true);
    else if (result) announce(result);
    else redraw();
  };
  const disabled = Boolean(options.disabled) || !status.live;
  return button(label, () => void press(), { ...options, disabled, pending: underWay.has(id) });
}

export function outcomeToast(): TemplateResult {
  const dismiss = (): void => {
    dismissOutcome();
    redraw();
  };
  return html`<div class="toasts" role="status">
    ${
      outcome &&
      html`<div class="toast ${outcome.failed ? "bad" : ""}">
        <p>${sentence(outcome.text)}</p>
        ${outcome.failed ? button("Dismiss", dismiss) : nothing}
      </div>`
    }
  </div>`;
}
