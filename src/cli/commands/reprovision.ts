import { Command } from "commander";
import { Refusal } from "../../documents/problems.js";
import { actOn } from "./actions.js";
import { agrees } from "../client/ask.js";
import { Client } from "../client/client.js";
import { matchOption, matchQuery } from "../client/match-option.js";
import { tableOf, type ShownMachine } from "../client/tables.js";

async function confirm(machines: readonly ShownMachine[]): Promise<void> {
  const warning = `${tableOf(machines)}\nThe rules may overwrite the disks of these machines.`;
  if (!process.stdin.isTTY)
    throw new Refusal("conflict", `${warning} Nothing was changed: there is no terminal to ask on, so give --yes.`);
  if (!(await agrees(`${warning} Go on?`))) throw new Refusal("conflict", "Nothing was changed.");
}

async function matching(client: Client, match: readonly string[], isConfirmed = false): Promise<string[]> {
  const machines = await client.list<ShownMachine>("Machine", matchQuery(match));
  if (machines.length === 0) throw new Refusal("missing", "no machine matches");
  if (!isConfirmed) await confirm(machines);
  return machines.map(({ name }) => name);
}

export const reprovisionCommand = new Command("reprovision")
  .description("hand machines back to the rules, which may overwrite their disks at their next netboot")
  .argument("[machine...]", "names or MACs")
  .addOption(matchOption())
  .option("-y, --yes", "with --match, don't ask first; needed where there is no terminal")
  .action(async (names: string[], { match, yes }: { match?: string[]; yes?: boolean }, command: Command) => {
    if (names.length > 0 === (match !== undefined))
      throw new Refusal("invalid", "give machines' names or --match, but not both");
    const client = Client.for(command);
    await actOn(client, "reprovision", match ? await matching(client, match, yes) : names);
  });
