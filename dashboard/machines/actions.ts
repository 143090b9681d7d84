// The buttons for one machine, and for a selection. Only those that apply are offered.
import { html, nothing, type TemplateResult } from "lit-html";
import type { Explanation } from "../../src/resources/explanation.js";
import type { Run } from "../../src/resources/run-status.js";
import type { MachineSummary } from "../../src/resources/status.js";
import { call } from "../frame/api.js";
import { action, button, type ButtonKind } from "../parts/action.js";
import { openDialog, type Dialog } from "../parts/dialog.js";
import { count } from "../parts/text.js";
import { editDialog, labelDialog } from "./edit.js";
import { InstallForm } from "./install.js";
import { powerDialog } from "./power.js";
import { doToAll, keyOf, pathOf, type Named, type ShownMachine } from "./requests.js";
import { Review } from "./review.js";

const DONE = { approve: "Approved", retry: "Retrying", cancel: "Cancelled the work on" };
const LABELS = { approve: "Approve", retry: "Retry" };

const post = (verb: keyof typeof DONE) => (machine: Named) => call("POST", `${pathOf(machine)}/${verb}`);

const opens = (label: string, dialog: () => Dialog, kind?: ButtonKind): TemplateResult =>
  button(`${label}...`, () => openDialog(dialog()), { kind });

const hasFailed = ({ state }: MachineSummary): boolean => state === "Failed" || state === "Occupied";

function reprovisionReview(machines: readonly Named[]): Dialog {
  const one = machines.length === 1;
  return new Review(machines, {
    verb: "Reprovision",
    done: "Reprovisioning",
    warning: html`${one ? "It is handed back to its claim" : "They are handed back to their claims"} or to the rules,
      which <strong>may overwrite any of these disks</strong> at the next netboot, whatever they hold.`,
    inspect: (_machine, { run }) =>
      Promise.resolve({ erases: true, note: run && `this cancels its Run of workflow "${run.workflow}"` }),
    offersReboot: true,
    act: (machine, _verdict, reboot) => call("POST", `${pathOf(machine)}/reprovision?reboot=${String(reboot)}`),
  });
}

/** Approve and Retry, where what stops a machine may be all that protects its system. */
function releaseReview(verb: keyof typeof LABELS, machines: readonly Named[]): Dialog {
  return new Review(machines, {
    verb: LABELS[verb],
    done: DONE[verb],
    warning: html`If you go on, a workflow <strong>may overwrite these disks</strong> at the next netboot.`,
    inspect: ({ status }) => Promise.resolve({ erases: true, note: status.nextBoot.reason }),
    act: post(verb),
  });
}

function cancelDialog(machine: Named, workflow: string): Dialog {
  return {
    title: `Cancel the Run on ${machine.name}?`,
    body: () => html`<p>Workflow "${workflow}" stops where it is, which may leave a disk half written.</p>`,
    cancel: "Let it run",
    confirm: () => ({ label: "Cancel the Run", danger: true }),
    run: () => doToAll(DONE.cancel, [machine], post("cancel")),
  };
}

function holdButton(machines: readonly Named[], hold: boolean, label: string): TemplateResult {
  const patch = (machine: Named): Promise<unknown> => call("PATCH", pathOf(machine), { hold });
  const key = machines.length === 1 ? machines.map(keyOf).join() : "many";
  return action(label, () => doToAll(hold ? "Held" : "Unheld", machines, patch), { key });
}

export function actionsForOne(
  machine: ShownMachine,
  summary: MachineSummary,
  { risky }: Explanation,
  latest: Run | undefined,
): TemplateResult {
  const { approved, nextBoot, consent } = machine.status;
  const { state, run, hold } = summary;
  const direct = (label: string, verb: keyof typeof DONE, kind?: ButtonKind): TemplateResult =>
    action(label, () => doToAll(DONE[verb], [machine], post(verb)), { key: keyOf(machine), kind });
  const release = (verb: keyof typeof LABELS): TemplateResult =>
    risky.includes(verb)
      ? opens(LABELS[verb], () => releaseReview(verb, [machine]), "primary")
      : direct(LABELS[verb], verb, "primary");
  const isAsked = consent !== undefined || (run && latest?.cause === "asked");
  const cancel =
    run && state === "Running"
      ? opens("Cancel the Run", () => cancelDialog(machine, run.workflow))
      : isAsked && direct(consent ? "Cancel the reinstall" : "Cancel the Run", "cancel");
  return html`${!approved || nextBoot.reason.includes("bootsmith approve") ? release("approve") : nothing}
  ${hasFailed(summary) ? release("retry") : nothing} ${cancel || nothing}
  ${opens("Edit", () => editDialog(machine, summary))} ${holdButton([machine], !hold, hold ? "Unhold" : "Hold")}
  ${summary.power && opens("Power", () => powerDialog([summary]))}
  ${state === "Running" ? nothing : opens("Install", () => new InstallForm([machine], machine))}
  ${opens("Reprovision", () => reprovisionReview([machine]), "danger")}`;
}

/** A dialog keeps the machines that it was opened for, whatever becomes of the selection. */
export function actionsForMany(selected: readonly MachineSummary[]): TemplateResult {
  const those = (
    label: string,
    applies: (row: MachineSummary) => boolean,
    draw: (rows: MachineSummary[], label: string) => TemplateResult,
  ): unknown => {
    const rows = selected.filter(applies);
    if (rows.length === 0) return nothing;
    return draw(rows, rows.length < selected.length ? `${label} ${count(rows.length)}` : label);
  };
  const release = (verb: keyof typeof LABELS) => (rows: MachineSummary[], label: string) =>
    opens(label, () => releaseReview(verb, rows), "primary");
  return html`${those("Approve", ({ state }) => state === "Unapproved", release("approve"))}
  ${those("Retry", hasFailed, release("retry"))} ${opens("Label", () => labelDialog(selected))}
  ${those(
    "Hold",
    ({ hold }) => !hold,
    (rows, label) => holdButton(rows, true, label),
  )}
  ${those(
    "Unhold",
    ({ hold }) => Boolean(hold),
    (rows, label) => holdButton(rows, false, label),
  )}
  ${those(
    "Power",
    ({ power }) => power !== undefined,
    (rows, label) => opens(label, () => powerDialog(rows)),
  )}
  ${opens("Install", () => new InstallForm(selected))}
  ${opens("Reprovision", () => reprovisionReview(selected), "danger")}`;
}
