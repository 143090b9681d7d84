// Switching machines on and off.
import { html, nothing, type TemplateResult } from "lit-html";
import type { PowerAction, PowerStatus, PowerVerb } from "../../src/resources/power-status.js";
import type { MachineSummary } from "../../src/resources/status.js";
import { call } from "../frame/api.js";
import { textOf, type Dialog } from "../parts/dialog.js";
import { count, notice } from "../parts/text.js";
import { doToAll, pathOf, titleOf } from "./requests.js";

const NAMED = 20;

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

/** Every one of `machines` has `power`. */
export function powerDialog(machines: readonly MachineSummary[]): Dialog {
  let verb: PowerVerb = "on";
  const able = (one: PowerVerb): MachineSummary[] =>
    machines.filter(({ power }) => !VERBS[one].cuts || power?.canSwitchOff);
  const choice = (one: PowerVerb): unknown =>
    able(one).length === 0
      ? nothing
      : html`<label
          ><input type="radio" name="verb" value=${one} ?checked=${one === "on"} />
          ${one === "status" ? "Only check it" : VERBS[one].label}</label
        >`;
  return {
    title: `Power of ${titleOf(machines)}`,
    body() {
      const those = able(verb);
      const names = those
        .slice(0, NAMED)
        .map(({ name }) => name)
        .join(", ");
      const due = verb === "on" || verb === "cycle" ? those.filter(({ consent }) => consent) : [];
      return html`<div class="field choices" role="radiogroup" aria-label="What to do">
          ${(["on", "off", "cycle", "status"] as const).map(choice)}
        </div>
        <p class="quiet" ?hidden=${machines.length === 1}>
          ${names}${those.length > NAMED ? ` and ${count(those.length - NAMED)} more` : ""}
        </p>
        ${VERBS[verb].cuts ? notice("bad", "This cuts the power without shutting the system down.") : nothing}
        ${due.length > 0 ? notice("warn", `A reinstall is due on ${titleOf(due)}, and starts at the netboot.`) : nothing}`;
    },
    changed: (form) => void (verb = textOf(form, "verb") as PowerVerb),
    confirm: () => ({ label: `${VERBS[verb].label} ${titleOf(able(verb))}`, danger: VERBS[verb].cuts }),
    run() {
      const action = verb;
      return doToAll(UNDER_WAY[action], able(action), (machine) =>
        call("POST", `${pathOf(machine)}/power`, { action }),
      );
    },
  };
}
