// A machine as a row of the list.
import { html, nothing, type TemplateResult } from "lit-html";
import type { MachineSummary, Stage } from "../../src/resources/status.js";
import type { Column } from "../parts/list.js";
import { searchable, type Searchable } from "../parts/search.js";
import { badge, claimLink, labelChips, machineLink, sentence } from "../parts/text.js";
import { powerText } from "./power.js";
import { addressesInUse } from "./requests.js";

const STAGES: Record<Stage, [share: number, text: string]> = {
  offer: [1, "offered an address"],
  lease: [2, "has an address"],
  loader: [3, "has its loader"],
  script: [4, "has its script"],
  kernel: [5, "has its kernel"],
  config: [6, "has its config"],
  agent: [6, "in the discovery OS"],
  done: [0, ""],
  failed: [0, ""],
  waiting: [0, "polling"],
  disk: [0, "sent to its disk"],
};

// prettier-ignore
const STATES: readonly MachineSummary["state"][] = [
  "Failed", "Occupied", "Unapproved", "Pending", "Running", "Held", "Idle", "Claimed", "Released", "Diskless", "Provisioned",
];

export const STATE_FILTERS: Record<string, (row: MachineSummary) => boolean> = {
  "Needs attention": ({ state, problem }) => problem !== undefined || state === "Unapproved",
  "Reinstall due": isReinstallDue,
  ...Object.fromEntries(STATES.map((name) => [name, ({ state }: MachineSummary) => state === name])),
};

function isReinstallDue({ consent, state }: MachineSummary): boolean {
  return consent !== undefined && state !== "Running" && state !== "Failed";
}

/** Its state, and what that doesn't say. */
export const stateBadges = (row: MachineSummary): TemplateResult =>
  html`${badge(row.state)} ${row.hold && row.state !== "Held" ? badge("Held") : nothing}
  ${isReinstallDue(row) ? badge("Warning", "Reinstall due") : nothing}`;

export function searchableOf(row: MachineSummary): Searchable {
  const { name, hostname, reportedHostname, state, vendor, model, arch, claim, run, macs, labels } = row;
  const words = [name, hostname, reportedHostname, state, vendor, model, arch, claim, run?.workflow];
  return searchable({ words, macs, labels, addresses: addressesInUse(row).map(({ ip }) => ip) });
}

function nameCell({ name, hostname, reportedHostname, labels }: MachineSummary): TemplateResult {
  const others = [...new Set([hostname, reportedHostname])].filter((other) => other && other !== name);
  return html`${machineLink(name)} <small>${others.join(", ")}</small>
    <div>${labelChips(labels)}</div>`;
}

function stateCell(row: MachineSummary): TemplateResult {
  const { claim, power } = row;
  return html`${stateBadges(row)} ${claim && html`<small>claim ${claimLink(claim)}</small>`}
  ${power && html`<small>${power.pending ? powerText(power) : `power ${power.state}`}</small>`}`;
}

function addressCell(row: MachineSummary): unknown {
  const addresses = addressesInUse(row);
  if (addresses.length === 0) return html`<small class="mono">${row.macs[0]}</small>`;
  return addresses.map(({ ip, mac }) => html`<div class="mono">${ip} <small>${mac}</small></div>`);
}

function hardwareCell({ simulated, vendor, model, arch, hardware }: MachineSummary): TemplateResult {
  const differs = hardware === "Failed" || hardware === "Warning";
  return html`${model ?? vendor}
    <small>${[model && vendor, arch, simulated && "pretend"].filter(Boolean).join(", ")}</small>
    ${differs ? badge(hardware, `Hardware ${hardware.toLowerCase()}`) : nothing}`;
}

function activityCell({ progress, run, name, problem, awaitsSystem, state }: MachineSummary): unknown {
  if (problem !== undefined)
    return html`<div class="problem ${state === "Failed" ? "bad" : "warn"}" title=${problem}>
      ${sentence(problem)}
    </div>`;
  const [share = 0, text = ""] = progress ? STAGES[progress.stage] : [];
  if (!run) return html`<div class="quiet sentence">${text}</div>`;
  if (awaitsSystem) return html`${run.workflow} <small>waits for its system to be prepared</small>`;
  if (state === "Pending") return html`${run.workflow} <small>at its next netboot</small>`;
  return html`${run.workflow} <small>step ${run.step} of ${run.steps}${text && `, ${text}`}</small>
    <progress max=${run.steps} value=${run.step - 1 + share / 7} aria-label="Progress of ${name}"></progress>`;
}

export const COLUMNS: readonly Column<MachineSummary>[] = [
  { title: "Name", class: "name", cell: nameCell, sortBy: ({ name }) => name },
  {
    title: "State",
    class: "state",
    cell: stateCell,
    sortBy: ({ state }) => STATES.indexOf(state),
  },
  { title: "Address", class: "address", cell: addressCell, sortBy: (row) => addressesInUse(row)[0]?.ip },
  { title: "Hardware", class: "hardware", cell: hardwareCell, sortBy: ({ model, vendor }) => model ?? vendor },
  { title: "Activity", class: "activity wide", cell: activityCell },
];
