// The dialog before anything that may erase a disk. It shows each machine's disks, and the consent is only for what
// it showed: a machine is read again just before it is acted on, and left alone if it has changed.
import { html, nothing, type TemplateResult } from "lit-html";
import type { MachineSummary } from "../../src/resources/status.js";
import { get } from "../frame/api.js";
import type { Dialog } from "../parts/dialog.js";
import { badge, count, notice, prose } from "../parts/text.js";
import { diskList, type Disk } from "./disks.js";
import { failuresOf, fetchSummary, forEach, pathOf, titleOf, type Named, type ShownMachine } from "./requests.js";

/** More than anybody reads through. */
const MAX_MACHINES = 500;

export const MAY_OVERWRITE = html`If you go on, a workflow <strong>may overwrite these disks</strong> at the next
  netboot.`;

export const unlookedNote = (workflow: string | undefined): string | undefined =>
  workflow && `workflow "${workflow}" then writes its disks without a look`;

/** What the action would do to one machine. */
export interface Effect {
  /** Whether something may be lost. */
  readonly erases: boolean;
  readonly note?: string;
  /** The one that is written, if that is known. */
  readonly disk?: Disk;
}

export interface ReviewedAction {
  /** Such as "Reprovision", and "Reprovisioning". */
  readonly verb: string;
  readonly done: string;
  /** Shown if any machine may lose something, and else `reassurance` is. */
  readonly warning: unknown;
  readonly reassurance?: unknown;
  /** Changes nothing. Throws if it can't be done to this machine. */
  inspect(machine: ShownMachine, summary: MachineSummary): Promise<Effect>;
  /** The reader may then have a machine that has `power` restarted for it. */
  readonly offersReboot?: boolean;
  act(machine: ShownMachine, effect: Effect, reboot: boolean): Promise<unknown>;
}

interface Inspected {
  readonly machine: ShownMachine;
  readonly effect: Effect;
}

const canReboot = ({ machine }: Inspected): boolean => machine.status.power !== undefined && !machine.hold;

function fingerprintOf({ machine: { name, status }, effect }: Inspected): string {
  const { macs, uuid, disk, system, root, claim, inventory } = status;
  return JSON.stringify([name, macs, uuid, disk, system, root?.os, claim, inventory?.disks, effect]);
}

function reviewItem({ machine: { name, status }, effect: { note, disk, erases } }: Inspected): TemplateResult {
  const { inventory, macs, claim } = status;
  const { manufacturer = status.vendor, model = status.model, serial } = inventory ?? {};
  return html`<li>
    <h3>
      ${name} ${claim && badge("Claimed", `Claimed by ${claim}`)}
      <small>${[manufacturer, model, serial && `serial ${serial}`, macs[0]].filter(Boolean).join(", ")}</small>
    </h3>
    ${note && html`<p class="sentence">${prose(note)}.</p>`}
    ${diskList(status, disk && { name: disk.name, erased: erases })}
  </li>`;
}

export class Review implements Dialog {
  readonly title: string;
  readonly wide = true;
  #ready: Inspected[] | undefined;
  /** Why each of the others is left alone. */
  #refusals: string[] = [];
  #loading: Promise<void> | undefined;

  constructor(
    private readonly machines: readonly Named[],
    private readonly action: ReviewedAction,
  ) {
    this.title = `${action.verb} ${titleOf(machines)}?`;
  }

  /** If it can be done to none of the machines, why not. */
  get obstacle(): string | undefined {
    return this.#ready?.length === 0 ? this.#refusals[0] : undefined;
  }

  async #inspect(named: Named): Promise<Inspected> {
    const [machine, summary] = await Promise.all([get<ShownMachine>(pathOf(named)), fetchSummary(named)]);
    return { machine, effect: await this.action.inspect(machine, summary) };
  }

  #keep(machines: readonly Named[], results: readonly (Inspected | Error | undefined)[]): void {
    this.#ready = results.flatMap((result) => (result instanceof Error ? [] : (result ?? [])));
    this.#refusals = failuresOf(machines, results, this.machines.length > 1);
  }

  /** Only once, so that nothing changes under the reader's eyes. */
  load(): Promise<void> {
    return (this.#loading ??= this.#inspectAll());
  }

  async #inspectAll(): Promise<void> {
    const { machines } = this;
    if (machines.length > MAX_MACHINES) {
      this.#ready = [];
      this.#refusals = [
        `That is over the limit of ${MAX_MACHINES} machines at once. Select fewer, or use the command.`,
      ];
    } else this.#keep(machines, await forEach(machines, (one) => this.#inspect(one)));
  }

  body(): unknown {
    const ready = this.#ready;
    if (!ready) return html`<p class="quiet" role="status">Loading the disks of ${titleOf(this.machines)}...</p>`;
    const erases = ready.some(({ effect }) => effect.erases);
    const powered = ready.filter(canReboot).map(({ machine }) => machine);
    const lead = html`<p class="notice ${erases ? "bad" : ""}">
      ${erases ? this.action.warning : this.action.reassurance}
    </p>`;
    return html`${ready.length > 0 ? lead : nothing}
      ${this.#refusals.length > 0 && ready.length > 0 ? html`<h3>${count(this.#refusals.length)} left out</h3>` : nothing}
      ${this.#refusals.map((refusal) => notice("warn", refusal))}
      <ul class="reviewed">
        ${ready.map(reviewItem)}
      </ul>
      <label class="field" ?hidden=${!this.action.offersReboot || powered.length === 0}>
        <input type="checkbox" name="reboot" /> Switch on or restart ${titleOf(powered)} now, without a shutdown
      </label>`;
  }

  confirm(): ReturnType<Dialog["confirm"]> {
    const ready = this.#ready;
    if (ready?.length === 0) return undefined;
    const label = `${this.action.verb} ${titleOf(ready?.map(({ machine }) => machine) ?? this.machines)}`;
    return { label, disabled: !ready, danger: ready?.some(({ effect }) => effect.erases) ?? true };
  }

  async run(form: FormData, closed: AbortSignal): Promise<string> {
    const shown = this.#ready ?? [];
    const machines = shown.map(({ machine }) => machine);
    const actIfUnchanged = async (before: Inspected): Promise<Inspected | undefined> => {
      const now = await this.#inspect(before.machine);
      if (fingerprintOf(now) !== fingerprintOf(before)) return now;
      closed.throwIfAborted();
      await this.action.act(before.machine, before.effect, form.has("reboot") && canReboot(before));
      return undefined;
    };
    const results = await forEach(shown, actIfUnchanged, closed);
    const done = machines.filter((_, index) => results[index] === undefined);
    const said = done.length > 0 ? `${this.action.done} ${titleOf(done)}.` : "";
    if (done.length === machines.length) return said;
    if (closed.aborted) throw new Error(`Stopped. ${said || "Nothing was done."}`);
    this.#keep(machines, results);
    const changed = this.#ready?.map(({ machine }) => machine) ?? [];
    const again = `Nothing was done to ${titleOf(changed)}, which changed while this was open. Look again above.`;
    throw new Error(`${said} ${changed.length > 0 ? again : "What failed is shown above."}`.trim());
  }
}
