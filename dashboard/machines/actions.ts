// The buttons for one machine, and for a selection. Only those that apply are offered.
import { html, nothing, type TemplateResult } from "lit-html";
import type { Explanation } from "../../src/resources/explanation.js";
import type { Run } from "../../src/resources/run-status.js";
import type { MachineSummary } from "../../src/resources/status.js";
import { call, get } from "../frame/api.js";
import { action, button, type ButtonKind } from "../parts/action.js";
import { openDialog, type Dialog } from "../parts/dialog.js";
import { count } from "../parts/text.js";
import { editDialog, labelDialog } from "./edit.js";
import { InstallForm } from "./install.js";
import { PowerDialog } from "./power.js";
import { doToAll, fetchSummary, keyOf, pathOf, type Named, type ShownMachine } from "./requests.js";
import { MAY_OVERWRITE, Review, unlookedNote } from "./review.js";

const post = (verb: string) => (machine: Named) => call("POST", `${pathOf(machine)}/${verb}`);
const setHold = (hold: boolean) => (machine: Named) => call("PATCH", pathOf(machine), { hold });

/** The actions that let a stopped machine go on. What stops it may be all that protects its disks. */
const RESUMES = {
  approve: { verb: "Approve", done: "Approved", act: post("approve") },
  retry: { verb: "Retry", done: "Retrying", act: post("retry") },
  unhold: { verb: "Unhold", done: "Unheld", act: setHold(false) },
};
type Resume = keyof typeof RESUMES;

const fetchExplanation = (machine: Named): Promise<Explanation> => get(`${pathOf(machine)}/explain`);

const mayErase = (resume: Resume, { risky, overwrittenBy }: Explanation): boolean =>
  overwrittenBy !== undefined || risky.some((verb) => verb === resume);

const cancelWork = (machine: Named): Promise<string> => doToAll("Cancelled the work on", [machine], post("cancel"));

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
    act: (machine, _effect, reboot) => call("POST", `${pathOf(machine)}/reprovision?reboot=${String(reboot)}`),
  });
}

function resumeReview(resume: Resume, machines: readonly Named[]): Dialog {
  return new Review(machines, {
    ...RESUMES[resume],
    warning: MAY_OVERWRITE,
    reassurance: "Nothing is erased: a workflow writes a disk only if it finds every disk blank.",
    async inspect(machine) {
      const explanation = await fetchExplanation(machine);
      const { risky, overwrittenBy, nextBoot } = explanation;
      return {
        erases: mayErase(resume, explanation),
        note: risky.length > 0 ? nextBoot.reason : unlookedNote(overwrittenBy),
      };
    },
  });
}

/** It acts at once only if nothing can be lost, and the daemon still says so when it is pressed. */
function resumeButton(resume: Resume, machine: Named, explanation: Explanation): TemplateResult {
  const { verb, done, act } = RESUMES[resume];
  const kind = resume === "unhold" ? "" : "primary";
  const review = (): Dialog => resumeReview(resume, [machine]);
  if (mayErase(resume, explanation)) return opens(verb, review, kind);
  const run = async (): Promise<string | undefined> => {
    if (!mayErase(resume, await fetchExplanation(machine))) return doToAll(done, [machine], act);
    openDialog(review());
    return undefined;
  };
  return action(verb, run, { key: keyOf(machine), kind });
}

function cancelDialog(machine: Named, workflow: string): Dialog {
  return {
    title: `Cancel the Run on ${machine.name}?`,
    body: () => html`<p>Workflow "${workflow}" stops where it is, which may leave a disk half written.</p>`,
    cancel: "Let it run",
    confirm: () => ({ label: "Cancel the Run", danger: true }),
    async run() {
      if ((await fetchSummary(machine)).run?.workflow !== workflow) throw new Error("That Run has ended meanwhile.");
      return cancelWork(machine);
    },
  };
}

const holdButton = (machines: readonly Named[], label: string): TemplateResult =>
  action(label, () => doToAll("Held", machines, setHold(true)), {
    key: machines.length === 1 ? machines.map(keyOf).join() : "many",
  });

function cancelButton(machine: ShownMachine, { state, run, consent }: MachineSummary, latest?: Run): unknown {
  if (run && state === "Running") return opens("Cancel the Run", () => cancelDialog(machine, run.workflow));
  if (!consent && !(run && latest?.cause === "asked")) return nothing;
  const cancelUnlessBegun = async (): Promise<string | undefined> => {
    const now = await fetchSummary(machine);
    if (!now.run || now.state !== "Running") return cancelWork(machine);
    openDialog(cancelDialog(machine, now.run.workflow));
    return undefined;
  };
  return action(consent ? "Cancel the reinstall" : "Cancel the Run", cancelUnlessBegun, { key: keyOf(machine) });
}

export function actionsForOne(
  machine: ShownMachine,
  summary: MachineSummary,
  explanation: Explanation,
  latest: Run | undefined,
): TemplateResult {
  const { approved, nextBoot } = machine.status;
  const resume = (which: Resume): TemplateResult => resumeButton(which, machine, explanation);
  // A failure's reason may quote the machine. Any other is the daemon's own words.
  const needsApproval = !approved || (!hasFailed(summary) && nextBoot.reason.includes("`bootsmith approve "));
  return html`${needsApproval ? resume("approve") : nothing} ${hasFailed(summary) ? resume("retry") : nothing}
  ${cancelButton(machine, summary, latest)} ${opens("Edit", () => editDialog(machine, summary))}
  ${summary.hold ? resume("unhold") : holdButton([machine], "Hold")}
  ${summary.power && opens("Power", () => new PowerDialog([summary]))}
  ${summary.state === "Running" ? nothing : opens("Install", () => new InstallForm([machine], machine))}
  ${opens("Reprovision", () => reprovisionReview([machine]), "danger")}`;
}

/** A dialog keeps the machines that it was opened for, whatever becomes of the selection. */
export function actionsForMany(selected: readonly MachineSummary[]): unknown[] {
  type Draw = (rows: readonly MachineSummary[], label: string) => TemplateResult;
  const forThose = (label: string, applies: (row: MachineSummary) => unknown, draw: Draw): unknown => {
    const rows = selected.filter(applies);
    if (rows.length === 0) return nothing;
    return draw(rows, rows.length < selected.length ? `${label} ${count(rows.length)}` : label);
  };
  const resume =
    (which: Resume, kind?: ButtonKind): Draw =>
    (rows, label) =>
      opens(label, () => resumeReview(which, rows), kind);
  const power: Draw = (rows, label) => opens(label, () => new PowerDialog(rows));
  return [
    forThose("Approve", ({ state }) => state === "Unapproved", resume("approve", "primary")),
    forThose("Retry", hasFailed, resume("retry", "primary")),
    opens("Label", () => labelDialog(selected)),
    forThose("Hold", ({ hold }) => !hold, holdButton),
    forThose("Unhold", ({ hold }) => hold, resume("unhold")),
    forThose("Power", (row) => row.power, power),
    opens("Install", () => new InstallForm(selected)),
    opens("Reprovision", () => reprovisionReview(selected), "danger"),
  ];
}
