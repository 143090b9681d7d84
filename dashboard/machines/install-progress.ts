// An install, stage by stage, and how to log in once it is done.
import { html, nothing, type TemplateResult } from "lit-html";
import type { SystemDownload } from "../../src/resources/catalogue.js";
import type { Run } from "../../src/resources/run-status.js";
import type { MachineStatus } from "../../src/resources/status.js";
import { announce, button } from "../parts/action.js";
import { card, size } from "../parts/text.js";
import { powerText } from "./power.js";

type Step = Run["status"]["steps"][number];

interface Stage {
  readonly title: string;
  readonly state: "done" | "now" | "later";
  readonly detail?: string;
  readonly progress?: { readonly bytes?: number; readonly size?: number };
}

const isInstall = ({ name }: Step): boolean => /^install\b/.test(name);

/** The system that this Run is about to install, or is installing. */
export function systemInstalledBy({ workflow, status }: Run): string | undefined {
  if (status.state !== "Pending" && status.state !== "Running") return undefined;
  const isUnderWay = status.steps.some(
    ({ stage }) => stage === "writing" || stage === "installing" || stage === "booting",
  );
  return (
    /^install (.+)/.exec(workflow)?.[1] ?? (isUnderWay || status.steps.some(isInstall) ? status.system?.os : undefined)
  );
}

function stagesOf({ status: run }: Run, download: SystemDownload | undefined, { power }: MachineStatus): Stage[] {
  const arrival = power?.pending ? powerText(power) : "Switch it on or restart it, to boot from the network.";
  const step = run.steps.find(({ state }) => state !== "Succeeded");
  const looks = run.steps[0]?.name === "inventory";
  const isLooking = looks && step === run.steps[0];
  const hasArrived = run.state === "Running" && !(isLooking && step?.stage === "arriving");
  const at = !hasArrived
    ? "Netboot"
    : isLooking
      ? "Look at the disks"
      : step?.stage === "booting"
        ? "First boot"
        : "Write the system";
  const titles = ["Netboot", ...(looks ? ["Look at the disks"] : []), "Write the system", "First boot"];
  const details: Record<string, string | undefined> = {
    Netboot: run.state === "Pending" ? arrival : "Starting the discovery OS.",
    "Write the system": step?.stage === "installing" ? "Its installer is running." : undefined,
    "First boot": "It calls back when it is ready.",
  };
  const isHere = download?.state === "Ready" || run.system !== undefined;
  return [
    isHere
      ? { title: "Download", state: "done" }
      : { title: "Download", state: "now", detail: download?.message, progress: download },
    ...titles.map((title, index): Stage => {
      if (title !== at) return { title, state: index < titles.indexOf(at) ? "done" : "later" };
      return {
        title,
        state: "now",
        detail: details[title],
        progress: step?.stage === "writing" ? step.progress : undefined,
      };
    }),
  ];
}

function stageItem({ title, state, detail, progress }: Stage): TemplateResult {
  const { bytes = 0, size: total } = progress ?? {};
  return html`<li class=${state} aria-current=${state === "now" ? "step" : nothing}>
    <progress max=${total ?? 1} value=${state === "done" ? 1 : total ? bytes : 0} aria-label=${title}></progress>
    <strong>${title}</strong>
    <small class="sentence"
      >${state === "done" ? "Done" : detail} ${total ? `${size(bytes)} of ${size(total)}` : ""}</small
    >
  </li>`;
}

export const installCard = (
  os: string,
  run: Run,
  download: SystemDownload | undefined,
  status: MachineStatus,
): TemplateResult =>
  card(
    `Installing ${os}`,
    html`<ol class="stages">
      ${stagesOf(run, download, status).map(stageItem)}
    </ol>`,
  );

async function copy(code: Element | null): Promise<void> {
  if (code) getSelection()?.selectAllChildren(code);
  // Over plain HTTP from another host, a page has no clipboard.
  if (isSecureContext) await navigator.clipboard.writeText(code?.textContent ?? "");
  announce(isSecureContext ? "Copied." : "Selected. Copy it with Ctrl-C.");
}

/** `address` is the one that it has now. */
export function loginCard({ system }: MachineStatus, address: string): unknown {
  if (!system?.user) return nothing;
  const { os, version, user, hostKeys } = system;
  return card(
    `Log in to ${os} ${version}`,
    html`<div class="bar login">
        <code>ssh ${user}@${address}</code> ${button("Copy", () => void copy(document.querySelector(".login code")))}
      </div>
      ${hostKeys.map(({ type, fingerprint }) => html`<div><small>Host key ${fingerprint} (${type})</small></div>`)}`,
  );
}
