import { Command } from "commander";
import { Refusal } from "../../documents/problems.js";
import type { MachineEdit } from "../../fleet/apply/edit.js";
import { Client, forEachName, pathOf } from "../client/client.js";
import type { ShownMachine } from "../client/tables.js";
import { nextBootLine } from "./actions.js";

const edit = (command: Command, names: readonly string[], change: MachineEdit): Promise<void> => {
  const client = Client.for(command);
  return forEachName(names, async (name) =>
    nextBootLine(await client.call<ShownMachine>("PATCH", pathOf("Machine", name), change)),
  );
};

/** No name or MAC has an equals sign, or ends with a dash. */
function labelIn(word: string): [key: string, value: string | null] | undefined {
  const at = word.indexOf("=");
  if (at >= 0) return [word.slice(0, at), word.slice(at + 1)];
  return word.endsWith("-") ? [word.slice(0, -1), null] : undefined;
}

const holdCommand = (name: string, description: string): Command =>
  new Command(name)
    .description(description)
    .argument("<machine...>", "names or MACs")
    .action((names: string[], _flags: unknown, command: Command) => edit(command, names, { hold: name === "hold" }));

export const editCommands = [
  new Command("label")
    .description("set or remove machines' labels")
    .argument("<machine>", "a name or a MAC; more may follow")
    .argument("<label...>", "KEY=VALUE, or KEY- to remove one")
    .action((first: string, rest: string[], _flags: unknown, command: Command) => {
      const words = [first, ...rest];
      const names = words.filter((word) => !labelIn(word));
      const labels = words.map(labelIn).filter((label) => label !== undefined);
      if (names.length === 0 || labels.length === 0)
        throw new Refusal("invalid", "give a machine, and then KEY=VALUE or KEY-");
      return edit(command, names, { labels: Object.fromEntries(labels) });
    }),
  new Command("rename")
    .description("give a machine another name, which declares it but doesn't approve it")
    .argument("<machine>", "a name or a MAC")
    .argument("<name>", "its new name")
    .action((machine: string, name: string, _flags: unknown, command: Command) => edit(command, [machine], { name })),
  holdCommand("hold", "start nothing on machines, even after an apply that doesn't mention hold"),
  holdCommand("unhold", "end machines' holds"),
];
