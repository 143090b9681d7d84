// Who has this address?
import { html, nothing, type TemplateResult } from "lit-html";
import type { AddressUse } from "../../src/resources/surveys.js";
import { get } from "../frame/api.js";
import { redraw } from "../frame/page.js";
import { param, setParams } from "../frame/router.js";
import { Question } from "../parts/question.js";
import { isWholeAddress } from "../parts/search.js";
import { capitalized, card, facts, machineLink, timeOf, type Tone } from "../parts/text.js";

const VERDICTS: Record<AddressUse["state"], [Tone, string]> = {
  Leased: ["good", "Leased"],
  Fixed: ["busy", "Fixed"],
  Offered: ["busy", "On offer"],
  Declined: ["warn", "Unknown host"],
  Server: ["busy", "This server"],
  Reserved: ["", "Reserved"],
  Expired: ["", "Free"],
  Free: ["", "Free"],
  Unmanaged: ["", "Not given out here"],
  Outside: ["", "Not served"],
};

const typed = (): string => param("address").trim();

function answerOf({ state, message, machine, fixedFor, subnet, lease }: AddressUse): TemplateResult {
  const [tone, word] = VERDICTS[state];
  const isInForce = lease?.status.state === "Active" || lease?.status.state === "Declined";
  return html`<p><span class="badge ${tone}">${word}</span> ${capitalized(message)}.</p>
    ${facts({
      [state === "Expired" ? "Last holder" : "Machine"]: machine && machineLink(machine),
      "Fixed for": fixedFor === undefined || fixedFor === machine ? undefined : machineLink(fixedFor),
      [isInForce ? "Until" : "Ended"]: isInForce || state === "Expired" ? lease && timeOf(lease.status.expires) : "",
      Network: subnet,
    })}`;
}

export class Lookup {
  readonly #question = new Question(typed(), async (address) =>
    isWholeAddress(address) ? get<AddressUse>(`addresses/${address}`) : undefined,
  );

  refresh(): Promise<void> {
    return this.#question.refresh();
  }

  readonly #type = ({ target }: InputEvent): void => {
    setParams({ address: (target as HTMLInputElement).value });
    void this.#question.ask(typed()).then(redraw);
    redraw();
  };

  /** Never the answer for an earlier text, which may be one digit away. */
  #answer(): unknown {
    const { latest, isCurrent } = this.#question;
    if (!isWholeAddress(typed())) return html`<p class="quiet">Type a whole address, leased or not.</p>`;
    if (!isCurrent) return html`<p class="quiet">Looking...</p>`;
    return latest?.answer ? answerOf(latest.answer) : html`<p>${latest?.error ?? nothing}</p>`;
  }

  render(example: string | undefined): TemplateResult {
    return card(
      "Who has this address?",
      html`<input
          class="lookup mono"
          aria-label="Address"
          inputmode="decimal"
          autocomplete="off"
          placeholder=${example ?? nothing}
          .value=${param("address")}
          @input=${this.#type}
        />
        <div role="status">${this.#answer()}</div>`,
    );
  }
}
