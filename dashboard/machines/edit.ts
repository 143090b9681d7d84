// A machine's name, fixed address and labels.
import { html, nothing } from "lit-html";
import type { EditPreview } from "../../src/resources/explanation.js";
import type { MachineSummary } from "../../src/resources/status.js";
import { call } from "../frame/api.js";
import { field, textOf, type Dialog } from "../parts/dialog.js";
import { notice } from "../parts/text.js";
import { doToAll, failuresOf, forEach, pathOf, titleOf, type Named, type ShownMachine } from "./requests.js";
import { MAY_OVERWRITE, Review, unlookedNote, type Effect } from "./review.js";

const ONE_A_LINE = html`One <code>key=value</code> a line.`;

function parseLabels(text: string): Map<string, string> {
  const labels = new Map<string, string>();
  for (const [index, line] of text.split(/\r?\n/).entries()) {
    if (line.trim() === "") continue;
    const [key = "", value] = line.split(/=(.*)/).map((part) => part.trim());
    const place = `Labels, line ${index + 1}`;
    if (!key || value === undefined) throw new Error(`${place}: "${line.trim()}" isn't key=value.`);
    if (labels.has(key)) throw new Error(`${place}: "${key}" is given twice.`);
    labels.set(key, value);
  }
  return labels;
}

/** A name or a label can bring a rule whose workflow skips the look. Resolves to the review that is then needed first. */
async function reviewOf(
  machines: readonly Named[],
  edit: object,
  words: { verb: string; done: string },
  closed: AbortSignal,
): Promise<Review | undefined> {
  const inspect = async (machine: Named): Promise<Effect> => {
    const { overwrittenBy } = await call<EditPreview>("POST", `${pathOf(machine)}/preview`, edit);
    return { erases: overwrittenBy !== undefined, note: unlookedNote(overwrittenBy) };
  };
  const effects = await forEach(machines, inspect, closed);
  // The form stays open, since the fault may be in it.
  const [failure] = failuresOf(machines, effects, machines.length > 1);
  if (failure !== undefined) throw new Error(`Nothing was changed. ${failure}`);
  if (!effects.some((effect) => !(effect instanceof Error) && effect.erases)) return undefined;
  const act = (machine: Named): Promise<unknown> => call("PATCH", pathOf(machine), edit);
  return new Review(machines, { ...words, warning: MAY_OVERWRITE, reassurance: "This erases nothing.", inspect, act });
}

export function editDialog(machine: ShownMachine, { site, addresses }: MachineSummary): Dialog {
  const { name, ip = "", labels = {}, status } = machine;
  // A value of several lines can't be shown here, and is left as it is.
  const text = Object.entries(labels)
    .flatMap(([key, value]) => (/[\r\n]/.test(value) ? [] : `${key}=${value}`))
    .join("\n");
  const ruled = Object.keys(status.labels).filter((key) => !Object.hasOwn(labels, key));
  const now = addresses.find(({ state }) => state === "leased" || state === "observed");
  const warning = `${name} is declared in the files of site "${site ?? ""}", so make lasting changes there. The next apply puts back their address and labels, and is refused if they have another name.`;
  const addressHint =
    now?.state === "observed"
      ? "Another DHCP server gives out the addresses here, so reserve it there too."
      : `It takes this when it next asks DHCP.${now ? ` Now it has ${now.ip}.` : ""}`;
  return {
    title: `Edit ${name}`,
    body: () =>
      html`${site ? notice("warn", warning) : nothing}
      ${field("Name", html`<input name="name" value=${name} required autocapitalize="off" spellcheck="false" />`)}
      ${field("Fixed address", html`<input name="ip" value=${ip} placeholder="None" spellcheck="false" />`, addressHint)}
      ${field(
        "Labels",
        html`<textarea
          name="labels"
          class="mono"
          rows="4"
          autocapitalize="off"
          spellcheck="false"
          .defaultValue=${text}
        ></textarea>`,
        html`${ONE_A_LINE} ${ruled.length > 0 ? `Rules also give it ${ruled.join(", ")}.` : ""}`,
      )}`,
    confirm: () => ({ label: "Save" }),
    // Only what was changed here is sent, so that somebody else's change meanwhile stays.
    async run(form, closed) {
      const [before, after] = [parseLabels(text), parseLabels(textOf(form, "labels"))];
      const changed = [...before.keys(), ...after.keys()].filter((key) => before.get(key) !== after.get(key));
      const [newName, newIp] = [textOf(form, "name"), textOf(form, "ip")];
      const edit = {
        ...(newName !== name && { name: newName }),
        ...(newIp !== ip && { ip: newIp || null }),
        ...(changed.length > 0 && { labels: Object.fromEntries(changed.map((key) => [key, after.get(key) ?? null])) }),
      };
      const review = await reviewOf([machine], edit, { verb: "Change", done: "Changed" }, closed);
      if (review) return review;
      if (closed.aborted) return undefined;
      await call("PATCH", pathOf(machine), edit);
      return `Saved ${newName}.`;
    },
  };
}

export function labelDialog(machines: readonly MachineSummary[]): Dialog {
  const owned = machines.filter(({ site }) => site !== undefined);
  const sites = [...new Set(owned.map(({ site = "" }) => `"${site}"`))].join(", ");
  const warning = `The labels of ${titleOf(owned)} belong to site ${sites}, whose next apply puts back what its files say.`;
  return {
    title: `Label ${titleOf(machines)}`,
    body: () =>
      html`${owned.length > 0 ? notice("warn", warning) : nothing}
      ${field("Labels to set", html`<textarea name="set" class="mono" rows="3" autocapitalize="off" spellcheck="false"></textarea>`, html`${ONE_A_LINE} Other labels stay.`)}
      ${field("Keys to remove", html`<input name="removed" autocapitalize="off" spellcheck="false" />`, "With spaces between.")}`,
    confirm: () => ({ label: "Save" }),
    async run(form, closed) {
      const removed = (textOf(form, "removed").match(/[^\s,]+/g) ?? []).map(
        (key) => [key.replace(/=.*/, ""), null] as const,
      );
      const labels = Object.fromEntries<string | null>([...removed, ...parseLabels(textOf(form, "set"))]);
      if (Object.keys(labels).length === 0) throw new Error("Give a label to set, or a key to remove.");
      const review = await reviewOf(machines, { labels }, { verb: "Label", done: "Labelled" }, closed);
      return review ?? doToAll("Labelled", machines, (machine) => call("PATCH", pathOf(machine), { labels }), closed);
    },
  };
}
