// Switching machines on and off.
import { html, nothing, type TemplateResult } from "lit-html";
import type { PowerAction, PowerStatus, PowerVerb } from "../../src/resources/power-status.js";
import type { MachineSummary } from "../../src/resources/status.js";
import { call } from "../frame/api.js";
import { textOf, type Dialog } from "../parts/dialog.js";
import { badge, notice } from "../parts/text.js";
import { doToAll, fetchSummary, keyOf, pathOf, titleOf } from "./requests.js";

const WAYS: Record<PowerStatus["via"], string> = {
  ipmi: "IPMI",
  redfish: "Redfish",
  wakeOnLan: "Wake-on-LAN",
  libvirt: "libvirt",
  http: "HTTP",
};

const UNDER_WAY: Record<PowerAction, string> = {
  on: "Switching on",
  off: "Switching off",
  cycle: "Power-cycling",
  status: "Checking",
  reboot: "Restarting",
  netboot: "Setting the boot order",
};

const VERBS: Record<PowerVerb, { label: string; cuts?: boolean }> = {
  on: { label: "Switch on" },
  off: { label: "Switch off", cuts: true },
  cycle: { label: "Power-cycle", cuts: true },
  status: { label: "Check the power of" },
};

export const powerText = ({ state, pending }: PowerStatus): string =>
  pending ? `${UNDER_WAY[pending.action]}...` : { on: "On", off: "Off", unknown: "Unknown" }[state];

export const powerFact = (power: PowerStatus): TemplateResult =>
  html`${powerText(power)} <small>by ${WAYS[power.via]}</small>`;

const whatWasShown = ({ name, state, claim, run, consent }: MachineSummary): string =>
  JSON.stringify([name, state, claim, run?.workflow, consent]);

function machineItem({ name, state, claim, run, power }: MachineSummary): TemplateResult {
  const about = [power && `power ${power.state}`, claim && `claim ${claim}`, run && `workflow ${run.workflow}`];
  return html`<li><strong>${name}</strong> ${badge(state)} <small>${about.filter(Boolean).join(", ")}</small></li>`;
}

/** It names every machine, and switches none that has changed since it was shown. Each has `power`. */
export class PowerDialog implements Dialog {
  readonly title: string;
  /** By key. One that has been switched leaves, so that a second try after a failure doesn't switch it again. */
  readonly #machines: Map<string, MachineSummary>;
  #verb: PowerVerb = "on";

  constructor(machines: readonly MachineSummary[]) {
    this.title = `Power of ${titleOf(machines)}`;
    this.#machines = new Map(machines.map((machine) => [keyOf(machine), machine]));
  }

  #ableTo(verb: PowerVerb): MachineSummary[] {
    return [...this.#machines.values()].filter(({ power }) => !VERBS[verb].cuts || power?.canSwitchOff);
  }

  #choice(verb: PowerVerb): unknown {
    if (this.#ableTo(verb).length === 0) return nothing;
    return html`<label>
      <input type="radio" name="verb" value=${verb} ?checked=${verb === "on"} />
      ${verb === "status" ? "Only check it" : VERBS[verb].label}
    </label>`;
  }

  /** Those whose netboot would start a reinstall. */
  get #due(): MachineSummary[] {
    return this.#verb === "on" || this.#verb === "cycle"
      ? this.#ableTo(this.#verb).filter(({ consent }) => consent)
      : [];
  }

  body(): TemplateResult {
    const machines = this.#ableTo(this.#verb);
    const running = machines.filter(({ state }) => state === "Running");
    const interrupts = running.length > 0 ? ` It interrupts a Run on ${titleOf(running)}.` : "";
    const due = this.#due;
    return html`<div class="field choices" role="radiogroup" aria-label="What to do">
        ${(["on", "off", "cycle", "status"] as const).map((verb) => this.#choice(verb))}
      </div>
      <ul class="names" tabindex="0" aria-label="Machines">
        ${machines.map(machineItem)}
      </ul>
      ${VERBS[this.#verb].cuts ? notice("bad", `This cuts the power without shutting the system down.${interrupts}`) : nothing}
      ${due.length > 0 ? notice("warn", `A reinstall is due on ${titleOf(due)}, and starts at the netboot.`) : nothing}`;
  }

  changed(form: FormData): void {
    this.#verb = textOf(form, "verb") as PowerVerb;
  }

  confirm(): ReturnType<Dialog["confirm"]> {
    const { label, cuts = false } = VERBS[this.#verb];
    return { label: `${label} ${titleOf(this.#ableTo(this.#verb))}`, danger: cuts || this.#due.length > 0 };
  }

  run(_form: FormData, closed: AbortSignal): Promise<string> {
    const action = this.#verb;
    const switched: string[] = [];
    const switchIfUnchanged = async (shown: MachineSummary): Promise<void> => {
      const now = await fetchSummary(shown);
      if (action !== "status" && whatWasShown(now) !== whatWasShown(shown)) {
        this.#machines.set(keyOf(shown), now);
        throw new Error("it changed while this was open, and was left alone. Look again above.");
      }
      closed.throwIfAborted();
      await call("POST", `${pathOf(shown)}/power`, { action });
      switched.push(keyOf(shown));
    };
    return doToAll(UNDER_WAY[action], this.#ableTo(action), switchIfUnchanged, closed).catch((error: unknown) => {
      for (const key of switched) this.#machines.delete(key);
      throw error;
    });
  }
}
